"""What keeps a conversation inside its window: thresholds, recovery, trims, pruning and the flush."""

import base64
import datetime
import itertools
import threading
import zoneinfo
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import config, conversation, prose, user
from support.daemon import ApiError
from support.mock import ANTHROPIC, APIS, RESPONSES, SUMMARY, Call, Refuse, Reply

TOOLS = [{"name": "read", "description": "Read a file", "parameters": {"type": "object"}}]


def run_tools(session, message, output):
    """One turn to its end, with `output()` as each tool's result."""
    answer = session.turn(message, tools=TOOLS)
    while answer["toolCalls"]:
        answer = session.turn(toolResults=[{"id": call["id"], "content": output()} for call in answer["toolCalls"]])
    return answer


def calls_then_answers(rounds, **reply):
    count = itertools.count(1)
    return lambda _: Reply(calls=[Call("read", {})], **reply) if next(count) % (rounds + 1) else Reply("Done.", **reply)


def extends(earlier, later):
    return earlier.prefixes[:-1] == later.prefixes[: len(earlier.prefixes) - 1]


def test_a_threshold_compaction_runs_beside_the_conversation(tersely, mock):
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(60) and SUMMARY
    session = tersely.start(config(mock, threshold="50%", notifyUser=True)).session()
    session.append(conversation(8))
    for message in ("One", "Two", "Three"):
        assert session.turn(message)["notices"] == []
    mock.wait_for(lambda request: request.model == "s")
    release.set()
    tersely.wait_for_log("compaction complete")
    assert "Auto-compaction complete" in session.turn("Four")["notices"][0]
    assert all(text in mock.to("m")[-1].text for text in ("<summary>", "One", "Two", "Three"))
    log = tersely.run("logs").stdout
    assert (log.count("compaction start"), log.count("compaction complete"), len(mock.to("s"))) == (1, 1, 1)


def test_the_threshold_is_set_for_each_agent_and_model_and_the_off_switch_holds(tersely, mock):
    settings = config(mock, threshold=5000, agent={"models": {"mock/s": {"compaction": {"threshold": "25%"}}}})
    settings["agents"]["list"] = [{"id": "Off", "compaction": {"enabled": False}}]
    tersely.start(settings)
    session, off = tersely.session(), tersely.session("agent:off:main")
    session.turn("Hi")
    assert session.describe()["threshold"] == 5000
    session.turn("/new mock/s")
    assert session.describe()["threshold"] == 2000

    off.append(conversation(20))
    for ask in (lambda: off.turn("Hi"), off.context):
        with pytest.raises(ApiError, match="context_overflow"):
            ask()
    assert mock.to("s") == [] and off.compact()["compacted"] and off.turn("Hi")["reply"] == "ok"


def test_f05_the_byte_guard_compacts_once(tersely, mock):
    mock.window = 200_000
    session = tersely.start(config(mock, maxActiveTranscriptBytes="20KB")).session()
    session.append(conversation(20))
    session.turn("Hi")
    assert "compacted=true" in tersely.wait_for_log("compaction complete")
    session.turn("Hi again")
    assert not session.describe()["compacting"] and len(session.entries("compaction")) == 1


@pytest.mark.parametrize("usage", ["cached", "zero"])
def test_f06_the_count_is_that_of_the_last_request_and_never_stale(tersely, mock, usage):
    mock.window, mock.usage = 200_000, usage
    mock.reply["m"] = calls_then_answers(4)
    session = tersely.start(config(mock, agent={"systemPrompt": prose(3000)})).session()
    session.append(conversation(50))
    slack = 0.02 if usage == "cached" else 0.2
    assert run_tools(session, "Go", lambda: "x")["contextTokens"] == pytest.approx(mock.requests[-1].tokens, rel=slack)
    session.compact()
    assert session.describe()["tokens"] < 15_000
    assert run_tools(session, "Hi", lambda: "x")["contextTokens"] == pytest.approx(mock.requests[-1].tokens, rel=slack)


@pytest.mark.parametrize("api", APIS)
def test_f04_f09_a_long_tool_loop_keeps_its_request_and_never_overflows(tersely, mock, api):
    mock.reply["m"] = calls_then_answers(40)
    session = tersely.start(config(mock, api)).session()
    sizes = itertools.chain([300] * 38, [2500, 30_000])
    assert run_tools(session, "Rename Foo to Bar.", lambda: f"TOP {prose(next(sizes))} END")["reply"] == "Done."
    assert mock.overflows == 0 and all("Rename Foo to Bar." in request.text for request in mock.to("m"))
    assert all(mark in mock.to("m")[-1].last.text for mark in ("TOP", "trimmed", "END"))
    assert len(session.said()[-2][1]) > 100_000


def test_f09_an_oversized_result_is_only_trimmed_when_that_is_enough(tersely, mock):
    mock.reply["m"] = calls_then_answers(1)
    session = tersely.start(config(mock)).session()
    run_tools(session, "Read it", lambda: prose(20_000))
    assert "trimmed" in mock.to("m")[-1].text and "<summary>" not in mock.to("m")[-1].text


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_f10_signed_thinking_is_replayed_exactly_or_left_out(tersely, mock, api):
    mock.bind_signatures = True
    mock.reply["m"] = calls_then_answers(3, thinking="Let me think.")
    settings = config(mock, api, agent={"thinkingDefault": "low"})
    other = RESPONSES if api == ANTHROPIC else ANTHROPIC
    settings["models"]["providers"]["other"] = mock.provider(other, models=[{"id": "m", "contextWindow": 8000}])
    session = tersely.start(settings).session()
    for turn in range(8):
        run_tools(session, f"Turn {turn}", lambda: prose(400))
    assert any(message.thinking for message in mock.to("m")[1].messages) and len(session.entries("compaction")) > 1
    # A new system prompt changes the prefix under the signatures, and the provider objects once.
    session.turn("Go on", system="Changed.")
    assert len(mock.invalid) <= 1
    mock.invalid.clear()
    session.turn("And on")
    session.turn("Over to you", model="other/m")


@pytest.mark.parametrize("window", [4000, 8000, 32_000])
def test_f12_hello_never_compacts_and_a_smaller_model_compacts_first(tersely, mock, window):
    mock.window, mock.windows["big"] = window, 1_000_000
    settings = config(mock)
    settings["models"]["providers"]["mock"]["models"].append({"id": "big", "contextWindow": 1_000_000})
    session = tersely.start(settings).session()
    session.turn("hi", maxTokens=window)
    session.append(conversation(70))
    session.turn("hi", model="mock/big")
    assert mock.to("s") == []
    assert session.turn("hi")["compactionCount"] == 1 and mock.overflows == 0
    assert f"window {window:,} (from config)" in tersely.run("status").stdout


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("configured", [None, 100_000])
def test_f15_an_unknown_or_overstated_window_is_learnt_from_the_overflow(tersely, mock, api, configured):
    settings = config(mock, api, window=configured, model=None)
    if not configured:
        settings["models"]["providers"]["mock"]["models"] = []
    mock.reply["m"] = lambda request: SUMMARY if "<conversation>" in request.text else "ok"
    session = tersely.start(settings).session()
    session.append(conversation(40))
    assert session.turn("Hi")["reply"] == "ok"
    assert len({request.raw for request in mock.requests}) == len(mock.requests)
    refused = mock.overflows
    assert session.turn("Again")["reply"] == "ok" and mock.overflows == refused > 0


def test_f15_failed_recovery_keeps_the_session_and_says_what_to_do(tersely, mock):
    session = tersely.start(config(mock)).session()
    session_id = session.append(conversation(8))["sessionId"]
    mock.reply["m"] = Refuse(400, "context length exceeded")
    with pytest.raises(ApiError) as failed:
        session.turn("Hi")
    assert failed.value.code == "context_overflow" and "/new" in failed.value.hint and 1 < len(mock.to("m")) <= 4
    mock.reply["m"] = "ok"
    assert session.turn("Hi")["sessionId"] == session_id


def test_f16_old_images_give_way_to_a_byte_limit_without_a_compaction(tersely, mock):
    mock.window, mock.max_bytes = 200_000, 2_000_000
    url = "data:image/png;base64," + base64.b64encode(bytes(150_000)).decode()
    session = tersely.start(config(mock)).session()
    for n in range(25):
        session.turn([{"type": "text", "text": f"Shot {n}"}, {"type": "image_url", "image_url": {"url": url}}])
    last = mock.requests[-1]
    assert last.last.images and "was left out" in last.text and mock.to("s") == []
    session.compact()
    assert len(str(session.entries("compaction"))) < 10_000


def test_f25_every_trigger_uses_the_summary_model_or_its_fallback(tersely, mock):
    settings = config(mock, thinkingLevel="low", agent={"model": {"primary": "mock/m", "fallbacks": ["mock/spare"]}})
    session = tersely.start(settings).session()
    session.append(conversation(8))
    session.compact()
    session.append(conversation(10, start=8))
    session.turn("Past the threshold")
    tersely.wait_for_log("compaction complete", 2)
    assert {request.body["reasoning_effort"] for request in mock.to("s")} == {"low"}
    mock.reply["s"] = Refuse(429, "slow down", {"retry-after": 0})
    session.append(conversation(20, start=18))
    session.turn("Past the window")
    made = [entry["tersely"] for entry in session.entries("compaction")]
    assert {by["provider"] for by in made} == {"summarizeInStages"} and len(made) == 3
    assert mock.to("spare") and all("<conversation>" not in request.text for request in mock.to("m"))
    assert session.describe()["model"] == "mock/m"


@pytest.mark.parametrize("api", APIS)
def test_f30_each_request_extends_the_last_while_the_cache_is_warm(tersely, mock, api):
    mock.window = 64_000
    mock.reply["m"] = calls_then_answers(1)

    def pruning(ttl):
        return config(mock, api, agent={"contextPruning": {"mode": "cache-ttl", "ttl": ttl}})

    session = tersely.start(pruning("1h")).session()
    for turn in range(30):
        if turn in (20, 21):
            tersely.configure(pruning("0s" if turn == 20 else "1h"))
        if turn in (10, 25):
            tersely.restart()
        run_tools(session, f"Turn {turn}", lambda: prose(1000))
    broken = [at for at, pair in enumerate(itertools.pairwise(mock.requests), 1) if not extends(*pair)]
    assert broken and set(broken) <= {40, 41} and mock.requests[40].tokens < mock.requests[39].tokens * 0.8


def flushing(mock, tmp_path, access="rw", **flush):
    agent = {"workspace": str(tmp_path), "userTimezone": "Pacific/Kiritimati", "workspaceAccess": access}
    return config(mock, agent=agent, memoryFlush={"model": "mock/f", **flush})


def wait_for_flush(tersely, session, kind, **fields):
    with tersely.http.stream("GET", "/v1/events") as events:
        for _ in events.iter_lines():
            state = session.describe()["session"].get("memoryFlush", {})
            if state.items() >= {"kind": kind, **fields}.items():
                return state


def test_f17_flushes_append_to_the_local_days_file_and_stay_out_of_the_conversation(tersely, mock, tmp_path):
    today = datetime.datetime.now(zoneinfo.ZoneInfo("Pacific/Kiritimati")).date()
    notes = tmp_path / f"memory/{today}.md"
    notes.parent.mkdir()
    notes.write_text("Old notes.")
    mock.reply["f"] = lambda request: "- Likes tea" if "tea" in request.text else "- Likes jam"
    tersely.start(flushing(mock, tmp_path, prompt="SAVE NOW", systemPrompt="Extra rule."))

    def talk(liking):
        session = tersely.session(liking)
        session.append(conversation(9))
        assert session.turn(f"I like {liking}")["reply"] == "ok"
        wait_for_flush(tersely, session, "succeeded")
        assert "SAVE NOW" not in str(session.history()) and "Likes" not in str(session.history())

    with ThreadPoolExecutor() as pool:
        list(pool.map(talk, ["tea", "jam"]))
    assert all(text in notes.read_text() for text in ("Old notes.\n", "Likes tea", "Likes jam"))
    assert all("Extra rule." in request.system and not request.tools for request in mock.to("f"))


def test_f17_a_failing_flush_harms_no_turn_tries_no_fallback_and_gives_up(tersely, mock, tmp_path):
    mock.reply["f"] = Refuse(401, "expired")
    session = tersely.start(flushing(mock, tmp_path)).session()
    session.append(conversation(9))
    while len(mock.to("f")) < 3:
        assert session.turn("Hi")["reply"] == "ok"
    assert "expired" in wait_for_flush(tersely, session, "failed", failureCount=3)["reason"]
    session.turn("Hi")
    assert len(mock.to("f")) == 3 and mock.to("s") == []


def test_f18_one_flush_comes_before_each_compaction_even_a_sudden_one(tersely, mock, tmp_path):
    mock.reply["f"], mock.windows["s"] = "NO_REPLY", 100_000
    session = tersely.start(flushing(mock, tmp_path)).session()
    for cycle in range(3):
        for turn in itertools.count():
            session.append(conversation(1, start=cycle * 100 + turn))
            if session.turn("Go on")["compactionCount"] > cycle or session.describe()["compacting"]:
                break
        tersely.wait_for_log("compaction complete", cycle + 1)
    session.append(conversation(30))
    session.turn("Straight past the window")
    assert "".join(request.model for request in mock.requests if request.model != "m") == "fs" * 4
    assert not (tmp_path / "memory").exists()


def test_f18_a_skipped_flush_says_why(tersely, mock, tmp_path):
    session = tersely.start(flushing(mock, tmp_path, access="ro")).session()
    session.append([*conversation(9), user("Hi")])
    session.turn("Anything new?", heartbeat=True)
    assert "heartbeat" in wait_for_flush(tersely, session, "skipped")["reason"]
    session.turn("Hi")
    assert "not writable" in session.describe()["session"]["memoryFlush"]["reason"] and mock.to("f") == []


@pytest.mark.parametrize("calls", [15, 40, 150])
def test_f09_many_parallel_calls_with_large_results_still_end_in_an_answer(tersely, mock, calls):
    mock.script("m", Reply(calls=[Call("read", {"path": f"src/file_{n}.rs"}) for n in range(calls)]))
    session = tersely.start(config(mock)).session()
    assert run_tools(session, "Read them all", lambda: prose(600))["reply"] == "ok"
    assert mock.overflows == 0 and f"src/file_{calls - 1}.rs" in str(mock.to("m")[-1].body)
