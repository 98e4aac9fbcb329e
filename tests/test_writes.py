"""A write is whole or refused: nothing is dropped behind a success, and nothing is left behind a failure."""

import json
import select
import sqlite3
import threading
from contextlib import closing

import pytest
from support.chat import assistant, call, config, conversation, image, result, user
from support.daemon import DEADLINE, ApiError
from support.mock import Call, Refuse, Reply


@pytest.fixture
def session(tersely, mock):
    return tersely.start(config(mock)).session()


def picture(data):
    return [{"type": "text", "text": "Look."}, image(data)]


DONE = assistant("Done.")
OTHER_APPENDS = {
    "first message": ([user("Pay Ann."), DONE], [user("Pay Bob."), DONE]),
    "more messages": ([DONE], [user("Pay Bob."), DONE]),
    "fewer messages": ([user("Pay Ann."), DONE], [DONE]),
    "role": ([user("Done.")], [DONE]),
    "image": ([user(picture("AAAA"))], [user(picture("BBBB"))]),
    "number in a call": ([call("c", "pay", amount=10)], [call("c", "pay", amount=1000)]),
    "call that is answered": ([result("a", "Paid.")], [result("b", "Paid.")]),
}


@pytest.mark.parametrize("difference", OTHER_APPENDS)
def test_an_idempotency_key_serves_one_append(tersely, session, difference):
    first, other = OTHER_APPENDS[difference]
    stored = session.append(first, idempotencyKey="once")
    tersely.restart()
    assert session.append(first, idempotencyKey="once") == stored
    with pytest.raises(ApiError, match="conflict"):
        session.append(other, idempotencyKey="once")
    assert [entry["id"] for entry in session.entries("message")] == stored["entryIds"]


OTHER_TURNS = {
    "words before": ({"message": "send it"}, {"message": "never send it"}),
    "image": ({"message": picture("AAAA")}, {"message": picture("BBBB")}),
    "text after an image alone": ({"message": [image("AAAA")]}, {"message": "Hello."}),
    "a command before": ({"message": "hello there"}, {"message": "/new hello there"}),
    "result": ({"toolResults": [{"id": "c", "content": "Paid."}]}, {"toolResults": [{"id": "c", "content": "No."}]}),
    "failure": (
        {"toolResults": [{"id": "c", "content": "Paid."}]},
        {"toolResults": [{"id": "c", "content": "Paid.", "isError": True}]},
    ),
}


@pytest.mark.parametrize("difference", OTHER_TURNS)
def test_an_idempotency_key_serves_one_turn(tersely, session, mock, difference):
    first, other = OTHER_TURNS[difference]
    mock.script("m", Reply(calls=[Call("pay", id="c")]), "The first answer.")
    session.turn("Pay Ann.")
    assert session.turn(**first, idempotencyKey="once")["reply"] == "The first answer."
    tersely.restart()
    assert session.turn(**first, idempotencyKey="once")["reply"] == "The first answer."
    with pytest.raises(ApiError, match="conflict"):
        session.turn(**other, idempotencyKey="once")
    assert len(mock.requests) == 2


def test_a_reset_with_a_first_message_is_obeyed_once_however_often_it_is_sent(session, mock):
    answers = [session.turn("/new hello there", idempotencyKey="once") for _ in range(2)]
    assert answers[0]["sessionId"] == answers[1]["sessionId"] and len(mock.requests) == 1


@pytest.mark.parametrize(
    ("path", "known", "unknown"),
    [
        ("/v1/search", {"q": "aardvark"}, {"session": "agent:main:a"}),
        ("/v1/search", {"q": "aardvark"}, {"keys": "agent:main:a"}),
        ("/v1/sessions", {}, {"agentName": "other"}),
        ("/v1/sessions/a/history", {}, {"session_id": "an-earlier-one"}),
    ],
    ids=str,
)
def test_a_filter_that_is_not_known_is_refused_by_name(tersely, path, known, unknown):
    tersely.start().session("a").append([user("An aardvark.")])
    tersely.get(path, **known)
    with pytest.raises(ApiError, match="invalid_request") as refused:
        tersely.get(path, **known, **unknown)
    assert next(iter(unknown)) in refused.value.message


@pytest.fixture
def release(tersely, session, mock):
    """A turn is with the model until this is set."""
    release = threading.Event()
    mock.script("m", lambda _: release.wait(DEADLINE) and "ok")
    with closing(tersely.send("POST", f"{session.path}/turns", {"message": "The first."})):
        mock.wait_for(lambda request: request.model == "m")
        yield release
        release.set()


def queue_turn(session, message):
    """A stream's headers come once its turn is in the queue."""
    return session.tersely.send("POST", f"{session.path}/turns", {"message": message, "stream": True}).getresponse()


def let_requests_arrive(tersely):
    """Nothing shows that a request has begun to wait. The tests that use this pass in either order."""
    for _ in range(10):
        tersely.get("/v1/plugins")


@pytest.mark.parametrize("message", ["The second.", "/new", "/verbose on"])
def test_a_turn_that_fails_behind_a_delete_leaves_no_session(tersely, session, release, message):
    deletion = tersely.send("DELETE", session.path)
    let_requests_arrive(tersely)
    turn = queue_turn(session, message)
    release.set()
    assert deletion.getresponse().status == 200
    was_answered = b"event: done" in turn.read()

    tersely.restart()
    assert was_answered or tersely.get("/v1/sessions")["sessions"] == []


@pytest.mark.parametrize("stop", [lambda s: s.post("abort"), lambda s: s.turn("/stop")], ids=["abort", "/stop"])
@pytest.mark.parametrize("command", ["/new", "/reset hello there", "/new mock/s", "/verbose on"])
def test_a_waiting_command_is_not_obeyed_after_an_abort(session, release, command, stop):
    def settings():
        row = session.describe()["session"]
        return [row.get(field) for field in ("sessionId", "verboseLevel", "modelOverride")]

    before, waiting = settings(), queue_turn(session, command)
    stop(session)
    answer = waiting.read()
    assert settings() == before
    assert b'"aborted"' in answer


def compact_step_by_step(session, turns):
    """One compaction for each turn but the last two, all made after the last. Gives their ids."""
    ids = session.append(conversation(turns))["entryIds"]
    return [session.compact(summary="Earlier work.", anchorId=anchor)["entryId"] for anchor in ids[7:-8:4]]


def test_a_kill_leaves_all_of_a_restore_or_none(tersely, mock):
    tersely.start(config(mock, window=200_000))
    for attempt in range(3):
        session = tersely.session(f"attempt-{attempt}")
        checkpoints = compact_step_by_step(session, 40)
        before = session.describe()
        with tersely.http.stream("GET", "/v1/events") as events:
            restore = tersely.send("POST", f"{session.path}/checkpoints/{checkpoints[0]}/restore")
            next(line for line in events.iter_lines() if "session.changed" in line)
            tersely.process.kill()
        restore.close()
        tersely.restart()
        after = session.describe()
        is_untouched = (after["leafId"], after["compactionId"]) == (before["leafId"], before["compactionId"])
        assert is_untouched or after["compactionId"] is None


@pytest.mark.parametrize("step", [0, -1], ids=["a clock that stood still", "a clock that went back"])
def test_a_restore_goes_by_the_order_of_writing_and_not_by_the_clock(tersely, session, tmp_path, step):
    checkpoints = compact_step_by_step(session, 8)
    entries = session.history(all=True)
    for n, entry in enumerate(entries):
        entry["timestamp"] = f"2026-01-01T00:00:{59 + step * n:02}.000Z"
    header = {"type": "session", "version": 3, "id": "odd-clock", "timestamp": entries[0]["timestamp"], "cwd": "/"}
    (tmp_path / "odd.jsonl").write_text("".join(json.dumps(line) + "\n" for line in [header, *entries]))
    tersely.run("import", tmp_path / "odd.jsonl", "--key", "odd")

    copy = tersely.session("odd")
    assert copy.describe()["compactionId"] == checkpoints[-1]
    copy.post(f"checkpoints/{checkpoints[2]}/restore")
    assert copy.describe()["compactionId"] == checkpoints[1]


def test_a_store_that_is_slow_to_open_holds_up_no_other_agent(tersely, session):
    session.append([user("Hello.")])
    folder = tersely.home / "agents/slow"
    folder.mkdir()
    with closing(sqlite3.connect(folder / "sessions.sqlite", isolation_level=None)) as other_program:
        other_program.execute("BEGIN EXCLUSIVE")
        waiting = tersely.send("POST", "/v1/sessions/agent:slow:main/entries", {"messages": [user("Hello.")]})
        let_requests_arrive(tersely)
        tersely.session("new").append([user("Hello.")])
        session.context()
        assert select.select([waiting.sock], [], [], 0)[0] == [], "they were answered only after it had given up"
    assert waiting.getresponse().status == 200


def test_a_deletion_ends_a_memory_flush_that_is_running(tersely, mock):
    flush = {"enabled": True, "forceFlushTranscriptBytes": 10, "model": "mock/s"}
    session, release = tersely.start(config(mock, memoryFlush=flush)).session(), threading.Event()
    mock.reply["s"] = lambda _: release.wait(DEADLINE) and "Notes."
    session.turn("Hello there, my friend.")
    mock.wait_for(lambda request: request.model == "s")
    assert tersely.request("DELETE", session.path)["archives"]
    release.set()


def test_a_session_has_nothing_of_a_deleted_one_under_its_key(tersely, mock):
    session = tersely.start(config(mock, notifyUser=True)).session()
    mock.reply["s"] = Refuse(400, "No.")
    session.append(conversation(20))
    session.context()
    tersely.request("DELETE", session.path)
    assert session.turn("Hello.")["notices"] == [] and not session.describe().get("lastFailure")


def test_a_command_that_is_sent_again_is_run_once(tersely, mock):
    session = tersely.start(config(mock)).session()
    first = session.turn("/new", idempotencyKey="once")
    session.turn("Keep this.")
    assert session.turn("/new", idempotencyKey="once")["sessionId"] == first["sessionId"]
    assert session.said()[0] == ("user", "Keep this.")
    with pytest.raises(ApiError, match="409"):
        session.turn("Something else.", idempotencyKey="once")
