"""Maintenance and deletion in the real daemon. What depends on time is in host/gateway/tests/upkeep."""

import contextlib
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from support.chat import config, conversation, prose, user
from support.mock import Reply


def limits(**maintenance):
    return {"session": {"maintenance": maintenance}}


def keys(tersely, **params):
    sessions = tersely.get("/v1/sessions", limit=5000, **params)["sessions"]
    return {session["key"].removeprefix("agent:main:") for session in sessions}


def actions(report):
    return [(done["action"], done["key"].removeprefix("agent:main:")) for done in report["stores"][0]["actions"]]


def fill(tersely, names, messages):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: tersely.session(name).append(messages), names))


def database(tersely):
    return contextlib.closing(sqlite3.connect(tersely.home / "agents/main/sessions.sqlite", isolation_level=None))


def test_f13_tight_limits_spare_running_pinned_and_group_sessions(tersely, mock):
    tersely.start(config(mock, top=limits(mode="warn", maxEntries=1)))
    safe = {"main", "hook:pinned", "hook:running", "hook:active", "tg:group:1", "tg:direct:1:thread:2", "opaque"}
    for key in ("hook:old", "tg:direct:ann", *safe):
        tersely.session(key).append([user(f"hello from {key}")])
    tersely.request("PATCH", "/v1/sessions/hook:pinned", {"pinned": True})
    tersely.request("PATCH", "/v1/sessions/opaque", {"chatType": "room"})
    release = threading.Event()
    mock.reply["m"] = Reply("done", hold=release)

    with ThreadPoolExecutor() as pool:
        turn = pool.submit(tersely.session("hook:running").turn, "slow")
        mock.wait_for(lambda request: request.model == "m")
        cleanup = ("sessions", "cleanup", "--active-key", "hook:active")
        listed, planned = tersely.get("/v1/sessions"), [tersely.json(*cleanup, "--dry-run"), tersely.json(*cleanup)]
        assert tersely.get("/v1/sessions") == listed and not (tersely.home / "agents/main/archive").exists()
        done = tersely.json(*cleanup, "--enforce")
        release.set()
        assert turn.result()["reply"] == "done"

    assert [actions(report) for report in (*planned, done)] == [
        [("delete", "hook:old"), ("archive", "tg:direct:ann")]
    ] * 3
    assert (keys(tersely), keys(tersely, archived=True)) == (safe, {"tg:direct:ann"})
    assert "protected" in done["stores"][0]["warnings"][0]
    assert tersely.session("tg:direct:ann").said() == [("user", "hello from tg:direct:ann")]


def test_f13_nothing_is_deleted_when_its_archive_cannot_be_written(tersely):
    tersely.start(limits(mode="warn", maxEntries=1))
    fill(tersely, ["hook:a", "hook:b"], [user("keep me")])
    (tersely.home / "agents/main/archive").write_text("in the way")
    assert "was kept" in tersely.fails("sessions", "cleanup", "--enforce")
    assert "archive" in tersely.fails("sessions", "delete", "hook:a")
    assert keys(tersely) == {"hook:a", "hook:b"}


def test_the_daemon_enforces_after_writes_and_never_at_start_or_on_reads(tersely):
    tersely.start(limits(mode="warn", maxEntries=2))
    fill(tersely, [f"hook:{n}" for n in range(5)], [user("hi")])
    tersely.wait_for_log("mode is `warn`")
    tersely.stop()
    tersely.configure(limits(maxEntries=2))
    assert len(tersely.json("sessions")["sessions"]) == len(keys(tersely.start())) == 5

    tersely.session("hook:new").append([user("hi")])
    tersely.wait_for_log("ActiveSessionCap", count=4)
    assert len(keys(tersely)) == 2 and "hook:new" in keys(tersely)


def test_a_deleted_session_leaves_no_trace_and_comes_back_from_its_archives(tersely):
    session = tersely.start().session("agent:ops:tg:direct:Ann")
    session.append([user("aardvark")])
    session.post("reset")
    ids = session.append(conversation(8))["entryIds"]
    session.compact()
    session.post("leaf", entryId=ids[3])
    tersely.request("PATCH", session.path, {"label": "Ann"})
    assert tersely.get("/v1/search", q="aardvark")["hits"]
    history, context = session.history(all=True), session.context()

    archives = tersely.request("DELETE", session.path)["archives"]
    assert tersely.get("/v1/search", q="aardvark module")["hits"] == []
    with contextlib.closing(sqlite3.connect(tersely.home / "agents/ops/sessions.sqlite")) as db:
        tables = ("sessions", "transcripts", "entries", "search_docsize")
        assert [db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables] == [0] * 4
    assert [Path(archive).stat().st_mode & 0o777 for archive in archives] == [0o600] * 2

    for archive in archives:
        tersely.run("import", archive)
    assert (session.history(all=True), session.context()) == (history, context)
    assert session.describe()["session"]["label"] == "Ann"
    assert tersely.get("/v1/search", q="aardvark", key=session.key)["hits"]


def test_f21_appends_go_on_through_a_large_cleanup_and_a_kill_in_it(tersely):
    tersely.start(limits(mode="warn", maxEntries=1))
    names = [f"hook:{n}" for n in range(300)]
    fill(tersely, names, [user(prose(2000))])
    main, acknowledged = tersely.session(), []

    def write():
        # Only the kill may end this; an error from the daemon fails the test.
        with contextlib.suppress(httpx.TransportError, RuntimeError):
            while True:
                acknowledged.extend(main.append([user("still here")])["entryIds"])

    with ThreadPoolExecutor() as pool:
        pool.submit(tersely.post, "/v1/cleanup", enforce=True)
        writer = pool.submit(write)
        tersely.wait_for_log("ActiveSessionCap", count=100)
        tersely.stop(signal.SIGKILL)
        writer.result()

    tersely.start()
    assert acknowledged and set(acknowledged) <= {entry["id"] for entry in main.history()}
    assert tersely.post("/v1/cleanup", enforce=True)["stores"][0]["errors"] == []
    assert keys(tersely) == {"main"}
    archived = {path.name.split("-", 2)[2] for path in (tersely.home / "agents/main/archive").glob("*.jsonl.zst")}
    with database(tersely) as db:
        assert (len(archived), db.execute("SELECT count(*) FROM transcripts").fetchone()[0]) == (len(names), 1)
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_f21_an_open_reader_blocks_nothing_and_the_wal_shrinks_once_it_ends(tersely):
    session = tersely.start(limits(maxDiskBytes="3mb")).session()
    session.append([user("from before the reset")])
    session.post("reset")
    wal = tersely.home / "agents/main/sessions.sqlite-wal"
    with database(tersely) as db:
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM entries").fetchone()
        while wal.stat().st_size < 4 << 20:
            session.append([user("hello")])
        assert actions(tersely.post("/v1/cleanup")) == []
        assert wal.stat().st_size >= 4 << 20
    tersely.get("/v1/search", q="hello")
    tersely.post("/v1/cleanup")
    assert wal.stat().st_size < 1 << 20


def test_f21_a_damaged_store_is_reported_and_blocks_no_other_agent(tersely):
    fill(tersely.start(limits(maxEntries=0)), ["agent:a:x", "agent:b:x"], [user("hi")])
    tersely.stop()
    damaged = tersely.home / "agents/a/sessions.sqlite"
    damaged.write_bytes(bytes(100) + damaged.read_bytes()[100:])
    before = damaged.read_bytes()

    listed = tersely.run("sessions")
    assert "agent:b:x" in listed.stdout and "damaged" in listed.stderr
    assert "damaged" in tersely.fails("sessions", "--agent", "a")
    assert "agent a" in tersely.fails("sessions", "cleanup")
    assert damaged.read_bytes() == before


def test_f33_cleanup_says_when_protected_sessions_exceed_the_budget_and_restarts_append_nothing(tersely):
    session = tersely.start(limits(maxDiskBytes="200kb")).session("tg:group:1")
    session.append(conversation(20, words=2000))
    history = session.history(all=True)
    done = tersely.run("sessions", "cleanup")
    assert "over `maxDiskBytes`" in done.stderr and "protected" in done.stderr

    row = session.describe()["session"]
    for _ in range(10):
        assert keys(tersely.restart()) == {"tg:group:1"}
    assert (session.history(all=True), session.describe()["session"]) == (history, row)


def test_one_cleanup_takes_a_conversation_from_the_list_to_an_archive_file(tersely):
    tersely.start(limits(mode="warn", maxEntries=1, maxDiskBytes="300kb"))
    for key, words in (("tg:direct:old", 60_000), ("tg:direct:new", 10)):
        tersely.session(key).append([user(prose(words))])
    planned, done = (tersely.post("/v1/cleanup", **{option: True}) for option in ("dryRun", "enforce"))
    assert actions(planned) == actions(done) == [("archive", "tg:direct:old"), ("delete", "tg:direct:old")]
    assert done["stores"][0]["warnings"] == []


def test_f13_threads_that_fill_the_cap_do_not_cost_a_working_subagent_its_session(tersely):
    threads = {f"slack:channel:C1:thread:{n}" for n in range(4)}
    fill(tersely.start(limits(maxEntries=3)), threads, [user("hi")])
    for key in ("hook:1", "slack:direct:ann", "subagent:busy"):
        tersely.session(key).append([user("hi")])
    tersely.wait_for_log("ActiveSessionCap")
    # A dry run waits for the daemon's pass to end.
    tersely.post("/v1/cleanup", dryRun=True)
    assert keys(tersely) == threads | {"slack:direct:ann", "subagent:busy"}


def test_a_misspelt_agent_is_neither_deleted_nor_cleaned(tersely):
    tersely.start().session("agent:x-y:main").append([user("hi")])
    for command in (("agents", "delete", "x y"), ("sessions", "cleanup", "--agent", "typo")):
        assert "there is no agent" in tersely.fails(*command)
    assert keys(tersely) == {"agent:x-y:main"}
