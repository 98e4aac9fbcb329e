"""A client of the proxy that holds its own history, in any of the three APIs, and runs one tool."""

import json

import httpx

from .chat import prose, user
from .mock import ANTHROPIC, CHAT, RESPONSES, Call, Reply

PATHS = {CHAT: "/v1/chat/completions", ANTHROPIC: "/v1/messages", RESPONSES: "/v1/responses"}
SYSTEM = "You are a careful assistant."
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOLS = {
    CHAT: {"type": "function", "function": {"name": "read", "parameters": SCHEMA}},
    ANTHROPIC: {"name": "read", "input_schema": SCHEMA},
    RESPONSES: {"type": "function", "name": "read", "parameters": SCHEMA},
}
HTTP = httpx.Client(trust_env=False, verify=False, timeout=120, limits=httpx.Limits(max_keepalive_connections=0))


def reads_then_answers(request, thinking=None):
    """For `mock.reply`: one tool call for each message of the user's."""
    if request.last.role == "tool":
        return Reply("It is fine.", thinking=thinking)
    return Reply("Looking.", calls=[Call("read", {"path": "src/a.rs"})], thinking=thinking)


def is_compacted(request):
    return "<summary>" in request.text


class Agent:
    def __init__(self, tersely, api=CHAT, *, key="client-key", provider="mock", headers=None, **fields):
        self.api, self.key, self.fields, self.history = api, key, fields, []
        self.base_url = f"{tersely.url}/proxy/{provider}"
        credential = {"x-api-key": key} if api == ANTHROPIC else {"authorization": f"Bearer {key}"}
        self.headers = {"content-type": "application/json", **(credential if key else {}), **(headers or {})}

    def body(self):
        spelt = {
            CHAT: {"messages": [{"role": "system", "content": SYSTEM}, *self.history]},
            ANTHROPIC: {"system": SYSTEM, "messages": self.history, "max_tokens": 500},
            RESPONSES: {"instructions": SYSTEM, "input": self.history},
        }
        return {"model": "m", **spelt[self.api], "tools": [TOOLS[self.api]], **self.fields}

    def post(self, content=None, path=None, **headers):
        content = json.dumps(self.body()) if content is None else content
        headers = {**self.headers, **{name.replace("_", "-"): value for name, value in headers.items()}}
        return HTTP.post(self.base_url + (path or PATHS[self.api]), content=content, headers=headers)

    def fetch(self):
        response = self.post()
        assert response.status_code == 200, response.text
        return response.json()

    def ask(self):
        """Sends the history and adds the reply to it. Gives the ids of the reply's calls."""
        reply = self.fetch()
        if self.api == CHAT:
            self.history.append(reply["choices"][0]["message"])
            return [call["id"] for call in self.history[-1].get("tool_calls") or []]
        if self.api == ANTHROPIC:
            self.history.append({"role": "assistant", "content": reply["content"]})
            return [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        self.history += reply["output"]
        return [item["call_id"] for item in reply["output"] if "call_id" in item]

    def result(self, call_id, text):
        return {
            CHAT: {"role": "tool", "tool_call_id": call_id, "content": text},
            ANTHROPIC: user([{"type": "tool_result", "tool_use_id": call_id, "content": text}]),
            RESPONSES: {"type": "function_call_output", "call_id": call_id, "output": text},
        }[self.api]

    def turn(self, text, output="fn main() {}"):
        self.history.append(user(text))
        while calls := self.ask():
            self.history += [self.result(call, output) for call in calls]

    def work(self, turns, start=0, words=500, name="module"):
        """With a tool call each, a turn is about 1.6 tokens for each of `words`."""
        for n in range(start, start + turns):
            self.turn(f"Please check {name} {n}.", prose(words, n))

    def recite(self, turns, name="module"):
        """Adds turns of about 800 tokens to the history, and a last question, without sending any."""
        for n in range(turns):
            self.history += [user(f"Please check {name} {n}."), {"role": "assistant", "content": prose(500, n)}]
        self.history.append(user("And now?"))
        return self
