"""Unruly plugins, a flaky provider and rude clients: open files and the WAL stay flat, and memory nearly so.

SOAK_SECONDS=600 pytest tests/test_soak.py -s    runs it for longer, and prints the figures
"""

import contextlib
import itertools
import json
import os
import random
import re
import socket
import statistics
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from support.chat import config, conversation, prose
from support.daemon import ApiError
from support.mock import SUMMARY, Refuse, Reply
from support.mock_agent import Agent

SECONDS = int(os.environ.get("SOAK_SECONDS", 30))
SESSIONS, CLIENTS = 200, 4
# Between one client's actions. It keeps the mock, which is the slow part, well under one core.
PAUSE = 0.15
SAMPLES = 30
ACTS = ["trap", "spin", "sleep", "memory", "flood", "recurse", "hoard", "chatter", "fail", {"say": "Fine."}]
MB = 1 << 20


def flaky(text):
    chance = random.Random(text)
    faults = [Refuse(500, "oops"), Refuse(429, "slow down", {"retry-after": 0}), Reply(text, cut=True)]
    faults += [Reply(text, error="overloaded"), Reply(""), Reply(text[:80], bytewise=True)]
    return lambda _: chance.choice(faults) if chance.random() < 0.12 else Reply(text)


def settings(mock, guests, n):
    """The `n`th way for the plugin to misbehave, as provider, hook and extension."""
    acts = {export: ACTS[(n + at) % len(ACTS)] for at, export in enumerate(["provider", "hook", "extension"])}
    entry = {"path": str(guests / "unruly.wasm"), "timeoutMs": 100, "cpuMs": 20, "memoryMb": 8}
    entry["config"] = {**acts, "on": "after-compaction"}
    return config(mock, provider="unruly", top={"plugins": {"entries": {"unruly": entry}}})


class Client:
    """One of several, each with its own share of the sessions."""

    def __init__(self, tersely, number):
        self.tersely, self.chance, self.done = tersely, random.Random(number), Counter()
        self.sessions = [tersely.session(f"soak:{n}") for n in range(number, SESSIONS, CLIENTS)]
        self.agent, self.turns = Agent(tersely, key=f"client-{number}"), itertools.count(100, 2)

    def connect(self, method, path, body=None, missing=0):
        """Sends a request, less its last `missing` bytes, on a socket that holds little of the answer."""
        content = json.dumps(body).encode() if body else b""
        head = f"{method} {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {self.tersely.token}\r\n"
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect(("127.0.0.1", httpx.URL(self.tersely.url).port))
        connection.sendall(f"{head}content-length: {len(content) + missing}\r\n\r\n".encode() + content)
        return connection

    def turn(self, session):
        session.turn(prose(300, self.chance.random()))

    def stream(self, session):
        list(session.stream("Go on."))

    def append(self, session):
        session.append(conversation(2, start=next(self.turns)))
        session.context(model="mock/m")

    def search(self, session):
        self.tersely.get("/v1/search", q="river module", key=session.key)

    def proxy(self, _):
        del self.agent.history[: len(self.agent.history) // 40 * 20]
        self.agent.recite(1, name=f"part {next(self.turns)}").post()

    def hang_up(self, session):
        path, body = self.chance.choice(
            [
                (f"{session.path}/turns", {"message": "Never mind.", "stream": True}),
                (f"{session.path}/compact", {}),
                ("/proxy/mock/v1/chat/completions", {**self.agent.recite(1).body(), "stream": True}),
            ]
        )
        with self.connect("POST", path, body, missing=self.chance.choice([0, 0, 10])):
            time.sleep(self.chance.random() * 0.02)

    def read_slowly(self, session):
        with self.connect("GET", f"{session.path}/history?limit=100") as connection:
            for _ in range(10):
                connection.recv(16)
                time.sleep(0.01)

    def run(self, stop):
        actions = [self.turn] * 3 + [self.append] * 3 + [self.stream, self.search, self.proxy, self.hang_up]
        # A subscriber that never reads.
        with self.connect("GET", "/v1/events"):
            while not stop.wait(PAUSE):
                action = self.chance.choice([*actions, self.read_slowly])
                try:
                    action(self.chance.choice(self.sessions))
                    self.done[action.__name__] += 1
                except ApiError as error:
                    assert error.code in ("provider_error", "rate_limited"), error
                    self.done["provider's errors"] += 1
                except httpx.RemoteProtocolError:
                    assert action == self.proxy, "only the proxy passes a cut reply on"


def measure(tersely):
    process = Path(f"/proc/{tersely.process.pid}")
    return {
        "memory": int(re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())[1]) << 10,
        "files": len(os.listdir(process / "fd")),
        "threads": len(os.listdir(process / "task")),
        "wal": (tersely.home / "agents/main/sessions.sqlite-wal").stat().st_size,
    }


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.timeout(SECONDS + 600)
def test_w8_memory_open_files_and_the_wal_grow_little(tersely, mock, guests):
    mock.keep, mock.reply["m"], mock.reply["s"] = 10, flaky(prose(200)), flaky(SUMMARY)
    tersely.start(settings(mock, guests, 0))
    # Each starts near its threshold, as it would be in the long run.
    for n in range(SESSIONS):
        tersely.session(f"soak:{n}").append(conversation(4 + n % 5))
        tersely.session(f"soak:{n}").context(peek=True)

    clients, stop, samples = [Client(tersely, n) for n in range(CLIENTS)], threading.Event(), []
    with ThreadPoolExecutor(CLIENTS) as pool, contextlib.ExitStack() as ending:
        ending.callback(stop.set)
        running = [pool.submit(client.run, stop) for client in clients]
        for n in range(SAMPLES):
            tersely.configure(settings(mock, guests, n))
            time.sleep(SECONDS / SAMPLES)
            samples.append(measure(tersely))
    for client in running:
        client.result()

    thirds = [samples[at : at + SAMPLES // 3] for at in range(0, SAMPLES, SAMPLES // 3)]
    medians = [{name: statistics.median(sample[name] for sample in third) for name in samples[0]} for third in thirds]
    counters = tersely.get("/v1/status")["counters"]
    print(*medians, sum((client.done for client in clients), Counter()), counters, sep="\n")
    _, middle, last = medians
    assert last["memory"] < middle["memory"] * 1.1 + 5 * MB
    assert last["files"] <= middle["files"] + 12 and last["threads"] <= middle["threads"] + 12
    assert max(sample["wal"] for sample in samples) <= 16 * MB
    assert counters["compactions"] > 0

    mock.reply.clear()
    for n in range(SESSIONS):
        assert tersely.session(f"soak:{n}").turn("Are you there?")["reply"] == "ok"
