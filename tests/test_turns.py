"""Turns: tools, streams, queues, retries and silence."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import config, conversation
from support.daemon import ApiError
from support.mock import APIS, SUMMARY, Call, Refuse, Reply

TOOLS = [{"name": "read", "description": "Read a file", "parameters": {"type": "object"}}]


@pytest.fixture
def session(tersely, mock):
    return tersely.start(config(mock)).session()


@pytest.fixture(params=APIS)
def any_api(request, tersely, mock):
    mock.alternate = True
    return tersely.start(config(mock, request.param)).session()


def streamed(events):
    return "".join(data["text"] for name, data in events if name == "text")


def test_the_caller_runs_the_tools_and_may_post_results_in_parts(tersely, any_api, mock):
    mock.script("m", Reply("Looking.", calls=[Call("read", {"path": "a"}), Call("read", {"path": "b"})]), "Both read.")
    first, second = any_api.turn("Read a and b", system="Be brief.", tools=TOOLS)["toolCalls"]
    assert (first["name"], first["arguments"]) == ("read", {"path": "a"})
    with pytest.raises(ApiError) as refused:
        any_api.turn(toolResults=[{"id": "nope", "content": "?"}])
    assert refused.value.code == "unknown_tool_call" and first["id"] in refused.value.hint

    assert any_api.turn(toolResults=[{"id": second["id"], "content": {"size": 2}}])["toolCalls"] == [first]
    tersely.restart()
    assert any_api.turn(toolResults=[{"id": first["id"], "content": "A"}])["reply"] == "Both read."
    assert len(mock.requests) == 2 and (mock.requests[1].system, mock.requests[1].tools) == ("Be brief.", ["read"])


def test_f01_a_call_that_is_never_answered_or_answered_late_wedges_nothing(any_api, mock):
    mock.script("m", Reply(calls=[Call("read", {})]))
    (call,) = any_api.turn("Read", tools=TOOLS)["toolCalls"]
    assert any_api.turn("Never mind")["reply"] == "ok"
    assert any_api.turn(toolResults=[{"id": call["id"], "content": "late output"}])["reply"] == "ok"
    assert "late output" in mock.requests[-1].text


def test_f29_a_stream_arrives_whole_and_a_cut_one_is_a_failure(any_api, mock):
    mock.script("m", Reply(["Hé", "llo 🦀"], thinking="hmm", bytewise=True), Reply(["Half a"], cut=True))
    events = list(any_api.stream("Hi"))
    assert streamed(events) == events[-1][1]["reply"] == "Héllo 🦀" and events[0][0] == "thinking"
    name, data = list(any_api.stream("More", idempotencyKey="k"))[-1]
    assert (name, data["error"]["code"]) == ("error", "provider_error") and data["error"]["hint"]
    assert any_api.turn("More", idempotencyKey="k")["reply"] == "ok"
    assert any_api.said()[2:] == [("user", "More"), ("assistant", "ok")]


@pytest.mark.parametrize(
    ("text", "delivered"),
    [
        *[(text, None) for text in ("NO_REPLY", "no_reply", " \nNO_REPLY\n", "NO_REPLY NO_REPLY", "NO_REPLYNO_REPLY")],
        *[(text, None) for text in ('"NO_REPLY".', "**No_Reply**", '{"action": "NO_REPLY"}', "NO_REPLY: nothing new")],
        *[(text, text) for text in ("No", "NOTE: x", "NO_REPLYING", "Say NO_REPLY to skip", "Go to CASINO_REPLY", "…")],
        ("Done.\nNO_REPLY\n", "Done."),
        ("I said no", "I said no"),
        ("Done. **NO_REPLY**.", "Done."),
        ('no_reply@acme.com is *the* "sender"', 'no_reply@acme.com is *the* "sender"'),
    ],
)
def test_f19_no_reply_is_silent_on_every_path_and_real_text_is_whole(session, mock, text, delivered):
    mock.reply["m"] = Reply(list(text))
    events = list(session.stream("Hi", idempotencyKey="k"))
    assert streamed(events) == (delivered or "") and events[-1][1]["reply"] == delivered
    assert streamed(session.stream("Hi", idempotencyKey="k")) == (delivered or "")
    assert session.turn("Again")["reply"] == delivered


@pytest.mark.parametrize("summary", [SUMMARY, Refuse(401, "expired")], ids=["slow", "failing"])
def test_f11_messages_sent_around_a_compaction_are_each_answered_once_in_order(tersely, session, mock, summary):
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(60) and summary
    mock.reply["m"] = lambda request: f"re {request.last.text[-1]}"
    session.append(conversation(15))
    # A stream's headers come once its turn is in the queue.
    requests = [
        tersely.http.build_request("POST", f"{session.path}/turns", json={"message": m, "stream": True}) for m in "ABC"
    ]
    streams = [tersely.http.send(request, stream=True) for request in requests]
    mock.wait_for(lambda request: request.model == "s")
    streams[1].close()
    release.set()
    assert "re A" in streams[0].read().decode() and "re C" in streams[2].read().decode()
    assert [text for _, text in session.said()[-6:]] == ["A", "re A", "B", "re B", "C", "re C"]


def test_f24_overflow_then_failover_after_a_tool_ran_repeats_nothing(tersely, mock):
    session = tersely.start(config(mock, agent={"model": {"primary": "mock/m", "fallbacks": ["mock/spare"]}})).session()
    session.append(conversation(8))
    overflow, down = Refuse(400, "input is too long for the model"), Refuse(401, "revoked")
    mock.script("m", Reply(calls=[Call("read", {})]), overflow, down)
    mock.reply["spare"] = "From the spare."
    (call,) = session.turn("Go", tools=TOOLS)["toolCalls"]
    results = [{"id": call["id"], "content": "ran once"}]
    for _ in range(2):
        assert streamed(session.stream(toolResults=results, idempotencyKey="k")) == "From the spare."
    assert [text for _, text in session.said()[32:]] == ["Go", "", "ran once", "From the spare."]
    assert len(session.entries("compaction")) == len(mock.to("spare")) == 1


@pytest.mark.parametrize("ending", ["abort", "crash"])
@pytest.mark.parametrize("spoken", ["", "Half an answer. "])
def test_f14_a_turn_that_is_cut_off_leaves_a_usable_session(tersely, any_api, mock, ending, spoken):
    release = threading.Event()
    mock.script("m", Reply([spoken, "never"], hold=release) if spoken else lambda _: release.wait(60) and "never")
    events = any_api.stream("First")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(next, events)
        request = mock.wait_for(lambda request: request.model == "m")
        assert not spoken or first.result()[0] == "text"
        tersely.restart() if ending == "crash" else any_api.post("abort")
    assert request.hung_up(30)
    release.set()
    assert any_api.turn("Second")["reply"] == "ok" and "First" in mock.requests[-1].text
    assert ending == "crash" or any_api.said()[1][1].startswith(spoken)


def test_a_dead_slow_or_limited_provider_gives_a_typed_error_and_keeps_the_message(tersely, session, mock):
    settings, release = config(mock), threading.Event()
    settings["models"]["providers"]["mock"]["timeoutSeconds"] = 1
    tersely.configure(settings)
    session_id = session.turn("Hi")["sessionId"]
    for answer, code in [
        (Refuse(429, "Rate limit reached for tokens per min", {"retry-after": 0}), "rate_limited"),
        (Reply(["a", "b"], hold=release), "provider_timeout"),
        (Refuse(503, "down", {"retry-after": 0}), "provider_error"),
    ]:
        mock.reply["m"] = answer
        with pytest.raises(ApiError) as failed:
            session.turn(code)
        assert failed.value.code == code and failed.value.hint and session.said()[-1] == ("user", code)
    release.set()
    mock.reply["m"] = "ok"
    assert session.turn("Now?")["sessionId"] == session_id and mock.to("s") == []


def test_commands_are_obeyed_and_never_stored_or_sent(tersely, session, mock):
    session.append(conversation(8))
    status = session.turn("/STATUS")["reply"]
    assert session.key in status and "of 8000" in status and "window from config" in status
    assert "Compacted by summarizeInStages" in session.turn("/compact the garden")["reply"]
    assert "the garden" in mock.to("s")[0].text and len(session.said()) == 32

    old = session.describe()["session"]["sessionId"]
    fresh = session.turn("/new Hello again")
    assert fresh["sessionId"] != old and fresh["compactionCount"] == 0
    assert session.said() == [("user", "Hello again"), ("assistant", "ok")]
    session.turn("/reset mock/s")
    session.turn("/etc/hosts is a path")
    assert (mock.requests[-1].model, len(mock.to("m"))) == ("s", 1)
    assert tersely.get("/v1/search", q="item_3")["hits"][0]["sessionId"] == old


@pytest.mark.parametrize("content", [[{"type": "file", "name": "a.txt"}], [], {"ok": True}, 7])
def test_a_result_that_is_any_json_reaches_the_model_as_text(session, mock, content):
    mock.script("m", Reply(calls=[Call("read", {})]))
    (call,) = session.turn("List", tools=TOOLS)["toolCalls"]
    session.turn(toolResults=[{"id": call["id"], "content": content}])
    assert json.loads(mock.requests[-1].body["messages"][-1]["content"]) == content


def test_a_reply_that_the_output_limit_ended_says_so_and_runs_no_torn_call(any_api, mock):
    mock.script("m", Reply("Half a sente", calls=[Call("read", {})], stop="length"))
    answer = any_api.turn("Go", tools=TOOLS)
    assert (answer["reply"], answer["cutOff"], answer["toolCalls"]) == ("Half a sente", True, [])
    assert any_api.turn("Go on")["cutOff"] is False


def test_f24_an_idempotency_key_holds_across_a_reset_command_and_a_successor(tersely, mock):
    session = tersely.start(config(mock, truncateAfterCompaction=True)).session()
    first = session.turn("/new Hello", idempotencyKey="a")
    assert session.turn("/new Hello", idempotencyKey="a")["sessionId"] == first["sessionId"]
    ids = session.append(conversation(8), idempotencyKey="b")["entryIds"]
    session.compact()
    assert session.turn("/new Hello", idempotencyKey="a")["reply"] == "ok" and len(mock.to("m")) == 1
    assert session.append(conversation(8), idempotencyKey="b")["entryIds"] == ids
    for key, code in (("a", "conflict"), ("", "invalid_request")):
        with pytest.raises(ApiError, match=code):
            session.turn("Something else", idempotencyKey=key)


def test_status_and_stop_do_not_wait_for_a_turn_that_hangs(session, mock):
    release = threading.Event()
    mock.script("m", lambda _: release.wait(60) and "never")
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(session.turn, "Hi")
        mock.wait_for(lambda request: request.model == "m")
        assert "Context:" in session.turn("/status")["reply"] and session.turn("/stop")["reply"] == "Stopped."
        assert hung.exception().code == "aborted"
    release.set()


def test_an_image_that_the_provider_refuses_does_not_fail_the_conversation(session, mock):
    mock.reply["m"] = lambda request: Refuse(400, "Could not process image") if "AAAA" in str(request.body) else "ok"
    assert session.turn([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])["reply"] == "ok"
    assert session.turn("And now?")["reply"] == "ok" and len(mock.requests) == 3
