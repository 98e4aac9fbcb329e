"""Which session a request belongs to, and that nothing crosses from one conversation to another."""

import json
import re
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
