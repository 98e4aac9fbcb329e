"""The real Claude Code and Codex after `tersely setup`: a key goes only where it is meant to, and someone compacts."""

import json
import select
import socket
import sys

import pytest
from support.agents import CODEX_CONFIG, FACT, calling, free_port, last_result, running, searching
from support.chat import prose
from support.mock import ANTHROPIC, Reply

ASK = {"claude": "-p", "codex": "exec"}
both = pytest.mark.parametrize("agent", ["claude", "codex"])
linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a process was started with")


@pytest.fixture
def set_up(desk_for):
    def set_up(agent, settings=None, **env):
        desk = desk_for(agent)
        desk.port = free_port()
        desk.configure(gateway={"port": desk.port})
        desk.write(desk.home / ".claude/settings.json", settings or {})
        desk.env |= env
        desk.tersely.run("setup", agent)
        return desk

    return set_up


def variables(desk, run, *names):
    """What Claude Code's commands see."""
    show = calling("Bash", command=f'echo "<{"|".join(f"${name}" for name in names)}>"')
    run("-p", "Show it.", "--permission-mode", "acceptEdits", "--allowedTools", "Bash", steps=[show, "Done."])
    return last_result(desk.model.turns[-1]).partition("<")[2].partition(">")[0].split("|")


def paths(desk):
    return [request.path.partition("?")[0] for request in desk.model.turns]


@both
@pytest.mark.parametrize("name", ["NO_PROXY", "no_proxy"])
def test_an_http_proxy_never_sees_the_requests_to_the_daemon(set_up, agent, name):
    desk = set_up(agent, **{"NO_PROXY": "", name: "example.test"})
    desk.run_alone(ASK[agent], "Hello.")
    assert [path.startswith("/v1/") for path in paths(desk)] == [True] and len(desk.sessions()) == 1
    assert not any(str(desk.port) in request.path for request in desk.mock.others)


def test_run_keeps_the_daemon_from_an_http_proxy_in_the_settings(desk_for):
    desk = desk_for("claude")
    proxies = {name: desk.env.pop(name) for name in ("HTTP_PROXY", "HTTPS_PROXY")}
    del desk.env["NO_PROXY"]
    desk.write(desk.home / ".claude/settings.json", {"env": proxies | {"no_proxy": "example.test"}})
    assert variables(desk, desk.run, "no_proxy", "NO_PROXY") == ["example.test,127.0.0.1"] * 2
    assert set(paths(desk)) == {"/v1/messages"}


def test_run_stays_out_if_codexs_own_file_would_send_the_daemons_requests_to_a_proxy(desk_for):
    desk = desk_for("codex")
    desk.write(desk.home / ".codex/.env", "NO_PROXY=example.test\n")
    assert "add 127.0.0.1 to that list" in desk.run("--version").stderr


@linux
def test_claude_says_when_the_set_up_hides_the_shells_new_no_proxy(set_up):
    desk = set_up("claude")
    desk.env["NO_PROXY"] = "example.test"
    done = desk.run_alone("-p", "Hello.", "--output-format", "stream-json", "--verbose")
    assert "NO_PROXY, which has changed" in done.stdout
    assert variables(desk, desk.run, "NO_PROXY") == ["example.test,127.0.0.1"]


@both
def test_another_program_on_the_port_gets_nothing_and_run_goes_around_it(set_up, agent):
    desk = set_up(agent)
    with socket.create_server(("127.0.0.1", desk.port)) as other:
        said = desk.stopped(ASK[agent], "Hello.")
        assert f"another program holds 127.0.0.1:{desk.port}" in said and "gateway.port" in said
        desk.run(ASK[agent], FACT, steps=[searching(agent), "Found."])
        assert FACT in last_result(desk.model.turns[-1])
        while select.select([other], [], [], 0)[0]:
            with other.accept()[0] as connection:
                assert connection.recv(1000) == b""


@both
def test_an_agent_stops_with_the_cause_if_the_daemon_cannot_be_at_its_address(set_up, agent):
    desk = set_up(agent)
    desk.tersely.start()
    assert f"daemon is at {desk.tersely.url.removeprefix('http://')}" in desk.stopped(ASK[agent], "Hello.")
    desk.tersely.stop()
    desk.configure(agnets={})
    assert "agnets" in desk.stopped(ASK[agent], "Hello.")


def test_run_works_from_another_state_folder_than_the_set_ups(set_up, tmp_path):
    desk = set_up("claude")
    desk.write(tmp_path / "other/config.json5", (desk.tersely.home / "config.json5").read_text())
    desk.env["TERSELY_HOME"] = str(tmp_path / "other")
    desk.run("-p", FACT, steps=[searching("claude"), "Found."])
    assert FACT in last_result(desk.model.turns[-1]) and len(desk.sessions()) == 1


def test_the_users_own_hook_still_runs(set_up, tmp_path):
    hook = {"hooks": [{"type": "command", "command": f"touch {tmp_path}/ran"}]}
    set_up("claude", {"hooks": {"UserPromptSubmit": [hook]}}).run_alone("-p", "Hello.")
    assert (tmp_path / "ran").exists()


@linux
def test_the_shells_base_url_keeps_its_upstream(set_up):
    desk = set_up("claude")
    gateway = desk.mock.provider(ANTHROPIC, baseUrl=f"{desk.mock.url}/gateway")
    desk.configure({"gateway": gateway}, gateway={"port": desk.port})
    for upstream in ("/gateway", "/unknown"):
        desk.env["ANTHROPIC_BASE_URL"] = desk.mock.url + upstream
        assert "outranks your shell's ANTHROPIC_BASE_URL" in desk.stopped("-p", "Hello.")
        desk.run("-p", "Hello.")
    desk.env["ANTHROPIC_BASE_URL"] = desk.mock.url
    desk.run_alone("-p", "Hello.")
    assert paths(desk) == ["/gateway/v1/messages", "/unknown/v1/messages", "/v1/messages"]


@pytest.mark.parametrize("why", ["disabled", "unknown address"])
def test_run_gives_claude_its_compaction_back_where_tersely_does_not_compact(set_up, why):
    desk = set_up("claude", {"env": {"CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE": "190000"}})
    if why == "disabled":
        desk.configure(gateway={"port": desk.port}, agents={"defaults": {"compaction": {"enabled": False}}})
    else:
        desk.env["ANTHROPIC_BASE_URL"] = f"{desk.mock.url}/unknown"
    assert variables(desk, desk.run, "DISABLE_AUTO_COMPACT", "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE") == ["", "190000"]


def test_run_gives_claude_its_compaction_back_on_a_cloud(set_up, tmp_path):
    desk = set_up("claude")
    desk.env["CLAUDE_CODE_USE_BEDROCK"] = "1"
    # A stand-in shows the arguments, as the real one would call the cloud.
    desk.agent = tmp_path / "claude"
    desk.write(desk.agent, '#!/bin/sh\necho "$2"\n')
    desk.agent.chmod(0o755)
    given = json.loads(desk.run().stdout)["env"]
    assert given["DISABLE_AUTO_COMPACT"] == given["CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE"] == ""


@pytest.mark.parametrize("why", ["disabled", "unknown address"])
def test_run_gives_codex_its_compaction_back_where_tersely_does_not_compact(set_up, why):
    desk = set_up("codex")
    desk.configure(gateway={"port": desk.port}, agents={"defaults": {"compaction": {"enabled": why != "disabled"}}})
    desk.write(desk.home / ".codex/other.config.toml", f'{CODEX_CONFIG}openai_base_url = "{desk.mock.url}/unknown"\n')
    step = running("text('hi')")
    steps = [step, Reply(prose(190_000), calls=step.calls), step, "Done."]
    desk.run("exec", *([] if why == "disabled" else ["--profile", "other"]), "Write at length.", steps=steps)
    assert desk.model.own_compactions and not desk.model.summaries
