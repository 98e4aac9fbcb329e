"""Reads a request in any of the three APIs into one view, for the mock's rules and for tests."""

import gzip
import hashlib
import json
import math
import re
import select
import socket
from dataclasses import dataclass, field
from functools import cached_property

import zstandard

CHAT, ANTHROPIC, RESPONSES = APIS = ("openai-completions", "anthropic-messages", "openai-responses")
PATHS = {"/chat/completions": CHAT, "/messages": ANTHROPIC, "/responses": RESPONSES}
DECODERS = {"gzip": gzip.decompress, "zstd": lambda raw: zstandard.ZstdDecompressor().decompressobj().decompress(raw)}
IMAGE_TOKENS = 1000
MESSAGE_TOKENS = 3


class InvalidRequest(Exception):
    pass


def require(holds, problem):
    if not holds:
        raise InvalidRequest(problem)


def count_tokens(text):
    return math.ceil(len(text.encode(errors="replace")) / 3.5)


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)  # a string is sent as it is, JSON or not
    id: str | None = None  # in a reply, the mock makes one up
    free_form: bool = False  # in a Responses reply, a call to a custom tool
    namespace: str | None = None  # in a Responses reply, the group that holds the tool

    def arguments_text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)


@dataclass
class Result:
    id: str
    text: str


@dataclass
class Message:
    """`role` is system, user, assistant or tool. A tool message has one result, whose text is also its own."""

    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    thinking: list[tuple[str, str | None]] = field(default_factory=list)  # text and signature
    images: int = 0

    def strings(self):
        return [self.text, *(call.name + call.arguments_text() for call in self.calls)]


class Request:
    """`raw`, `body`, `path` and `headers` (lower-case names) are as sent; the rest is the same for all APIs.

    `system` joins the leading instructions, `messages` is what follows them, `tools` lists names,
    `tokens` is the mock's own count, and `refusal` is the `Refuse` that it got, if any.
    `purpose` is summary, flush or plugin on a call that Tersely makes for itself, and None on any other.
    """

    def __init__(self, method, path, headers, raw, connection):
        self.method, self.path, self.headers, self.raw, self._connection = method, path, headers, raw, connection
        apis = (api for end, api in PATHS.items() if method == "POST" and path.partition("?")[0].endswith(end))
        self.api = next(apis, None)
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        self.key = headers.get("x-api-key") or headers.get("api-key") or bearer or None
        self.purpose = headers.get("x-tersely-purpose")
        self.body, self.model, self.stream, self.max_output, self.refusal = {}, None, False, None, None
        self.system, self.leading, self.messages, self.tools, self.tokens = "", [], [], [], 0

    def __repr__(self):
        return f"<{self.method} {self.path} {self.model}: {''.join(m.role[0] for m in self.messages)}>"

    @property
    def last(self):
        return self.messages[-1]

    @property
    def effort(self):
        """The thinking level that it names."""
        holder = self.body.get("output_config") or self.body.get("reasoning") or {}
        return self.body.get("reasoning_effort") or holder.get("effort")

    @property
    def claude_version(self):
        """(major, minor), or () for any other model."""
        found = re.search(r"claude-[a-z]+-(\d\d?)(?:[-.](\d))?(?!\d)", self.model)
        return (int(found[1]), int(found[2] or 0)) if found else ()

    @property
    def deployment(self):
        found = re.search(r"/deployments/([^/]+)/", self.path)
        return found and found[1]

    @cached_property
    def text(self):
        """Everything that the model can read, but for its tools and thinking."""
        return "\n".join([self.system, *(text for message in self.messages for text in message.strings())])

    @cached_property
    def prefixes(self):
        """A digest and a token count of what comes before each message, and of the whole."""
        digest, tokens = hashlib.sha256(self.system.encode(errors="replace")), self._fixed_tokens
        prefixes = [(digest.hexdigest(), tokens)]
        for message in self.messages:
            digest.update("\0".join([message.role, *message.strings()]).encode(errors="replace"))
            tokens += _size(message)
            prefixes.append((digest.hexdigest(), tokens))
        return prefixes

    def hung_up(self, timeout=10):
        """Waits until the client closes the connection. Ask while the answer is held back."""
        try:
            readable, _, _ = select.select([self._connection], [], [], timeout)
            return bool(readable) and not self._connection.recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True

    def read(self):
        try:
            self._read(json.loads(DECODERS.get(self.headers.get("content-encoding"), bytes)(self.raw)))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InvalidRequest(f"The body is not a valid request: {error!r}") from error

    def _read(self, body):
        self.body, self.model, self.stream = body, self.deployment or body["model"], bool(body.get("stream"))
        self.max_output = body.get("max_completion_tokens") or body.get("max_output_tokens") or body.get("max_tokens")
        # Codex declares its tools among the input items.
        items = body["input"] if isinstance(body.get("input"), list) else []
        lists = [holder.get("tools") for holder in [body, *items]]
        tools = [tool for listed in lists if isinstance(listed, list) for tool in listed]
        self.tools = [tool.get("function", tool).get("name") or tool["type"] for tool in tools]
        messages = {CHAT: _chat, ANTHROPIC: _anthropic, RESPONSES: _responses}[self.api](body)
        first = next((at for at, message in enumerate(messages) if message.role != "system"), len(messages))
        self.leading, self.messages = messages[:first], messages[first:]
        self.system = "\n".join(message.text for message in self.leading)
        self._fixed_tokens = count_tokens(self.system) + (count_tokens(json.dumps(tools)) if tools else 0)
        self.tokens = self._fixed_tokens + sum(map(_size, self.messages))


def _size(message):
    texts = [*message.strings(), *(text for text, _ in message.thinking)]
    return MESSAGE_TOKENS + IMAGE_TOKENS * message.images + sum(map(count_tokens, texts))


def _said(role, content, text_type, media_types):
    if content is None or isinstance(content, str):
        return Message(role, content or "")
    for part in content:
        require(part["type"] in (text_type, *media_types), f"Invalid content type '{part['type']}' for role '{role}'.")
    texts = [part["text"] for part in content if part["type"] == text_type]
    return Message(role, "\n".join(texts), images=len(content) - len(texts))


def _result(call_id, message):
    message.results = [Result(call_id, message.text)]
    return message


def _call(call_id, name, arguments):
    try:
        parsed = arguments if isinstance(arguments, dict) else json.loads(arguments)
    except ValueError:
        parsed = None
    return Call(name, parsed if isinstance(parsed, dict) else arguments, call_id)


def _chat(body):
    messages = []
    for sent in body["messages"]:
        role = "system" if sent["role"] == "developer" else sent["role"]
        require(role in ("system", "user", "assistant", "tool"), f"Invalid value: '{role}' is not a role.")
        require(sent.get("tool_calls") != [], "Invalid 'tool_calls': empty array.")
        media = {"user": ("image_url", "input_audio", "file"), "assistant": ("refusal",)}.get(role, ())
        message = _said(role, sent.get("content"), "text", media)
        for call in sent.get("tool_calls") or []:
            inner = call[call["type"]]
            message.calls.append(_call(call["id"], inner["name"], inner.get("arguments", inner.get("input"))))
        if sent.get("reasoning_content"):
            message.thinking.append((sent["reasoning_content"], None))
        signed = [detail for detail in sent.get("reasoning_details") or [] if detail["type"] == "reasoning.text"]
        message.thinking += [(detail.get("text", ""), detail.get("signature", "")) for detail in signed]
        messages.append(_result(sent["tool_call_id"], message) if role == "tool" else message)
    return messages


def _anthropic(body):
    media = ("image", "document", "search_result", "tool_reference")
    messages = [_said("system", body["system"], "text", ())] if body.get("system") else []
    for at, sent in enumerate(body["messages"]):
        role, content = sent["role"], sent["content"]
        require(role in ("user", "assistant") or (role == "system" and at), f'messages: Unexpected role "{role}".')
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        results = [block for block in blocks if block["type"] == "tool_result"]
        rest = blocks[len(results) :]
        require(blocks[: len(results)] == results, f"messages.{at}: `tool_result` blocks must come first")
        for result in results:
            message = _said("tool", result.get("content"), "text", media)
            messages.append(_result(result["tool_use_id"], message))
        message = _said(role, [block for block in rest if block["type"] in ("text", *media)], "text", media)
        for block in rest:
            if block["type"] == "tool_use":
                require(isinstance(block["input"], dict), f"messages.{at}: tool_use.input: Input should be an object")
                message.calls.append(Call(block["name"], block["input"], block["id"]))
            elif block["type"] == "thinking":
                message.thinking.append((block["thinking"], block["signature"]))
            elif block["type"] == "redacted_thinking":
                message.thinking.append(("", block["data"]))
        if rest or not results:
            messages.append(message)
    return messages


def _responses(body):
    media = ("input_image", "input_file")
    messages = [Message("system", body["instructions"])] if body.get("instructions") else []
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    for item in items:
        kind, role = item.get("type", "message"), item.get("role")
        if kind.endswith("_output"):
            output = json.dumps(item["tools"]) if kind == "tool_search_output" else item["output"]
            messages.append(_result(item["call_id"], _said("tool", output, "input_text", media)))
            continue
        if kind == "message" and role != "assistant":
            require(role in ("system", "developer", "user"), f"Invalid value: '{role}' is not a role.")
            messages.append(_said("user" if role == "user" else "system", item["content"], "input_text", media))
            continue
        if kind == "agent_message":
            parts = (part.get("text") or part["encrypted_content"] for part in item["content"])
            messages.append(Message("user", "".join(parts)))
            continue
        if kind in ("compaction", "item_reference", "additional_tools"):
            continue
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        reply = messages[-1]
        if kind == "message":
            text = _said("assistant", item["content"], "output_text", ("refusal",)).text
            reply.text = f"{reply.text}\n{text}" if reply.text else text
        elif kind == "reasoning":
            reply.thinking.append(("".join(part["text"] for part in item["summary"]), item.get("encrypted_content")))
        elif "call_id" in item:
            reply.calls.append(
                _call(item["call_id"], item.get("name", kind), item.get("arguments", item.get("input", "")))
            )
    return messages
