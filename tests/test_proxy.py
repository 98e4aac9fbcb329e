"""The proxy manages a context: compaction, branches, restarts and recovery."""

import json
import threading
from functools import partial
from itertools import pairwise

import pytest
from support.chat import assistant, call, config, conversation, prose, result, user
from support.mock import ANTHROPIC, APIS, CHAT, RESPONSES, SUMMARY, Refuse, Reply
from support.mock_agent import Agent, is_compacted, reads_then_answers

every_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture(autouse=True)
def model(mock):
    mock.reply["m"] = reads_then_answers


def only_session(tersely):
    [session] = tersely.get("/v1/sessions")["sessions"]
    return tersely.session(session["key"])


def counters(tersely):
    return tersely.get("/v1/status")["counters"]


@every_api
def test_f30_between_compactions_each_request_extends_the_last_across_a_restart(tersely, mock, api):
    mock.alternate = True
    agent = Agent(tersely.start(config(mock, api)), api)
    agent.work(15)
    tersely.restart()
    agent.work(15, start=15)

    compactions = only_session(tersely).entries("compaction", all=True)
    breaks = sum(b.prefixes[: len(a.prefixes)] != a.prefixes for a, b in pairwise(mock.to("m")))
    assert 3 <= breaks <= len(compactions) <= 8
    assert mock.overflows == 0 and counters(tersely)["proxyUnmanaged"] == 0
    assert all(f"Please check module {n}." in mock.to("m")[-1].text for n in range(30))


@every_api
def test_each_message_is_stored_once(tersely, mock, api):
    agent = Agent(tersely.start(config(mock, api)), api)
    agent.work(2, words=5)
    # A clean stop, so that the last reply is there too.
    tersely.stop()
    tersely.start()
    roles = [entry["message"]["role"] for entry in only_session(tersely).entries("message", all=True)]
    assert roles == ["user", "assistant", "toolResult", "assistant"] * 2


@every_api
def test_kept_messages_keep_their_json_and_cache_markers(tersely, mock, api):
    agent = Agent(tersely.start(config(mock, api)), api, vendor_option={"b": 1.0, "a": None}).recite(12)
    part = {"type": "input_text" if api == RESPONSES else "text", "text": "Café?", "cache_control": {"ttl": "1h"}}
    agent.history += [assistant("Go on."), user([part])]
    assert agent.post(json.dumps(agent.body(), indent=3)).status_code == 200

    [sent] = mock.to("m")
    assert is_compacted(sent) and sent.body["vendor_option"] == {"b": 1.0, "a": None}
    assert json.dumps(user([part]), indent=3).replace("\n", "\n      ").encode() in sent.raw


@every_api
def test_an_edit_or_a_regeneration_is_a_branch_with_only_its_own_summary(tersely, mock, api):
    mock.reply["m"] = "ok"
    agent = Agent(tersely.start(config(mock, api)), api).recite(12)
    agent.ask()
    first, summaries = mock.to("m")[-1], len(mock.to("s"))

    agent.history.pop()
    agent.ask()
    assert mock.to("m")[-1].raw == first.raw
    agent.history[-2:] = [user("No, wait.")]
    agent.ask()
    assert is_compacted(mock.to("m")[-1]) and len(mock.to("s")) == summaries

    agent.history[2:] = [user("Something else.")]
    agent.ask()
    assert not is_compacted(mock.to("m")[-1]) and "module 1" not in mock.to("m")[-1].text
    session = only_session(tersely)
    assert ("user", "Something else.") in session.said() and ("user", "No, wait.") not in session.said()
    assert "No, wait." in json.dumps(session.history(all=True))


def test_a_history_of_several_megabytes_is_stored_whole(tersely, mock):
    agent = Agent(tersely.start(config(mock, provider="digest"))).recite(900)
    agent.fetch()
    assert is_compacted(mock.to("m")[-1])
    assert [text for _, text in only_session(tersely).said()][:1801] == [sent["content"] for sent in agent.history]


def test_a_new_system_prompt_or_a_moved_cache_marker_still_matches(tersely, mock):
    agent = Agent(tersely.start(config(mock, ANTHROPIC)), ANTHROPIC).recite(12)
    agent.fetch()
    summaries = len(mock.to("s"))
    agent.fields["system"] = "It is now Tuesday."
    agent.history[0] = user(
        [{"type": "text", "text": "Please check module 0.", "cache_control": {"type": "ephemeral"}}]
    )
    agent.fetch()
    assert mock.to("m")[-1].system == "It is now Tuesday." and is_compacted(mock.to("m")[-1])
    assert len(mock.to("s")) == summaries


@every_api
@pytest.mark.parametrize(("text", "matches"), [("[Old tool result content cleared]", True), ("removed 3 files", False)])
def test_a_result_that_the_client_cleared_matches_its_original(tersely, mock, api, text, matches):
    agent = Agent(tersely.start(config(mock, api)), api)
    agent.work(2, words=20)
    at = agent.history.index(agent.result("call_1", prose(20, 0)))
    agent.history[at] = agent.result("call_1", text)
    agent.turn("And now?")

    assert mock.to("m")[-1].messages[2].text == text
    assert only_session(tersely).said()[2] == ("toolResult", prose(20, 0) if matches else text)


@every_api
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("window", [None, 100_000], ids=["unknown", "too large"])
def test_f15_an_overflow_is_recovered_from_unseen(tersely, mock, api, stream, window):
    mock.late_overflow, mock.windows["s"] = True, 100_000
    settings = config(mock, api, window=100_000)
    if not window:
        del settings["models"]["providers"]["mock"]["models"][0]
    response = Agent(tersely.start(settings), api, stream=stream).recite(12).post()

    assert response.status_code == 200 and "call_1" in response.text
    assert "context window" not in response.text
    *refused, taken = mock.to("m")
    assert refused and is_compacted(taken) and not taken.refusal
    assert len({request.raw for request in mock.to("m")}) == len(refused) + 1


def test_f15_a_quota_error_comes_back_as_it_is_and_compacts_nothing(tersely, mock):
    mock.script("m", Refuse(429, "Request too large: tokens per min (TPM): Limit 3000", {"retry-after": 7}))
    response = Agent(tersely.start(config(mock))).recite(5).post()
    assert (response.status_code, response.headers["retry-after"]) == (429, "7") and "TPM" in response.text
    assert len(mock.requests) == 1


def test_what_cannot_fit_gets_the_providers_own_error(tersely, mock):
    response = Agent(tersely.start(config(mock, ANTHROPIC)), ANTHROPIC, system=prose(6000)).recite(0).post()
    assert response.status_code == 400 and "prompt is too long" in response.json()["error"]["message"]


@every_api
def test_f09_a_result_larger_than_the_window_is_trimmed_in_the_request_only(tersely, mock, api):
    agent = Agent(tersely.start(config(mock, api)), api)
    agent.work(1, words=20_000)
    assert mock.overflows == 0 and len(mock.to("m")[-1].last.text) < 28_000
    assert only_session(tersely).said()[2] == ("toolResult", prose(20_000, 0))


def test_f16_old_images_go_when_the_body_is_too_large(tersely, mock):
    mock.max_bytes, mock.window = 1 << 20, 100_000
    agent = Agent(tersely.start(config(mock)))
    mock.reply["m"] = "ok"
    for n in range(6):
        agent.turn([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + f"AAA{n}" * 75_000}}])
    assert mock.to("m")[-1].last.images == 1 and mock.to("s") == []


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_f10_thinking_from_before_a_compaction_is_left_out(tersely, mock, api):
    mock.bind_signatures, mock.reply["m"] = True, partial(reads_then_answers, thinking="Let me see.")
    budget = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 1100} if api == ANTHROPIC else {}
    agent = Agent(tersely.start(config(mock, api)), api, **budget)
    agent.work(20)
    compacted = list(filter(is_compacted, mock.to("m")))
    assert mock.invalid == [] and any(message.thinking for request in compacted for message in request.messages)


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_f10_a_refused_signature_is_stripped_once_and_remembered(tersely, mock, api):
    mock.bind_signatures, mock.reply["m"] = True, Reply("ok", thinking="Let me see.")
    agent = Agent(tersely.start(config(mock, api)), api)
    agent.turn("One.")
    agent.fields["system" if api == ANTHROPIC else "instructions"] = "Another prefix."
    agent.turn("Two.")
    agent.turn("Three.")
    assert [bool(request.refusal) for request in mock.to("m")] == [False, True, False, False]
    mock.invalid.clear()


def test_a_system_message_in_the_conversation_stays_where_anthropic_takes_it(tersely, mock):
    agent = Agent(tersely.start(config(mock, ANTHROPIC)), ANTHROPIC)
    rule = {"role": "system", "content": "Work in /srv/app.", "output_config": {"effort": "low"}}
    agent.history += [user("Hello."), rule, assistant("Hello.")]
    agent.work(12)
    assert is_compacted(mock.to("m")[-1]) and all(rule in request.body["messages"] for request in mock.to("m"))


def test_f07_a_slow_summary_holds_up_no_request_that_fits(tersely, mock):
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(60) and SUMMARY
    agent = Agent(tersely.start(config(mock, threshold="50%"))).recite(6)
    agent.fetch()
    mock.wait_for(lambda request: request.model == "s")
    agent.fetch()
    release.set()
    tersely.wait_for_log("compaction complete")
    agent.fetch()
    assert [is_compacted(request) for request in mock.to("m")] == [False, False, True]
    assert counters(tersely)["compactionWaits"] == 0


def test_a_store_that_cannot_be_opened_still_forwards(tersely, mock):
    store = tersely.home / "agents/main/sessions.sqlite"
    store.parent.mkdir(parents=True)
    store.write_bytes(b"not a database" * 1000)
    agent = Agent(tersely.start(config(mock))).recite(2)
    agent.fetch()
    assert mock.requests[0].body == agent.body() and counters(tersely)["proxyUnmanaged"] == 1


def test_w4_a_plugin_that_fails_in_every_role_fails_no_request(tersely, mock, guests):
    acts = {"provider": "trap", "hook": "trap", "extension": "trap"}
    plugins = {"entries": {"unruly": {"path": str(guests / "unruly.wasm"), "config": acts}}}
    Agent(tersely.start(config(mock, top={"plugins": plugins}, provider="unruly")), CHAT).work(12)
    assert is_compacted(mock.to("m")[-1]) and mock.overflows == 0


def test_a_hook_that_cancels_is_named_when_the_request_cannot_fit(tersely, mock, guests):
    plugins = {"entries": {"unruly": {"path": str(guests / "unruly.wasm"), "config": {"hook": {"cancel": "no"}}}}}
    response = Agent(tersely.start(config(mock, top={"plugins": plugins}))).recite(12).post()
    assert response.status_code == 400 and "unruly" in response.json()["error"]["message"]


def test_a_cleared_result_does_not_match_that_of_another_conversation_with_the_same_call(tersely, mock):
    tersely.start(config(mock))
    opening = [user("Look"), call("call_0", path="a")]
    first, second = Agent(tersely), Agent(tersely)
    first.history = [*opening, result("call_0", "Error: /srv/private/key_file is locked")]
    first.post()
    second.history = [*opening, result("call_0", "[output omitted]"), *conversation(20, start=1)[3:], user("Well?")]
    second.post()
    assert is_compacted(mock.to("m")[-1]) and "key_file" not in mock.to("m")[-1].text


def test_a_request_whose_output_limit_fills_the_window_gets_the_refusal_and_compacts_nothing(tersely, mock):
    agent = Agent(tersely.start(config(mock)), max_tokens=8000)
    agent.history = [*conversation(3), user("Well?")]
    assert agent.post().status_code == 400 and len(mock.requests) == 1
