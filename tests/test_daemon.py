"""The daemon's life, its guards and its configuration."""

import json
import signal
import socket
import stat
import subprocess

import httpx
import pytest
from support.chat import conversation, user
from support.daemon import BINARY, ApiError, Tersely


def test_f21_what_was_acknowledged_is_whole_after_kill_9(tersely):
    session = tersely.start().session()
    for turn in range(30):
        session.append(conversation(1, start=turn))
    session.compact()
    session.append([user("And then?")])
    history, context = session.history(), session.context()
    tersely.restart(signal.SIGKILL)
    assert len(history) == 122 and (session.history(), session.context()) == (history, context)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_clean_shutdown_ends_streams_and_leaves_one_private_file(tersely, how):
    tersely.start().session().append([user("my secret plan")])
    with httpx.stream("GET", f"{tersely.url}/v1/events", headers=tersely.http.headers, trust_env=False):
        assert tersely.stop(how) == 0
    assert [path.name for path in (tersely.home / "agents/main").iterdir()] == ["sessions.sqlite"]
    for name in ("token", "tersely.log", "agents", "agents/main/sessions.sqlite"):
        assert stat.S_IMODE((tersely.home / name).stat().st_mode) & 0o077 == 0, name
    log = tersely.run("logs").stdout
    assert "stopped" in log and "secret" not in log and tersely.token not in log


def test_the_command_line_gives_the_same_answers_with_and_without_a_daemon(tersely):
    tersely.start().session("alice").append([user("Hello")])
    listed = tersely.json("sessions")
    assert [row["key"] for row in listed["sessions"]] == ["agent:main:alice"]
    assert tersely.url in tersely.run("status").stdout
    tersely.stop(signal.SIGKILL)
    assert tersely.json("sessions") == listed and "not running" in tersely.run("status").stdout
    assert tersely.json("status")["agents"][0]["sessions"] == 1


def test_f21_a_second_daemon_and_a_busy_port_are_refused(tersely, tmp_path):
    tersely.start()
    assert f"already running on {tersely.home} at {tersely.url}" in tersely.fails("serve", "--port", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in Tersely(tmp_path / "other").fails("serve", "--port", taken.getsockname()[1])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": ""}, 401),
        ({"authorization": "Bearer wrong"}, 401),
        ({"host": "evil.example"}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "agents.example"}, 200),
    ],
)
def test_the_api_wants_the_token_and_its_own_host_and_origin(tersely, headers, status):
    tersely.start({"gateway": {"allowedHosts": ["agents.example"]}})
    assert tersely.http.get("/v1/sessions", headers=headers).status_code == status


def test_a_bad_request_names_its_cause_and_stores_nothing(tersely):
    session = tersely.start().session()
    for body, cause in [
        ("{", "EOF"),
        ('{"mesages": []}', "mesages"),
        ('{"format": "gemini", "messages": []}', "gemini"),
        (json.dumps({"messages": [user("fine"), {"role": "wizard", "content": "x"}]}), "wizard"),
        ('{"messages": ' + "[" * 10_000 + "]" * 10_000 + "}", "recursion"),
    ]:
        answer = tersely.http.post(f"{session.path}/entries", content=body)
        assert answer.status_code == 400 and cause in answer.json()["error"]["message"]
    with pytest.raises(ApiError, match=r"404.*no session"):
        session.context()
    assert tersely.get("/v1/sessions")["sessions"] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "{\n agents: { defaults: {\n  compaction: { keepRecentToken: 5 } } } }",
            ["line 3", "agents.defaults.compaction.keepRecentToken", "did you mean `keepRecentTokens`?"],
        ),
        ("{\n\n Agents: {} }", ["line 3", "did you mean `agents`?"]),
        ("{ agents: { defaults: { compaction: {\n mode: 'safegaurd' } } } }", ["line 2", "did you mean `safeguard`?"]),
        ("{ agents: { defaults: { compaction: {\n threshold: 0.8 } } } }", ["line 2", "threshold", '"80%"']),
        ("{ gateway: {\n port: 'high' } }", ["line 2", "gateway.port"]),
        ("{ gateway: {}\n agents: {} }", ["line 2", "comma"]),
        ("{ agents: { defaults: {\n model: 'opnai/gpt' } } }", ["line 2", "agents.defaults.model", "opnai"]),
        ("{ agents: { defaults: { compaction: {\n provider: 'digets' } } } }", ["line 2", "digets", "digest"]),
    ],
)
def test_a_wrong_configuration_gives_the_line_the_key_and_a_suggestion(tersely, text, expected):
    tersely.configure(text)
    message = tersely.fails("serve", "--port", 0)
    assert all(part in message for part in expected), message


def test_a_configuration_may_have_a_bom_crlf_and_comments_and_a_bad_edit_changes_nothing(tersely):
    tersely.start("\ufeff// mine\r\n{ agents: { defaults: { contextTokens: 5000, }, }, }\r\n")
    with pytest.raises(ApiError, match="unknown key"):
        tersely.configure("{ agent: {} }")
    tersely.wait_for_log("the earlier configuration stays")
    assert tersely.get("/v1/status")["window"] == 5000


def test_logs_follow_prints_a_start_and_a_complete_line_for_a_compaction(tersely):
    session = tersely.start().session()
    session.append(conversation(5))
    with subprocess.Popen([BINARY, "logs", "--follow"], env=tersely.env, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert "listening on" in follower.stdout.readline()
            session.compact()
            start, complete = follower.stdout.readline(), follower.stdout.readline()
        finally:
            follower.kill()
    assert "compaction start" in start and "compaction complete" in complete and "digest" in complete
