"""Made-up conversations, and the configuration that points Tersely at a mock."""

import json
import random

from support.mock import CHAT

WORDS = "the of a to in river stone garden window answer reason market paper signal winter engine".split()


def prose(words, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def call(call_id, name="read", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": call_id, "type": "function", "function": function}],
    }


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def image(data):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def conversation(turns, start=0, words=125):
    """Turns of four messages, each with one tool call: about 570 tokens each."""
    messages = []
    for n in range(start, start + turns):
        messages += [
            user(f"Request {n}: please look at module {n}."),
            call(f"call_{n}", path=f"src/module_{n}.rs"),
            result(f"call_{n}", f"fn item_{n}() {prose(2 * words, n)}"),
            assistant(f"Module {n} is fine.\n{prose(words // 2, -n)}"),
        ]
    return messages


def config(mock, api=CHAT, window=None, agent=None, top=None, **compaction):
    """Model `mock/m` talks and `mock/s` summarises. Other keywords are compaction settings."""
    models = [{"id": name, "contextWindow": window or mock.windows.get(name, mock.window)} for name in ("m", "s")]
    compaction = {"model": "mock/s", "memoryFlush": {"enabled": False}, **compaction}
    defaults = {
        "model": "mock/m",
        "compaction": {k: v for k, v in compaction.items() if v is not None},
        **(agent or {}),
    }
    return {
        "models": {"providers": {"mock": mock.provider(api, models=models)}},
        "agents": {"defaults": defaults},
        **(top or {}),
    }
