"""`tersely run` with the real Claude Code and Codex: their own arguments, settings, logins and subagents."""

import base64
import json

import pytest
from support.agents import CODEX_CONFIG, FACT, calling, delegating, installed, last_result, running, searching
from support.chat import prose
from support.mock import ANTHROPIC, RESPONSES, Reply
from support.mock_agent import is_compacted

ASK = {"claude": ("-p", "--permission-mode", "acceptEdits"), "codex": ("exec",)}
GO_ON = {"claude": (*ASK["claude"], "--continue"), "codex": ("exec", "resume", "--last")}
SMALL_WINDOW = {"claude": "claude-sonnet-4-6", "codex": "gpt-6.3-astra"}
both = pytest.mark.parametrize("agent", ["claude", "codex"])


def overlong(agent):
    """A turn with a reply of 300,000 tokens, after which the agent would compact if it were left alone."""
    step = calling("Bash", command="echo hi") if agent == "claude" else running("text('hi')")
    return [step, Reply(prose(190_000), calls=step.calls, thinking="Hm."), step, "Done."]


def paths(desk):
    return {request.path.partition("?")[0] for request in desk.model.turns}


@both
def test_a_subagent_has_recall_and_does_not_disturb_its_session(desk_for, agent):
    desk = desk_for(agent)
    desk.run(*ASK[agent], "Their harbour code is secret.")
    desk.model.subagent_steps.extend([searching(agent), "A private remark."])
    desk.run(*ASK[agent], FACT, steps=[*delegating(agent, "Look it up."), "Done."])

    found = last_result(desk.model.subagent_turns[-1])
    assert FACT in found and "secret" not in found
    session, _ = desk.sessions()
    assert session["label"].endswith(f"in shop: {FACT}")
    assert session["inputTokens"] == sum(request.tokens for request in desk.model.turns[1:])


def test_claude_recalls_what_came_before_its_own_compact(desk_for):
    desk = desk_for("claude")
    desk.run(*ASK["claude"], "Note this.", steps=[FACT])
    desk.run(*GO_ON["claude"], "Thank you.")
    desk.run(*GO_ON["claude"], "/compact")
    desk.run(*GO_ON["claude"], "And the code?", steps=[searching("claude"), "Found."])
    assert FACT not in desk.model.turns[-2].text and FACT in last_result(desk.model.turns[-1])
    assert len(desk.sessions()) == 1


def test_codex_compacts_for_itself_where_tersely_does_not_and_recall_reaches_back(desk_for):
    desk = desk_for("codex")
    desk.configure(agents={"defaults": {"compaction": {"enabled": False}}})
    desk.run("exec", "Note this.", steps=[FACT])
    desk.run(*GO_ON["codex"], "Go on.", steps=overlong("codex"))
    desk.run(*GO_ON["codex"], "And the code?", steps=[searching("codex"), "Found."])
    assert desk.model.own_compactions and not desk.model.summaries
    assert FACT not in desk.model.turns[-2].text and FACT in last_result(desk.model.turns[-1])
    assert len(desk.sessions()) == 1


@both
def test_an_agent_neither_compacts_nor_stops_at_its_own_limit(desk_for, agent):
    desk = desk_for(agent)
    desk.run(*ASK[agent], "--model", SMALL_WINDOW[agent], "Write at length.", steps=overlong(agent))
    assert desk.model.own_compactions == [] and desk.model.turns[-1].tokens < 250_000


@pytest.mark.parametrize(
    "off", [{"compaction": {"enabled": False}}, {"models": {"anthropic/m": {"compaction": {"enabled": False}}}}]
)
def test_claude_keeps_its_compaction_where_tersely_might_not_compact(desk_for, off):
    desk = desk_for("claude")
    show = calling("Bash", command='echo "off=$DISABLE_AUTO_COMPACT."')
    for settings, expected in [({}, "off=1."), (off, "off=.")]:
        desk.configure(agents={"defaults": settings})
        desk.run(*ASK["claude"], "Show it.", "--allowedTools", "Bash", steps=[show, "Done."])
        assert expected in last_result(desk.model.turns[-1])


def test_claude_keeps_the_users_own_servers_permissions_settings_and_base_url(desk_for):
    desk = desk_for("claude")
    desk.configure({"gateway": desk.mock.provider(ANTHROPIC, baseUrl=f"{desk.mock.url}/gateway")})
    desk.write(desk.home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": f"{desk.mock.url}/gateway"}})
    desk.write(desk.project / "own.json", {"env": {"COLOUR": "teal"}})
    desk.write(desk.project / "servers.json", {"mcpServers": {"mine": {"command": "false"}}})
    before, listing = desk.files(), sorted(desk.project.iterdir())

    own = ["--mcp-config", "servers.json", "--settings", "own.json", "--allowedTools", "Bash(printenv:*)"]
    steps = [searching("claude"), calling("Bash", command="printenv COLOUR"), "Done."]
    done = desk.run(FACT, *ASK["claude"], "--output-format", "stream-json", "--verbose", *own, steps=steps)
    start = next(event for event in map(json.loads, done.stdout.splitlines()) if event.get("subtype") == "init")
    assert {server["name"] for server in start["mcp_servers"]} == {"mine", "tersely"}
    assert [FACT in last_result(desk.model.turns[1]), "teal" in last_result(desk.model.turns[2])] == [True, True]
    assert paths(desk) == {"/gateway/v1/messages"} and ":proxy:gateway:" in desk.sessions()[0]["key"]
    assert (desk.files(), sorted(desk.project.iterdir())) == (before, listing)


def test_a_named_session_has_recall_by_the_variables_too(desk_for):
    desk = desk_for("claude")
    server = {"type": "http", "url": "${TERSELY_MCP_URL}", "headers": {"Authorization": "Bearer ${TERSELY_MCP_TOKEN}"}}
    desk.write(desk.project / "recall.json", {"mcpServers": {"tersely": server}})
    own = ["--mcp-config", "recall.json", "--allowedTools", "mcp__tersely"]
    desk.run(FACT, *ASK["claude"], *own, session="billing", steps=[searching("claude"), "Found."])
    assert FACT in last_result(desk.model.turns[-1])
    assert [session["key"] for session in desk.sessions()] == ["agent:main:proxy:anthropic:billing"]


def test_subcommands_and_paths_work(desk_for):
    desk = desk_for("claude")
    desk.env["ANTHROPIC_BASE_URL"] = desk.mock.url
    assert "No MCP servers" in desk.run("mcp", "list").stdout
    desk.agent = installed("codex") / "codex"
    assert "No MCP servers" in desk.run("mcp", "list").stdout
    desk.run("exec", "Hello.")
    assert [session["label"] for session in desk.sessions()] == ["Codex in shop: Hello."]


@both
def test_an_address_that_tersely_does_not_know_is_left_alone(desk_for, agent):
    desk = desk_for(agent)
    # Claude Code sends signed thinking from before its own summary.
    desk.mock.bind_signatures = False
    elsewhere = f"{desk.mock.url}/elsewhere"
    # The settings outrank this address, which Tersely knows.
    desk.env["ANTHROPIC_BASE_URL"] = desk.mock.url
    desk.write(desk.project / ".claude/settings.local.json", {"env": {"ANTHROPIC_BASE_URL": elsewhere}})
    desk.write(desk.home / ".codex/config.toml", f'{CODEX_CONFIG}openai_base_url = "{elsewhere}"\n')
    done = desk.run(*ASK[agent], "--model", SMALL_WINDOW[agent], "Write at length.", steps=overlong(agent))
    assert f"{agent} runs without Tersely" in done.stderr and "models.providers" in done.stderr
    assert all(path.startswith("/elsewhere/") for path in paths(desk))
    assert desk.model.own_compactions and desk.sessions() == []


@pytest.mark.parametrize("how", ["config", "profile", "option"])
def test_codex_keeps_the_users_own_provider(desk_for, how):
    desk = desk_for("codex")
    desk.configure({"gateway": desk.mock.provider(RESPONSES, baseUrl=f"{desk.mock.url}/gateway/v1")})
    provider = f'{{name = "Ours", base_url = "{desk.mock.url}/gateway/v1", env_key = "OUR_KEY"}}'
    keys = ['model_provider = "ours"', f"model_providers.ours = {provider}"]
    desk.env["OUR_KEY"] = "our-key"
    desk.write(desk.home / ".codex/config.toml", CODEX_CONFIG + "\n".join(keys if how == "config" else []))
    desk.write(desk.home / ".codex/work.config.toml", "\n".join(keys))
    options = {"config": [], "profile": ["--profile", "work"], "option": ["-c", keys[0], f"--config={keys[1]}"]}
    before = desk.files()
    desk.run("exec", *options[how], "Hello.")
    assert [(request.path, request.key) for request in desk.model.turns] == [("/gateway/v1/responses", "our-key")]
    assert ":proxy:gateway:" in desk.sessions()[0]["key"] and desk.files() == before


def test_codex_compacts_no_later_than_the_user_had_it(desk_for):
    desk = desk_for("codex")
    steps = [Reply(prose(9000, n), calls=running("text('hi')").calls) for n in range(6)]
    desk.run("exec", "-c", "model_auto_compact_token_limit=60000", "Write at length.", steps=[*steps, "Done."])
    assert is_compacted(desk.model.turns[-1]) and desk.model.own_compactions == []


def test_a_chatgpt_login_goes_to_chatgpt_and_pays_for_no_summary(desk_for):
    desk = desk_for("codex")
    claims = {
        "exp": 4_000_000_000,
        "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"},
    }
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "r", "account_id": "a"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"}
    desk.write(desk.home / ".codex/auth.json", login)
    desk.write(desk.home / ".codex/config.toml", f'{CODEX_CONFIG}chatgpt_base_url = "{desk.mock.url}/backend-api"\n')
    desk.run("exec", "Write at length.", steps=overlong("codex"))
    with_token = [request for request in desk.mock.requests + desk.mock.others if request.key == token]
    assert paths(desk) == {"/backend-api/codex/responses"}
    assert all(request.path.startswith("/backend-api/") for request in with_token)
    assert desk.model.summaries == desk.model.own_compactions == [] and desk.model.turns[-1].tokens < 250_000


def test_a_claude_login_is_only_forwarded(desk_for):
    desk = desk_for("claude")
    del desk.env["ANTHROPIC_API_KEY"]
    desk.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-ant-oat01-dummy"
    desk.run(*ASK["claude"], "--model", SMALL_WINDOW["claude"], "Write at length.", steps=overlong("claude"))
    assert {request.key for request in desk.mock.requests} == {"sk-ant-oat01-dummy"}
    assert desk.model.summaries == desk.model.own_compactions == [] and desk.model.turns[-1].tokens < 250_000
