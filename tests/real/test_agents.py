"""Real coding agents, started by `tersely run`, against the mock alone.

Each has a dummy key and an empty home, with telemetry and updates off. Its HTTP proxy is the
mock, which opens no tunnel, so nothing leaves this machine.
"""

import json
import os
import subprocess

import pytest
from support.chat import prose
from support.mock import ANTHROPIC, RESPONSES, Call, Mock, Reply
from support.mock_agent import is_compacted

pytestmark = pytest.mark.real
ROUNDS, WINDOW = 16, 60_000
FACT = "The harbour code is pelican-4471."


@pytest.fixture
def mock():
    with Mock(window=WINDOW, bind_signatures=True) as mock:
        yield mock
        assert mock.invalid == []


@pytest.fixture
def agent(tersely, mock, agent_programs, tmp_path):
    """Runs a shell command under `tersely run`, in a folder of files to read."""
    work, home = tmp_path / "work", tmp_path / "user"
    work.mkdir()
    home.mkdir()
    for n in range(ROUNDS):
        (work / f"notes{n}.txt").write_text(f"{prose(1000, n)}\n{FACT if n == 0 else ''}\n{prose(1000, -n)}\n")
    tersely.configure(
        {
            "models": {"providers": {"openai": mock.provider(RESPONSES), "anthropic": mock.provider(ANTHROPIC)}},
            "agents": {"defaults": {"contextTokens": WINDOW, "compaction": {"provider": "digest"}}},
        }
    )
    tersely.env = {
        "PATH": f"{agent_programs}:{os.environ['PATH']}",
        "HOME": str(home),
        "TERSELY_HOME": str(tersely.home),
        **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], mock.url),
        **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "dummy"),
        **dict.fromkeys(["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "PI_OFFLINE"], "1"),
        "PI_TELEMETRY": "0",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "4000",
    }

    def run(command):
        return tersely.run("run", "--session", "job", "sh", "-c", command, cwd=work, stdin=subprocess.DEVNULL).stdout

    run.home = home
    return run


def script(mock, model, read, *then):
    """The model reads every file, makes the calls in `then`, and ends. Then it answers once more."""
    calls = [*(read(f"notes{n}.txt") for n in range(ROUNDS)), *then]
    mock.script(
        model, *(Reply("Reading.", calls=[call], thinking="Next.") for call in calls), "All read.", "Still here."
    )


def check(tersely, mock, extra_rounds=0):
    """Every request was managed, and all of them make one line of history."""
    assert len(mock.requests) == ROUNDS + extra_rounds + 2 and mock.overflows == 0
    assert not is_compacted(mock.requests[0]) and is_compacted(mock.requests[-1])
    assert "Read all the notes." in mock.requests[-1].text
    assert "unmanaged" not in (tersely.home / "tersely.log").read_text()
    [listed] = tersely.start().get("/v1/sessions")["sessions"]
    session = tersely.session(listed["key"])
    assert len(session.entries("message", all=True)) == len(session.entries("message"))
    summary = session.entries("compaction", all=True)[-1]["summary"]
    assert "system-reminder" not in summary and "environment_context" not in summary


def test_claude_code(tersely, mock, agent):
    server = {"type": "http", "url": "${TERSELY_MCP_URL}", "headers": {"Authorization": "Bearer ${TERSELY_MCP_TOKEN}"}}
    (agent.home / "recall.json").write_text(json.dumps({"mcpServers": {"tersely": server}}))
    search = Call("mcp__tersely__search", {"query": "harbour code"})
    script(mock, "claude-opus-5-6", lambda path: Call("Bash", {"command": f"cat {path}"}), search)
    claude = "claude --model claude-opus-5-6 --mcp-config ~/recall.json --allowedTools mcp__tersely 'Bash(cat:*)' -p"

    assert "All read." in agent(f"{claude} 'Read all the notes.'")
    assert FACT not in mock.requests[-2].text and FACT in mock.requests[-1].text
    assert "Still here." in agent(f"{claude} --continue 'Are you there?'")
    assert all("# Environment" in request.text for request in mock.requests)
    check(tersely, mock, 1)


def test_codex(tersely, mock, agent):
    # This model reaches MCP tools from a script.
    search = Call("exec", "text(await tools.mcp__tersely__search({query: 'harbour code'}))", free_form=True)
    script(mock, "gpt-6.3-astra", lambda path: Call("exec_command", {"cmd": f"cat {path}"}), search)
    quiet = "-c analytics.enabled=false -c check_for_update_on_startup=false -c features.plugins=false"
    provider = r'''-c model_provider=tersely -c model_providers.tersely.name=Tersely \
        -c model_providers.tersely.env_key=OPENAI_API_KEY -c model_providers.tersely.base_url="$OPENAI_BASE_URL"'''
    recall = (
        '-c mcp_servers.tersely.url="$TERSELY_MCP_URL" -c mcp_servers.tersely.bearer_token_env_var=TERSELY_MCP_TOKEN'
    )
    codex = f"codex {quiet} {provider} {recall} -m gpt-6.3-astra exec --skip-git-repo-check"

    assert "All read." in agent(f"{codex} 'Read all the notes.'")
    assert FACT not in mock.requests[-2].text and FACT in mock.requests[-1].text, mock.requests[-1].last
    assert "Still here." in agent(f"{codex} resume --last 'Are you there?'")
    assert all("<environment_context>" in request.text and request.tools for request in mock.requests)
    check(tersely, mock, 1)


def test_pi(tersely, mock, agent):
    script(mock, "m", lambda path: Call("read", {"path": path}))
    # pi takes a base URL from this file alone.
    provider = {"baseUrl": "URL", "api": "openai-completions", "apiKey": "OPENAI_API_KEY", "models": [{"id": "m"}]}
    (agent.home / ".pi/agent").mkdir(parents=True)
    (agent.home / "models.json").write_text(json.dumps({"providers": {"tersely": provider}}))
    pi = 'sed "s|URL|$OPENAI_BASE_URL|" ~/models.json > ~/.pi/agent/models.json && pi --model tersely/m -p'

    assert "All read." in agent(f"{pi} 'Read all the notes.'")
    assert "Still here." in agent(f"{pi} --continue 'Are you there?'")
    check(tersely, mock)
