"""`tersely run`."""

import json
import signal
import subprocess
import sys
import threading

import pexpect
import pytest
from support.chat import config, conversation, user
from support.daemon import BINARY
from support.mock import ANTHROPIC, SUMMARY, Reply
from support.mock_agent import is_compacted

SHOW = [sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))"]
# Sends each line of its input as a request's body, and prints the status.
CLIENT = """
import os, sys, urllib.request
print("ready", flush=True)
for line in sys.stdin:
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    try:
        print(urllib.request.urlopen(url, line.encode()).status, flush=True)
    except OSError:
        print("refused", flush=True)
"""
HELLO = json.dumps({"model": "m", "messages": [user("Hello.")]})


@pytest.fixture(autouse=True)
def settings(tersely, mock):
    """Every provider is the mock, so nothing can reach a real one."""
    for name in [name for name in tersely.env if name.lower().endswith(("_proxy", "_base_url", "_api_base"))]:
        del tersely.env[name]
    settings = config(mock)
    providers = settings["models"]["providers"]
    providers["openai"] = {**providers["mock"], "baseUrl": f"{mock.url}/openai/v1"}
    providers["anthropic"] = mock.provider(ANTHROPIC, baseUrl=f"{mock.url}/anthropic")
    tersely.configure(settings)


def start(tersely, script):
    command = [BINARY, "run", "--", sys.executable, "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen(command, env=tersely.env, text=True, bufsize=1, start_new_session=True, **pipes)
    assert process.stdout.readline() == "ready\n"
    return process


def test_with_no_daemon_it_serves_quietly_for_as_long_as_the_command_runs(tersely, mock):
    body = json.dumps({"model": "m", "messages": [*conversation(20), user("And now?")]})
    done = tersely.run("run", "--session", "job", "--", sys.executable, "-c", CLIENT, input=body)
    assert (done.stdout, done.stderr) == ("ready\n200\n", "")
    assert is_compacted(mock.to("m")[-1]) and mock.to("m")[-1].path == "/openai/v1/chat/completions"
    assert [session["key"] for session in tersely.json("sessions")["sessions"]] == ["agent:main:proxy:openai:job"]


def test_it_uses_the_daemon_that_is_running(tersely):
    url = tersely.start().url
    env = json.loads(tersely.run("run", "--session", "a b", *SHOW).stdout)
    assert env["OPENAI_BASE_URL"] == env["OPENAI_API_BASE"] == f"{url}/proxy/openai@a%20b/v1"
    assert env["ANTHROPIC_BASE_URL"] == f"{url}/proxy/anthropic@a%20b"
    assert env["TERSELY_MCP_URL"].startswith(f"{url}/mcp/") and tersely.token not in env.values()


def test_a_base_url_that_was_set_keeps_its_upstream(tersely, mock):
    url = tersely.start().url
    tersely.env |= {"OPENAI_API_BASE": f"{mock.url}/v1/", "ANTHROPIC_BASE_URL": f"{mock.url}/elsewhere"}
    done = tersely.run("run", *SHOW)
    env = json.loads(done.stdout)
    assert env["OPENAI_BASE_URL"] == env["OPENAI_API_BASE"] == f"{url}/proxy/mock/v1"
    assert env["ANTHROPIC_BASE_URL"] == f"{mock.url}/elsewhere" and "ANTHROPIC_BASE_URL is left as it is" in done.stderr


def test_loopback_is_kept_from_an_http_proxy(tersely, mock):
    tersely.env |= {"http_proxy": mock.url, "NO_PROXY": "example.test"}
    env = json.loads(tersely.run("run", *SHOW).stdout)
    assert env["no_proxy"] == env["NO_PROXY"] == "example.test,127.0.0.1"


def test_the_exit_code_passes_through(tersely):
    assert tersely.run("run", "sh", "-c", "exit 42", check=False).returncode == 42
    assert tersely.run("run", "sh", "-c", "kill -KILL $$", check=False).returncode == 128 + signal.SIGKILL
    missing = tersely.run("run", "no-such-program", check=False)
    assert missing.returncode == 127 and "cannot run no-such-program" in missing.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_command(tersely, how):
    script = (
        f"import os, signal; signal.signal({int(how)}, lambda n, _: os._exit(n)); print('ready', flush=True); input()"
    )
    with start(tersely, script) as process:
        process.send_signal(how)
        assert process.wait(60) == how


def test_ctrl_c_in_a_terminal_is_the_commands_alone(tersely):
    script = "import signal; signal.signal(2, lambda *_: print('interrupted', flush=True))" + CLIENT
    with pexpect.spawn(str(BINARY), ["run", sys.executable, "-c", script], env=tersely.env, timeout=60) as terminal:
        terminal.expect("ready")
        terminal.sendintr()
        terminal.expect("interrupted")
        terminal.sendline(HELLO)
        assert terminal.expect(["200", "interrupted", "refused"]) == 0


def test_a_command_takes_over_when_the_one_that_served_it_ends(tersely):
    with start(tersely, CLIENT) as first, start(tersely, CLIENT) as second:
        first.stdin.close()
        assert first.wait(60) == 0
        # As an SDK would, it tries again while the port changes hands.
        answers = (second.stdin.write(HELLO + "\n") and second.stdout.readline() for _ in range(100_000))
        assert "200\n" in answers


def test_a_summary_that_is_being_written_when_the_command_ends_is_finished(tersely, mock):
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(60) and Reply(SUMMARY)
    body = json.dumps({"model": "m", "messages": [*conversation(11), user("And now?")]})
    arguments = ["run", "sh", "-c", '"$0" -c "$1" < "$2"', sys.executable, CLIENT, tersely.home / "body"]
    (tersely.home / "body").write_text(body)
    with pexpect.spawn(str(BINARY), list(map(str, arguments)), env=tersely.env | {"TERM": "xterm"}) as terminal:
        terminal.expect("Finishing a summary")
        release.set()
        terminal.expect(pexpect.EOF)
    assert not is_compacted(mock.to("m")[0]) and tersely.json("sessions")["sessions"][0]["compactionCount"] == 1


def test_an_agent_that_calls_a_cloud_starts_as_it_would_without_tersely(tersely, tmp_path):
    claude = tmp_path / "claude"
    claude.write_text('#!/bin/sh\necho "$* $ANTHROPIC_BASE_URL$DISABLE_AUTO_COMPACT."')
    claude.chmod(0o755)
    tersely.env = {"HOME": str(tmp_path), "TERSELY_HOME": str(tersely.home), "CLAUDE_CODE_USE_VERTEX": "1"}
    done = tersely.run("run", claude, "-p", "Hello", cwd=tmp_path)
    assert done.stdout == "-p Hello .\n" and "claude runs without Tersely: CLAUDE_CODE_USE_VERTEX" in done.stderr


def test_a_run_leaves_the_default_port_to_other_state_folders(tersely):
    assert ":7433/" not in tersely.run("run", "--", "printenv", "OPENAI_BASE_URL").stdout
