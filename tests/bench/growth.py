"""Runs each awkward shape of input at one size and at ten times that, and prints how the daemon's cost grows.

TERSELY=target/release/tersely python tests/bench/growth.py [SHAPE...]

Processor time is the daemon's own, so a busy machine changes it little. Growth in step with the input is 10.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.chat import assistant, call, config, conversation, prose, result, user
from support.daemon import Tersely
from support.mock import Mock, Reply
from support.mock_agent import Agent

ENDING = [assistant("Done."), user("And now?")]


def parallel_calls(n):
    calls = [call(f"c{i}", path=f"src/{i}.rs")["tool_calls"][0] for i in range(n)]
    results = [result(f"c{i}", f"item_{i}") for i in reversed(range(n))]
    return [user("Read all."), {"role": "assistant", "tool_calls": calls}, *results]


def deep_calls(n):
    deep = json.loads('{"a":' * 100 + "1" + "}" * 100)
    return [user("Go."), *(part for i in range(n) for part in (call(f"c{i}", deep=deep), result(f"c{i}", "ok")))]


def read(text):
    return [user("Read it."), call("c"), result("c", text)]


# The smaller size, and the messages of a given size.
HISTORIES = {
    "huge-message": (100_000, lambda n: [user("\n".join(f"Always {prose(9, i)}." for i in range(n // 10)))]),
    "long-line": (500_000, lambda n: [user("x" * n), *read("a/" * (n // 2))]),
    "many-names": (10_000, lambda n: read(" ".join(f"src/part_{i}.rs" for i in range(n)))),
    "many-messages": (500, lambda n: conversation(n, words=10)),
    "one-role": (2_000, lambda n: [user(f"Note {i}.") for i in range(n)]),
    "many-blocks": (2_000, lambda n: [user([{"type": "text", "text": f"Part {i}."} for i in range(n)])]),
    "parallel-calls": (2_000, parallel_calls),
    "unanswered-calls": (2_000, lambda n: [user("Go."), *(call(f"c{i}") for i in range(n))]),
    "one-call-id": (1_000, lambda n: [user("Go."), *[call("c"), result("c", "ok")] * n]),
    "deep-nesting": (100, deep_calls),
}


def history(messages):
    """Through the session API in each format, the search index, a compaction and the proxy."""

    def run(tersely, mock, n):
        session, said = tersely.session(), messages(n) + ENDING
        session.append(said)
        for spelling in ("openai", "anthropic", "responses"):
            session.context(format=spelling, peek=True)
        tersely.get("/v1/search", q="done")
        session.context(budget=4000)
        agent = Agent(tersely)
        agent.history = said
        agent.post()

    return run


def pins(tersely, mock, n):
    """Each pin's answer lists them all, so only the last one and the compaction are counted."""
    session = tersely.session()
    for entry_id in session.append([user(f"Note {i}.") for i in range(n)] + ENDING)["entryIds"][:n]:
        start = usage(tersely)
        session.post("pins", entryId=entry_id)
    session.compact()
    return start


def reply(pieces):
    def run(tersely, mock, n):
        mock.reply["m"] = Reply(pieces(n))
        list(tersely.session().stream("Go on."))
        mock.reply.clear()

    return run


SHAPES = {
    **{name: (size, history(messages)) for name, (size, messages) in HISTORIES.items()},
    "many-pins": (300, pins),
    "streamed-words": (2_000, reply(lambda n: ["word "] * n)),
    "streamed-blanks": (2_000, reply(lambda n: [" " * 8] * n + ["Hi."] + [" " * 8] * n)),
    "streamed-tokens": (2_000, reply(lambda n: ["Hi."] + [" NO_REPLY"] * n)),
}


def usage(tersely):
    """Milliseconds of processor time, and the most megabytes of memory, so far."""
    process = Path(f"/proc/{tersely.process.pid}")
    ticks = (process / "stat").read_text().rsplit(")")[-1].split()[11:13]
    return 10 * sum(map(int, ticks)), int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1]) / 1024


def cost(tersely, mock, run, n):
    shutil.rmtree(tersely.home / "agents", ignore_errors=True)
    tersely.start()
    try:
        tersely.session("warm").append(conversation(8))
        tersely.session("warm").compact()
        before = usage(tersely)
        before = run(tersely, mock, n) or before
        return [after - earlier for earlier, after in zip(before, usage(tersely), strict=True)]
    finally:
        tersely.stop()


def main():
    with tempfile.TemporaryDirectory() as home, Mock(window=8000, keep=1) as mock:
        tersely = Tersely(home)
        tersely.configure(config(mock, provider="digest"))
        print(f"{'shape':18}{'size':>9}{'ms':>8}{'ms at 10x':>11}{'growth':>8}{'MB':>8}{'MB at 10x':>11}")
        for name in sys.argv[1:] or SHAPES:
            size, run = SHAPES[name]
            (time, memory), (time10, memory10) = (cost(tersely, mock, run, n) for n in (size, 10 * size))
            print(f"{name:18}{size:9}{time:8}{time10:11}{time10 / max(time, 10):8.1f}{memory:8.1f}{memory10:11.1f}")


if __name__ == "__main__":
    main()
