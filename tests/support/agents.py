"""Real coding agents, in pinned releases, against the mock alone.

Each has a dummy key and a home of its own, with telemetry and updates off. Its HTTP proxy is the
mock, which opens no tunnel, so nothing leaves this machine.
"""

import json
import os
import socket
import subprocess
import tempfile
from collections import deque
from contextlib import suppress
from pathlib import Path

from .daemon import BINARY, PANIC
from .mock import ANTHROPIC, RESPONSES, SUMMARY, Call, Reply

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tersely"
PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.4",
    "opencode": "opencode-ai@1.19.5",
    "pi": "@mariozechner/pi-coding-agent@0.73.1",
}
QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "npm_config_offline": "true",
}
CODEX_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
"""
FACT = "The harbour code is pelican-4471."


def installed(agent):
    """The folder of the agent's command. It is installed once, in the user's cache folder."""
    folder = CACHE / f"{agent}-{PACKAGES[agent].rpartition('@')[2]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            draft = Path(scratch) / "draft"
            subprocess.run(
                ["npm", "install", "--prefix", draft, "--no-audit", "--no-fund", PACKAGES[agent]], check=True
            )
            # Another test may have installed it meanwhile.
            with suppress(OSError):
                draft.rename(folder)
    return folder / "node_modules/.bin"


def calling(tool, **arguments):
    return Reply("On it.", calls=[Call(tool, arguments)], thinking="Next.")


def running(script):
    """Codex's default model reaches its tools from a script."""
    return Reply("On it.", calls=[Call("exec", script, free_form=True)])


def searching(agent, query="harbour code"):
    if agent == "codex":
        return running(f"text(await tools.mcp__tersely__search({{query: {query!r}}}))")
    return calling("mcp__tersely__search" if agent == "claude" else "tersely_search", query=query)


def delegating(agent, task):
    """The steps that start a subagent and wait for its report."""
    if agent == "codex":
        spawn = Call(
            "spawn_agent", {"task_name": "job", "message": task, "fork_turns": "none"}, namespace="collaboration"
        )
        return [
            Reply(calls=[spawn]),
            Reply(calls=[Call("wait_agent", {"timeout_ms": 60_000}, namespace="collaboration")]),
        ]
    if agent == "claude":
        return [calling("Agent", description="A job", prompt=task, run_in_background=False)]
    return [calling("task", description="A job", prompt=task, subagent_type="general")]


def last_result(request):
    return [message for message in request.messages if message.role == "tool"][-1].text


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_subagents(request):
    marks = ("x-claude-code-agent-id", "x-openai-subagent", "x-opencode-parent-session-id")
    return any(name in request.headers for name in marks)


def is_agents_own_compaction(request):
    if request.purpose:
        return False
    metadata = json.loads(request.headers.get("x-codex-turn-metadata", "{}"))
    asked = request.last.text
    return (
        metadata.get("request_kind") == "compaction" or "Respond with TEXT ONLY" in asked or "<conversation>" in asked
    )


class Model:
    """For `mock.reply`: gives the next of `steps` to the main conversation, and of `subagent_steps` to a subagent.

    Every summary is the same few lines, so whatever else outlasts a compaction was kept by code.
    """

    def __init__(self):
        self.steps, self.subagent_steps = deque(), deque()
        self.turns, self.subagent_turns, self.own_compactions, self.summaries = [], [], [], []

    def get(self, _name):
        return self.answer

    def answer(self, request):
        if request.purpose:
            self.summaries.append(request)
            return SUMMARY
        if is_agents_own_compaction(request):
            self.own_compactions.append(request)
            return (
                Reply(compaction="sealed")
                if "x-codex-turn-metadata" in request.headers
                else f"<summary>{SUMMARY}</summary>"
            )
        if not request.tools:
            return "A title"
        steps, turns = (self.subagent_steps, self.subagent_turns) if is_subagents(request) else (self.steps, self.turns)
        turns.append(request)
        return steps.popleft() if steps else "Done."


class Desk:
    """A user with one agent: a home, a project named `shop`, and a Tersely whose providers are the mock."""

    def __init__(self, agent, tersely, mock, folder):
        self.agent, self.tersely, self.mock = agent, tersely, mock
        self.home, self.project = folder / "user", folder / "shop"
        self.model = mock.reply = Model()
        (self.project / ".git").mkdir(parents=True)
        self.write(self.project / ".git/HEAD", "ref: refs/heads/main\n")
        self.write(self.home / ".codex/config.toml", CODEX_CONFIG)
        self.write(self.home / ".codex/auth.json", {"OPENAI_API_KEY": "dummy"})
        self.configure()
        self.env = tersely.env = {
            "PATH": f"{installed(agent)}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "TERSELY_HOME": str(tersely.home),
            "NO_PROXY": "127.0.0.1",
            **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], mock.url),
            **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "dummy"),
            **QUIET,
        }

    def configure(self, providers=None, **settings):
        predefined = {
            "anthropic": self.mock.provider(ANTHROPIC),
            "openai": self.mock.provider(RESPONSES),
            "chatgpt": self.mock.provider(RESPONSES, baseUrl=f"{self.mock.url}/backend-api/codex"),
        }
        self.tersely.configure({"models": {"providers": predefined | (providers or {})}, **settings})

    @staticmethod
    def write(file, content):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))

    def run(self, *arguments, steps=(), session=None):
        """Runs the agent by `tersely run`."""
        name = ["--session", session] if session else []
        return self._run([BINARY, "run", *name, "--", self.agent, *arguments], steps)

    def run_alone(self, *arguments, steps=()):
        return self._run([self.agent, *arguments], steps)

    def stopped(self, *arguments):
        """What the agent says when, run alone, it must not call any model."""
        before = len(self.mock.requests)
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 60}
        done = subprocess.run([self.agent, *arguments], env=self.env, cwd=self.project, **options)
        assert len(self.mock.requests) == before
        return done.stdout + done.stderr

    def _run(self, command, steps):
        self.model.steps.extend(steps)
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(command, env=self.env, cwd=self.project, **options)
        assert done.returncode == 0 and not PANIC.search(done.stderr), (done.stdout[-2000:], done.stderr[-2000:])
        assert not self.model.steps, (done.stdout[-2000:], done.stderr[-2000:])
        return done

    def sessions(self):
        return self.tersely.json("sessions")["sessions"]

    def files(self):
        """What the user's settings files hold."""
        names = (".claude/settings.json", ".codex/config.toml")
        return {name: (self.home / name).read_bytes() for name in names if (self.home / name).exists()}
