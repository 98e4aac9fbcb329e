"""What Tersely assumes of providers: thinking, refusals, output limits, windows, routes and delays."""

import json
import time

import pytest
from support.chat import config, conversation, prose
from support.daemon import ApiError
from support.mock import ANTHROPIC, APIS, CHAT, RESPONSES, SUMMARY, Call, Refuse, Reply, count_tokens
from support.mock_agent import Agent, is_compacted

TOOLS = [{"name": "read", "parameters": {"type": "object"}}]
MUSING = "Perhaps nobody would mind if the cache were wiped"


def talking_to(mock, model, api=CHAT, agent=None, **listed):
    """`model` talks and writes its own summaries. Other keywords are its settings."""
    settings = config(mock, api, model=None, agent={"model": f"mock/{model}", **(agent or {})})
    settings["models"]["providers"]["mock"]["models"] = [{"id": model, **listed}]
    mock.reply[model] = lambda request: SUMMARY if request.purpose else "ok"
    return settings


def with_history(tersely, settings, turns=6):
    session = tersely.start(settings).session()
    session.append(conversation(turns))
    return session


def summaries(mock):
    return [request for request in mock.requests if request.purpose == "summary"]


def stored(session):
    return "".join(entry["summary"] for entry in session.entries("compaction"))


def test_each_call_of_terselys_own_names_its_purpose(tersely, mock, tmp_path):
    settings = config(mock, agent={"workspace": str(tmp_path)}, memoryFlush={"model": "mock/f"})
    with_history(tersely, settings, turns=30).turn("Go on")
    assert {request.model: request.purpose for request in mock.requests} == {"f": "flush", "s": "summary", "m": None}


@pytest.mark.parametrize(
    ("api", "stop"), [(CHAT, "content_filter"), (ANTHROPIC, "refusal"), (RESPONSES, "content_filter")]
)
@pytest.mark.parametrize("stopped", ["", "part 2 of"], ids=["the summary", "one chunk"])
def test_what_the_provider_stopped_is_not_stored(tersely, mock, api, stop, stopped):
    mock.reply["s"] = lambda request: Reply(SUMMARY, stop=stop if stopped in request.text else None)
    session = with_history(tersely, config(mock, api), turns=20 if stopped else 6)
    assert f"ended in `{stop}`" in session.compact()["attempts"][0]["error"]
    assert "The work went on as planned" not in stored(session)


def test_reasoning_in_the_text_reaches_neither_the_summary_nor_the_notes(tersely, mock, tmp_path):
    mock.reply["s"], mock.reply["f"] = f"{MUSING}\n</think>\n{SUMMARY}", f"<thinking>{MUSING}</thinking>- Likes tea"
    mock.windows["f"] = 100_000
    settings = config(mock, agent={"workspace": str(tmp_path)}, memoryFlush={"model": "mock/f"})
    session = with_history(tersely, settings, turns=30)
    session.turn("Go on")
    kept = stored(session) + next((tmp_path / "memory").iterdir()).read_text()
    assert "as planned" in kept and "Likes tea" in kept and MUSING not in kept


@pytest.mark.parametrize(("window", "turns"), [(200_000, 6), (32_000, 80)], ids=["with room", "in full chunks"])
def test_a_summary_that_thinking_cut_off_is_asked_for_with_a_higher_limit(tersely, mock, window, turns):
    def thinks_long(request):
        return Reply(SUMMARY, thinking="hm") if request.max_output > 14_000 else Reply(thinking="hm", stop="length")

    mock.window, mock.reply["s"] = window, thinks_long
    session = with_history(tersely, config(mock, qualityGuard={"maxRetries": 0}), turns)
    assert session.compact()["provider"] == "summarizeInStages"
    assert summaries(mock)[0].max_output <= 14_000 and mock.overflows == 0


@pytest.mark.parametrize(("configured", "expected"), [(None, "high"), ("low", "low")])
def test_a_summary_thinks_at_the_sessions_level_unless_it_has_its_own(tersely, mock, configured, expected):
    session = with_history(tersely, config(mock, agent={"thinkingDefault": "medium"}, thinkingLevel=configured))
    tersely.request("PATCH", session.path, {"thinkingLevel": "high"})
    session.compact()
    assert {request.effort for request in summaries(mock)} == {expected}


def test_a_summary_in_the_proxy_thinks_at_the_clients_level(tersely, mock):
    Agent(tersely.start(config(mock, RESPONSES)), RESPONSES, reasoning={"effort": "low"}).recite(12).fetch()
    assert {request.effort for request in summaries(mock)} == {"low"}


@pytest.mark.parametrize(
    ("api", "model", "level", "sent"),
    [
        (ANTHROPIC, "claude-opus-4-7", "xhigh", "xhigh"),
        (ANTHROPIC, "claude-opus-4-7", "max", "max"),
        (ANTHROPIC, "claude-opus-4-7", "minimal", "low"),
        (ANTHROPIC, "claude-opus-4-7", "none", "disabled"),
        (ANTHROPIC, "claude-opus-4-6", "xhigh", "high"),
        (ANTHROPIC, "claude-fable-5", "none", "low"),
        (RESPONSES, "gpt-5.2", "max", "xhigh"),
        (RESPONSES, "gpt-5.2", "none", "none"),
        (RESPONSES, "gpt-5.2", "off", None),
        (CHAT, "gpt-4o", "high", None),
        (CHAT, "unheard-of", "max", "max"),
    ],
)
def test_a_level_is_sent_as_the_nearest_that_the_model_has(tersely, mock, api, model, level, sent):
    tersely.start(talking_to(mock, model, api, {"thinkingDefault": level})).session().turn("Hi")
    (request,) = mock.requests
    assert (request.effort or request.body.get("thinking", {}).get("type")) == sent


@pytest.mark.parametrize(("supported", "sent"), [(["low", "high"], "high"), ([], None)])
def test_the_levels_of_an_unknown_model_are_learnt_from_its_refusal(tersely, mock, supported, sent):
    mock.efforts["m"] = supported
    session = tersely.start(config(mock, agent={"thinkingDefault": "max"})).session()
    assert [session.turn("Hi")["reply"] for _ in range(2)] == ["ok", "ok"]
    assert [request.effort for request in mock.requests if not request.refusal] == [sent, sent]
    assert mock.requests[0].effort == "max" and not mock.requests[-2].refusal


@pytest.mark.parametrize("model", ["claude-opus-4-7", "claude-haiku-4-5", "claude-sonnet-4-20250514"])
def test_a_turn_leaves_claude_room_to_answer_after_thinking(tersely, mock, model):
    mock.window = 200_000
    settings = talking_to(mock, model, ANTHROPIC, {"thinkingDefault": "high"}, contextWindow=mock.window)
    tersely.start(settings).session().turn("Hi")
    (request,) = mock.requests
    assert request.max_output >= 26_000 and request.body["thinking"].get("budget_tokens", 16_384) == 16_384


@pytest.mark.parametrize(
    ("model", "window", "listed", "agent", "asked"),
    [
        ("claude-opus-4-7", 1_000_000, {"contextWindow": 1_000_000}, {"contextTokens": 200_000}, 128_000),
        ("m", 1_000_000, {"contextWindow": 1_000_000, "contextTokens": 200_000}, {}, 128_000),
        ("m", 1_000_000, {}, {"contextTokens": 200_000}, 128_000),
        ("claude-haiku-4-5", 200_000, {"contextWindow": 200_000}, {}, 64_000),
    ],
    ids=["the agent's cap", "the model's cap", "a cap on an unknown window", "a window that only the input must fit"],
)
def test_a_large_output_limit_brings_no_early_compaction(tersely, mock, model, window, listed, agent, asked):
    mock.window = window
    client = Agent(tersely.start(talking_to(mock, model, ANTHROPIC, agent, **listed)), ANTHROPIC)
    client.fields = {"model": model, "max_tokens": asked}
    text = prose(3000)
    while not any(is_compacted(request) for request in mock.requests[-1:] if not request.purpose):
        client.turn(text)
    before = mock.requests[: mock.requests.index(summaries(mock)[0])]
    assert 165_000 - count_tokens(text) < before[-1].tokens < 190_000 and mock.overflows == 0


def test_an_output_limit_that_the_provider_holds_to_is_left_its_room(tersely, mock):
    mock.window = 40_000
    settings = talking_to(mock, "m", agent={"contextTokens": 32_000}, contextWindow=mock.window)
    Agent(tersely.start(settings), max_tokens=20_000).recite(30).fetch()
    assert is_compacted(mock.requests[-1]) and mock.overflows == 0


@pytest.mark.parametrize(("named", "api"), [({}, RESPONSES), ({"api": CHAT}, CHAT)])
def test_openai_is_called_through_responses_unless_an_api_is_named(tersely, mock, named, api):
    providers = {"openai": {"baseUrl": mock.url, **named}}
    tersely.start({"models": {"providers": providers}, "agents": {"defaults": {"model": "openai/m"}}})
    assert tersely.session().turn("Hi")["reply"] == "ok" and mock.requests[0].api == api


def test_the_window_is_asked_of_anthropic_with_its_version(tersely, mock):
    mock.required_headers = {"anthropic-version": "2023-06-01"}
    mock.pages["/v1/models"] = {"data": [{"id": "m", "max_input_tokens": 7000, "max_tokens": 300}]}
    assert tersely.start(talking_to(mock, "m", ANTHROPIC)).session().turn("Hi")["contextWindow"] == 7000
    assert mock.requests[0].max_output == 300


@pytest.mark.parametrize("usage", ["plain", "zero"])
def test_a_summary_model_with_no_known_window_is_sent_what_has_fitted(tersely, mock, usage):
    mock.window, mock.usage = 200_000, usage
    session = with_history(tersely, talking_to(mock, "m"), turns=200)
    session.turn("Go on")
    assert session.compact()["provider"] == "summarizeInStages"
    assert len(summaries(mock)) <= 3


@pytest.mark.parametrize(("model", "deployment"), [(None, "big"), ("azure/small", "small")])
@pytest.mark.parametrize("api", [CHAT, RESPONSES])
def test_summaries_take_the_route_of_an_azure_client(tersely, mock, api, model, deployment):
    mock.deployments, mock.key = ["big", "small"], "azure-key"
    providers = {"azure": {"baseUrl": mock.url, "apiKey": "${UNSET}"}}
    defaults = {"contextTokens": 7000, "compaction": {"model": model} if model else {}}
    tersely.start({"models": {"providers": providers}, "agents": {"defaults": defaults}})
    client = Agent(tersely, api, provider="azure", key=None, headers={"api-key": mock.key}, model="big").recite(9)
    # A deployment's route needs no model in the body.
    body = {name: value for name, value in client.body().items() if (name, api) != ("model", CHAT)}
    path = "/openai/deployments/big/chat/completions" if api == CHAT else "/openai/responses"
    assert client.post(json.dumps(body), f"{path}?api-version=2024-10-21").status_code == 200
    assert "as planned" in mock.requests[-1].text and {request.model for request in summaries(mock)} == {deployment}


@pytest.mark.parametrize("api", [CHAT, RESPONSES])
def test_a_turn_reaches_azure_by_the_version_in_its_address(tersely, mock, api):
    mock.deployments, mock.key = ["m"], "azure-key"
    providers = {"azure": {"baseUrl": f"{mock.url}?api-version=2024-10-21", "api": api, "apiKey": mock.key}}
    tersely.start({"models": {"providers": providers}, "agents": {"defaults": {"model": "azure/m"}}})
    assert tersely.session().turn("Hi")["reply"] == "ok"


@pytest.mark.parametrize("pays", ["the client", "the daemon"])
def test_summaries_are_made_in_the_clients_workspace(tersely, mock, pays):
    mock.required_headers = {"anthropic-workspace-id": "wrkspc_1"}
    tersely.start(config(mock, ANTHROPIC, model=None if pays == "the client" else "mock/s"))
    mock.reply["m"] = lambda request: SUMMARY if request.purpose else "ok"
    key = "client-key" if pays == "the client" else tersely.token
    Agent(tersely, ANTHROPIC, key=key, headers=mock.required_headers).recite(12).fetch()
    assert "as planned" in mock.requests[-1].text


def test_openrouters_streamed_reasoning_goes_back_whole_with_its_signature(tersely, mock):
    session = tersely.start(talking_to(mock, "maker/m")).session()
    mock.script("maker/m", Reply(calls=[Call("read")], thinking=MUSING))
    (call,) = session.turn("Read", tools=TOOLS)["toolCalls"]
    assert session.turn(toolResults=[{"id": call["id"], "content": "A"}])["reply"] == "ok"
    assert [text for text, _ in mock.requests[-1].messages[1].thinking] == [MUSING]


@pytest.mark.parametrize(("model", "refusals"), [("deepseek-flash", 0), ("an-alias", 1)])
def test_deepseek_gets_reasoning_back_on_every_reply(tersely, mock, model, refusals):
    mock.deepseek.add(model)
    session = with_history(tersely, talking_to(mock, model), turns=1)
    mock.script(model, Reply("No call.", thinking=MUSING))
    assert [session.turn("Hi", tools=TOOLS)["reply"] for _ in range(2)] == ["No call.", "ok"]
    replies = [message for message in mock.requests[-1].body["messages"] if message["role"] == "assistant"]
    assert [reply["reasoning_content"] for reply in replies] == ["", "", MUSING]
    assert sum(bool(request.refusal) for request in mock.requests) == refusals


def test_geminis_delay_is_waited_out(tersely, mock):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s"}]
    message = "You exceeded your current quota, please check your plan and billing details."
    mock.script("m", Refuse(429, message, fields={"details": details}))
    session, start = tersely.start(config(mock)).session(), time.monotonic()
    assert session.turn("Hi")["reply"] == "ok" and time.monotonic() - start >= 1


@pytest.mark.parametrize("api", APIS)
def test_a_provider_that_says_not_to_retry_is_asked_once(tersely, mock, api):
    mock.script("m", Refuse(500, "Broken", {"x-should-retry": "false"}))
    with pytest.raises(ApiError, match="Broken"):
        tersely.start(config(mock, api)).session().turn("Hi")
    assert len(mock.requests) == 1


def test_vllms_overflow_teaches_the_window_and_compacts(tersely, mock):
    session = with_history(tersely, talking_to(mock, "m"), turns=10)
    mock.script("m", Refuse(400, "Input prompt (5900 tokens) is too long and exceeds limit of 5000"))
    done = session.turn("Go on")
    assert (done["reply"], done["contextWindow"], done["compactionCount"]) == ("ok", 5000, 1)
