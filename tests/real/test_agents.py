"""The real pi and opencode. Claude Code and Codex are among the ordinary tests."""

import pytest
from support.agents import FACT, calling, delegating, free_port, last_result, searching
from support.chat import prose
from support.mock import CHAT, Reply
from support.mock_agent import is_compacted

pytestmark = pytest.mark.real
ROUNDS, WINDOW = 20, 80_000
ASK = {"pi": ("-p",), "opencode": ("run",)}
BUILT_IN = "anthropic/claude-sonnet-4-5"
both = pytest.mark.parametrize("agent", ["pi", "opencode"])


def add_provider(desk, url):
    """Gives the agent a model `ours/m` with a small window."""
    model = {"id": "m", "contextWindow": WINDOW, "maxTokens": 4000}
    pi = {"baseUrl": url, "api": CHAT, "apiKey": "our-key", "models": [model]}
    desk.write(desk.home / ".pi/agent/models.json", {"providers": {"ours": pi}})
    opencode = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": "our-key"},
        "models": {"m": {"limit": {"context": WINDOW, "output": 4000}}},
    }
    desk.write(desk.home / ".config/opencode/opencode.json", {"provider": {"ours": opencode}})


def reading(desk):
    """Steps that read twice the window. The fact is in the middle of the first file."""
    for n in range(ROUNDS):
        lines = [prose(100, n * 100 + line) for line in range(50)]
        desk.write(desk.project / f"notes{n}.txt", "\n".join([*lines[:25], FACT if n == 0 else "", *lines[25:]]))
    key = "path" if desk.agent == "pi" else "filePath"
    return [calling("read", **{key: str(desk.project / f"notes{n}.txt")}) for n in range(ROUNDS)]


@both
def test_tersely_compacts_the_users_own_provider_and_recall_outlasts_the_run(desk_for, agent):
    desk = desk_for(agent)
    desk.configure({"gateway": desk.mock.provider(CHAT, baseUrl=f"{desk.mock.url}/gateway/v1")})
    add_provider(desk, f"{desk.mock.url}/gateway/v1")
    ask = (*ASK[agent], "--model", "ours/m")
    desk.run(*ask, "Read-the-notes.", steps=[*reading(desk), "All read."])
    summaries = len(desk.model.summaries)
    desk.run(*ask, "--continue", "And the code?", steps=[searching(agent), "Found."])

    assert is_compacted(desk.model.turns[-2]) and len(desk.model.summaries) == summaries
    assert FACT not in desk.model.turns[-2].text and FACT in last_result(desk.model.turns[-1])
    assert {(request.path, request.key) for request in desk.mock.requests} == {
        ("/gateway/v1/chat/completions", "our-key")
    }
    assert desk.model.own_compactions == []
    assert [session["label"] for session in desk.sessions()] == [f"{agent} in shop: Read-the-notes."]


@both
def test_an_agent_does_not_compact_at_its_own_limit(desk_for, agent):
    desk = desk_for(agent)
    desk.run(*ASK[agent], "--model", BUILT_IN, "Hello.", steps=[Reply(prose(130_000))])
    assert desk.model.own_compactions == [] and len(desk.sessions()) == 1


@both
def test_an_agent_compacts_for_itself_at_an_address_that_tersely_does_not_know(desk_for, agent):
    desk = desk_for(agent)
    add_provider(desk, f"{desk.mock.url}/elsewhere/v1")
    desk.run(*ASK[agent], "--model", "ours/m", "Read the notes.", steps=[*reading(desk), "All read."])
    desk.run(*ASK[agent], "--model", "ours/m", "--continue", "Go on.")
    assert desk.model.own_compactions and desk.sessions() == []


@both
def test_recall_reaches_what_came_before_the_agents_own_compaction(desk_for, agent):
    desk = desk_for(agent)
    providers = {"gateway": desk.mock.provider(CHAT, baseUrl=f"{desk.mock.url}/gateway/v1")}
    desk.configure(providers, agents={"defaults": {"compaction": {"enabled": False}}})
    add_provider(desk, f"{desk.mock.url}/gateway/v1")
    ask = (*ASK[agent], "--model", "ours/m")
    desk.run(*ask, "Read the notes.", steps=[*reading(desk), "All read."])
    desk.run(*ask, "--continue", "And the code?", steps=[searching(agent), "Found."])
    assert desk.model.own_compactions and len(desk.sessions()) == 1
    assert FACT not in desk.model.turns[-2].text and FACT in last_result(desk.model.turns[-1])


@both
def test_an_agent_that_is_set_up_needs_no_wrapper_and_no_daemon(desk_for, agent):
    desk = desk_for(agent)
    desk.configure(gateway={"port": free_port()})
    desk.tersely.run("setup", agent)
    for run in (desk.run_alone, desk.run):
        run(*ASK[agent], "--model", BUILT_IN, FACT, steps=[searching(agent), "Found."])
        assert FACT in last_result(desk.model.turns[-1])
    assert len(desk.sessions()) == 2


def test_opencodes_subagent_belongs_to_its_session(desk_for):
    desk = desk_for("opencode")
    desk.model.subagent_steps.extend([searching("opencode"), "Found."])
    desk.run("run", "--model", BUILT_IN, FACT, session="job", steps=[*delegating("opencode", "Look it up."), "Done."])
    assert FACT in last_result(desk.model.subagent_turns[-1])
    [session] = desk.sessions()
    assert (session["key"], session["model"]) == ("agent:main:proxy:anthropic:job", "claude-sonnet-4-5")


@both
def test_an_http_proxy_never_sees_the_requests_to_the_daemon(desk_for, agent):
    desk = desk_for(agent)
    desk.configure(gateway={"port": free_port()})
    desk.tersely.run("setup", agent)
    desk.env["NO_PROXY"] = "example.test"
    desk.run_alone(*ASK[agent], "--model", BUILT_IN, "Hello.")
    assert [request.path.partition("?")[0] for request in desk.model.turns] == ["/v1/messages"]
    assert len(desk.sessions()) == 1


@both
def test_run_does_not_use_a_stale_script(desk_for, agent):
    desk = desk_for(agent)
    desk.tersely.run("setup", agent)
    [script] = desk.home.rglob("tersely.js")
    script.write_text(script.read_text().replace('"command":"', '"command":"/moved'))
    desk.run(*ASK[agent], "--model", BUILT_IN, FACT, steps=[searching(agent), "Found."])
    assert FACT in last_result(desk.model.turns[-1])
