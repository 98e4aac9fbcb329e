"""The daemon is killed 500 times, at seeded points within appends, compactions, cleanups and imports."""

import contextlib
import itertools
import json
import random
import signal
import sqlite3
import threading
import time
from collections import defaultdict

import httpx
from support.chat import assistant, config, conversation, prose, user

KILLS = 500


def keys(tersely, prefix):
    sessions = tersely.get("/v1/sessions", limit=5000)["sessions"]
    return {session["key"] for session in sessions if session["key"].startswith(prefix)}


def texts(session):
    return [text for _, text in session.said()]


class Appends:
    """A batch is there whole or not at all, and every acknowledged one is there, in order."""

    def __init__(self, tersely):
        self.tersely, self.acknowledged = tersely, defaultdict(list)

    def prepare(self, n):
        session = self.tersely.session(f"agent:main:append:{n % 8}")

        def append():
            session.append([user(f"{n} asks"), assistant(f"{n} {prose(n % 400, n)}"), user(f"{n} thanks")])
            self.acknowledged[session.key].append(n)

        return append

    def check(self):
        for key, acknowledged in self.acknowledged.items():
            stored = [int(text.split()[0]) for text in texts(self.tersely.session(key))]
            batches = sorted(set(stored))
            assert stored == [n for n in batches for _ in range(3)]
            assert set(acknowledged) <= set(batches)


class Compactions:
    """The entry, the row and the context agree on each compaction."""

    def __init__(self, tersely):
        self.tersely, self.acknowledged = tersely, defaultdict(set)

    def prepare(self, n):
        session = self.tersely.session(f"agent:main:compact:{n % 8}")
        session.append(conversation(4, start=4 * n, words=400))

        def compact():
            done = session.compact(**({"provider": "digest"} if n % 3 else {}))
            assert done["compacted"], done
            self.acknowledged[session.key].add(done["entryId"])

        return compact

    def check(self):
        for key, acknowledged in self.acknowledged.items():
            session = self.tersely.session(key)
            stored = session.entries("compaction", all=True)
            assert acknowledged <= {entry["id"] for entry in stored}
            assert session.describe()["session"]["compactionCount"] == len(stored)
            assert all(entry["summary"].strip() for entry in stored)
            assert stored[-1]["summary"] in session.context(peek=True)["messages"][0]["content"]


class Cleanups:
    """A session is in the store or in an archive, and whole in either."""

    def __init__(self, tersely):
        self.tersely, self.acknowledged = tersely, {}

    def prepare(self, n):
        key, said = f"agent:sweep:hook:{n}", [f"{n}.{part} {prose(50, part)}" for part in range(10)]
        self.tersely.session(key).append([user(text) for text in said])
        self.acknowledged[key] = said
        return lambda: self.tersely.post("/v1/cleanup", agent="sweep", enforce=True)

    def check(self):
        archives = list((self.tersely.home / "agents/sweep/archive").glob("*.jsonl.zst"))
        assert len(keys(self.tersely, "agent:sweep:")) < len(self.acknowledged) / 2
        for archive in archives:
            self.tersely.http.post("/v1/import", content=archive.read_bytes()).raise_for_status()
        assert {key: texts(self.tersely.session(key)) for key in self.acknowledged} == self.acknowledged


class Imports:
    """A transcript is there whole or not at all, and one that is not can be imported again."""

    SAID = tuple(f"line {n} {prose(20, n)}" for n in range(60))

    def __init__(self, tersely):
        self.tersely, self.begun, self.acknowledged = tersely, set(), set()

    def send(self, key):
        lines = [{"type": "session", "version": 3, "id": key.replace(":", "-")}]
        for n, text in enumerate(self.SAID):
            link = {"id": f"e{n}", "parentId": f"e{n - 1}" if n else None}
            # Padding that no model sees makes the import take more than one write.
            lines.append({"type": "message", **link, "message": user(text), "padding": "x" * 40_000})
        content = "\n".join(map(json.dumps, lines))
        request = self.tersely.http.build_request("POST", "/v1/import", params={"key": key}, content=content)

        def send():
            self.tersely.http.send(request).raise_for_status()
            self.acknowledged.add(key)

        return send

    def prepare(self, n):
        self.begun.add(key := f"agent:moved:import:{n}")
        return self.send(key)

    def check(self):
        stored = keys(self.tersely, "agent:moved:")
        assert self.acknowledged <= stored
        for key in self.begun - stored:
            self.send(key)()
        assert all(tuple(texts(self.tersely.session(key))) == self.SAID for key in self.begun)


def timed(action):
    started = time.monotonic()
    action()
    return time.monotonic() - started


def test_f21_500_kills_lose_nothing_and_wedge_no_session(tersely, mock):
    mock.window, mock.keep = 200_000, 10
    tersely.start(config(mock, top={"session": {"maintenance": {"mode": "warn", "maxEntries": 1}}}))
    works = [kind(tersely) for kind in (Appends, Compactions, Cleanups, Imports)]
    chance, numbers, durations, cut_short = random.Random(8), itertools.count(), {}, defaultdict(int)

    for kill in range(KILLS):
        work = works[kill % len(works)]
        # The kill comes within the time that the work takes here, whatever the machine and its load.
        if kill // len(works) % 5 == 0:
            tersely.get("/v1/sessions", limit=1)
            durations[work] = timed(work.prepare(next(numbers)))
        action = work.prepare(next(numbers))
        killer = threading.Timer(chance.random() * durations[work], tersely.process.kill)
        killer.start()
        try:
            action()
        except httpx.TransportError:
            cut_short[work] += 1
        killer.join()
        assert tersely.stop(signal.SIGKILL) == -signal.SIGKILL
        tersely.start()

    print({type(work).__name__: count for work, count in cut_short.items()}, "cut short")
    assert all(cut_short[work] >= 10 for work in works)
    for work in works:
        work.check()
    for key in keys(tersely, "agent:"):
        assert tersely.session(key).turn("Are you there?")["reply"] == "ok"
    tersely.stop()
    for store in tersely.home.glob("agents/*/sessions.sqlite"):
        with contextlib.closing(sqlite3.connect(store)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert db.execute("PRAGMA foreign_key_check").fetchall() == []
