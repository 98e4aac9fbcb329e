"""Which session a request belongs to, and that nothing crosses from one conversation to another."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import assistant, config, prose, user
from support.mock import ANTHROPIC, APIS, CHAT, RESPONSES, SUMMARY
from support.mock_agent import Agent, is_compacted

MARK = re.compile(r"private_\d+_mark")


def keys(tersely):
    return sorted(session["key"] for session in tersely.get("/v1/sessions", limit=200)["sessions"])


def marks(request):
    return set(MARK.findall(request.text))


def with_unruly(mock, guests, api=CHAT, provider=None, **acts):
    plugins = {"entries": {"unruly": {"path": str(guests / "unruly.wasm"), "config": acts}}}
    return config(mock, api, top={"plugins": plugins}, provider=provider)


def test_a_session_is_named_by_header_or_by_path(tersely, mock):
    tersely.start(config(mock))
    Agent(tersely, headers={"x-tersely-session": "one"}).recite(0).fetch()
    Agent(tersely, provider="mock@one", key="another").recite(1).fetch()
    Agent(tersely, provider="mock@caf%C3%A9%2F2").recite(0).fetch()
    assert keys(tersely) == ["agent:main:proxy:mock:café/2", "agent:main:proxy:mock:one"]


@pytest.mark.parametrize(
    ("api", "named"),
    [
        (ANTHROPIC, lambda name: {"headers": {"x-claude-code-session-id": name}}),
        (ANTHROPIC, lambda name: {"metadata": {"user_id": json.dumps({"session_id": name})}}),
        (RESPONSES, lambda name: {"headers": {"session-id": name}}),
        (RESPONSES, lambda name: {"prompt_cache_key": name}),
    ],
)
def test_a_clients_own_session_id_outlives_its_token(tersely, mock, api, named):
    tersely.start(config(mock, api))
    for name, key, sessions in [("a", "first", 1), ("a", "refreshed", 1), ("b", "refreshed", 2)]:
        Agent(tersely, api, key=key, **named(name)).recite(0).fetch()
        assert len(keys(tersely)) == sessions


def test_an_agents_request_for_a_title_does_not_move_the_conversation(tersely, mock):
    tersely.start(config(mock))
    Agent(tersely, provider="mock@s").recite(2).fetch()
    Agent(tersely, provider="mock@s", model="s", tools=None).recite(0).fetch()
    tersely.stop()
    session = tersely.start().session("proxy:mock:s")
    assert len(session.said()) == 6 and session.describe()["model"] == "mock/m"


def claude(tersely, model="m", **marks):
    marks = {f"x-claude-code-{name.replace('_', '-')}": value for name, value in marks.items()}
    return Agent(tersely, ANTHROPIC, headers={"x-claude-code-session-id": "one", **marks}, model=model)


def test_subagents_and_side_requests_leave_the_main_conversations_figures(tersely, mock):
    tersely.start(config(mock, ANTHROPIC))
    claude(tersely, "s", request_class="auxiliary").turn("Give this a title.")
    tersely.restart(signal.SIGTERM)
    claude(tersely, "s", request_class="auxiliary").turn("Give this a title.")
    claude(tersely).turn("Use the key sk-ant-api03-abcdefghijklmnopqrstuvwxyz.")
    session = tersely.restart(signal.SIGTERM).session(keys(tersely)[0])
    before = session.describe()

    claude(tersely, "s", agent_id="a1").recite(20).fetch()
    claude(tersely, "s", request_class="auxiliary").recite(2, "suggestion").fetch()
    after = tersely.restart(signal.SIGTERM).session(session.key).describe()
    assert session.entries("compaction", all=True) and keys(tersely) == [session.key]
    assert after["session"].pop("updatedAt") > before["session"].pop("updatedAt") and after == before
    assert after["model"] == "mock/m" and after["session"]["label"].startswith("Claude Code: Use the key ")
    assert "abcdefgh" not in after["session"]["label"] and "unmanaged" not in (tersely.home / "tersely.log").read_text()


def test_codexs_request_for_a_title_adds_no_session(tersely, mock):
    tersely.start(config(mock, RESPONSES))
    for thread, source in [("a", "user"), ("b", "thread_title")]:
        metadata = json.dumps({"request_kind": "turn", "thread_source": source})
        headers = {"session-id": thread, "thread-id": thread, "x-codex-turn-metadata": metadata}
        Agent(tersely, RESPONSES, headers=headers).turn("Hello.")
    assert len(keys(tersely)) == 1 and len(mock.requests) == 2


@pytest.mark.parametrize(
    ("model", "provider", "configured", "threshold"),
    [
        ("claude-opus-5-6", "mock", None, 344_063),
        ("claude-sonnet-4-6", "mock", None, 156_563),
        ("claude-opus-5-6", "mock;threshold=640000", None, 600_000),
        ("claude-opus-5-6", "mock", 700_000, 700_000),
    ],
)
def test_compaction_starts_before_an_agents_own_would(tersely, mock, model, provider, configured, threshold):
    settings = config(mock, ANTHROPIC, threshold=configured)
    settings["models"]["providers"]["mock"]["models"].append({"id": model, "contextWindow": 1_000_000})
    tersely.start(settings)
    Agent(tersely, ANTHROPIC, provider=provider, headers={"x-claude-code-session-id": "a"}, model=model).turn("Hello.")
    assert tersely.restart(signal.SIGTERM).session(keys(tersely)[0]).describe()["threshold"] == threshold


@pytest.mark.parametrize("one_key", [True, False], ids=["one key", "a key each"])
def test_fifty_conversations_with_one_opening_see_only_their_own(tersely, mock, guests, one_key):
    # Each summary holds the marks that it was made from, and the state counts the prompts.
    mock.reply["s"] = lambda request: f"{SUMMARY}\n- {' '.join(sorted(marks(request)))}"
    tersely.start(with_unruly(mock, guests, extension="count", on="before-prompt-build"))

    def converse(n):
        agent = Agent(tersely, APIS[n % 3], key="key" if one_key else f"key-{n}", headers={"x-test": str(n)})
        agent.turn("Hello.")
        agent.turn(f"Remember private_{n}_mark.")
        for turn in range(5):
            agent.turn(prose(1000, turn))

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(converse, range(50)))
    for n in range(50):
        own = [request for request in mock.to("m") if request.headers["x-test"] == str(n)]
        assert [marks(request) for request in own] == [set()] + [{f"private_{n}_mark"}] * 6
        assert is_compacted(own[-1]) and own[-1].text.split()[-1] == "7"
    assert len(keys(tersely)) == (1 if one_key else 50) and mock.overflows == 0
    assert all(len(marks(request)) <= 1 for request in mock.to("s"))


def test_a_pin_serves_only_the_branch_that_it_was_made_on(tersely, mock):
    tersely.start(config(mock))
    first, second = agents = [Agent(tersely, provider="mock@s") for _ in range(2)]
    for agent, mark in [(second, "private_2_mark"), (first, "private_1_mark")]:
        agent.history += [user("Hello."), assistant(f"{prose(80)} {mark} {prose(80)}")]
        agent.turn("Go on.")
    session = tersely.session("proxy:mock:s")
    session.post("pins", entryId=session.entries("message")[1]["id"])
    for agent in agents:
        agent.recite(12).fetch()
    assert ["Pinned" in request.text for request in mock.to("m")[-2:]] == [True, False]
    assert "private_1_mark" not in mock.to("m")[-1].text


def test_a_summary_made_with_newer_state_serves_no_branch_that_lacks_it(tersely, mock, guests):
    # The two differ only in their last message, which the summary does not cover.
    tersely.start(with_unruly(mock, guests, provider="unruly", extension="count", on="before-prompt-build"))
    first, second = (Agent(tersely, provider="mock@s").recite(12) for _ in range(2))
    second.history[-1] = user("Another question.")
    first.fetch()
    second.fetch()
    assert len(tersely.session("proxy:mock:s").entries("compaction", all=True)) == 2
