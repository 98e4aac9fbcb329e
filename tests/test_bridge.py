"""`POST /v1/summarize`, and the OpenClaw plugin that calls it."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager

import pytest
import zstandard
from support.chat import config, prose
from support.daemon import ROOT
from support.mock import SUMMARY, Mock, Refuse, Reply
from support.openclaw import events, node_24, npm_package

BRIDGE = ROOT / "sdk/openclaw"
HOST = """
const plugin = (await import(process.argv[1])).default;
const { job, abortOnInput, ...api } = JSON.parse(process.argv[2]);
const abort = new AbortController();
if (abortOnInput) process.stdin.on("end", () => abort.abort(new Error("OpenClaw gave up"))).resume();
plugin.register({
  ...api,
  registerCompactionProvider: (provider) =>
    provider.summarize({ ...job, signal: abort.signal }).then(console.log, (error) => console.log(error.message)),
});
"""


def messages(turns):
    texts = [(f"Check ticket-{n} in src/part_{n}.rs. {prose(40, n)}", prose(150, -n)) for n in range(turns)]
    return [line["message"] for line in events("s", [text for pair in texts for text in pair])[1:]]


def call_bridge(tersely, job=None, **api):
    """Loads the plugin as OpenClaw does. The process prints the summary, or the error's message."""
    options = json.dumps({"job": {"messages": messages(10), **(job or {})}, **api})
    command = ["node", "--input-type=module", "-e", HOST, BRIDGE / "index.js", options]
    return subprocess.Popen(command, env=tersely.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_summary_fits_openclaws_cap_builds_on_the_last_and_stores_nothing(tersely):
    tersely.start()
    first = tersely.post("/v1/summarize", messages=messages(400))
    assert first["provider"] == "digest" and "ticket-399" in first["summary"]
    assert 4000 < len(first["summary"]) < 13_000
    second = tersely.post("/v1/summarize", messages=messages(5), previousSummary=first["summary"])["summary"]
    assert "Check ticket-399" in second.split("## What the user said")[1]
    assert second.count("## What the user said") == 1 and len(second) < 13_000
    assert tersely.get("/v1/sessions")["sessions"] == [] and not (tersely.home / "agents").exists()


def test_the_bridge_finds_the_daemon_and_passes_everything_on(tersely, mock):
    tersely.start(config(mock))
    job = {"previousSummary": "The shed is blue.", "customInstructions": "Dwell on tickets."}
    summary = call_bridge(tersely, job).communicate()[0]
    assert SUMMARY in summary and "src/part_9.rs" in summary
    assert all(any(text in request.text for request in mock.to("s")) for text in job.values())

    remote = {"url": tersely.url + "/", "token": tersely.token, "home": "/nowhere", "provider": "digest"}
    summary = call_bridge(tersely, pluginConfig=remote).communicate()[0]
    assert "ticket-9" in summary and SUMMARY not in summary


def test_the_bridge_throws_the_cause_so_that_openclaw_falls_back(tersely, mock):
    assert "tersely serve" in call_bridge(tersely).communicate()[0]
    tersely.start(config(mock))
    assert "token is missing or wrong" in call_bridge(tersely, pluginConfig={"token": "x"}).communicate()[0]
    mock.reply["s"] = Refuse(400, "no")
    assert "wrote no summary" in call_bridge(tersely).communicate()[0]


def test_f07_the_bridge_gives_up_before_openclaw_and_when_told_to(tersely, mock):
    tersely.start(config(mock))
    mock.reply["s"] = Reply(SUMMARY, hold=(release := threading.Event()))
    bridge = call_bridge(tersely, abortOnInput=True)
    request = mock.wait_for(lambda request: request.model == "s")
    assert bridge.communicate()[0] == "OpenClaw gave up\n" and request.hung_up(10)

    impatient = {"agents": {"defaults": {"compaction": {"timeoutSeconds": 0.5}}}}
    assert "took over 250 ms" in call_bridge(tersely, config=impatient).communicate()[0]
    release.set()


@contextmanager
def openclaw(home, mock, tersely):
    """A real gateway with the bridge loaded. Gives a function that runs a command against it."""
    node = node_24()
    env = {"PATH": f"{node.parent}{os.pathsep}{os.environ['PATH']}"}
    entry = npm_package("openclaw-2026.9.6", "openclaw", "2026.9.6", env={**os.environ, **env}) / "openclaw.mjs"
    env |= {"HOME": str(home), "TMPDIR": str(home), "TERSELY_HOME": str(tersely.home), "NO_COLOR": "1"}
    env |= dict.fromkeys(["DO_NOT_TRACK", "OPENCLAW_NO_AUTO_UPDATE", "OPENCLAW_DISABLE_BONJOUR"], "1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    off = {"enabled": False}
    provider = mock.provider(models=[{"id": "m", "name": "m", "contextWindow": mock.window, "maxTokens": 4096}])
    compaction = {"provider": "tersely", "keepRecentTokens": 300, "memoryFlush": off}
    defaults = {"model": "mock/m", "skipBootstrap": True, "heartbeat": {"every": "0m"}, "compaction": compaction}
    settings = {
        "gateway": {"mode": "local", "bind": "loopback", "port": port, "auth": {"mode": "token", "token": "t" * 32}},
        "models": {"mode": "replace", "catalogRefresh": off, "providers": {"mock": {"apiKey": "none", **provider}}},
        "agents": {"defaults": defaults},
        "plugins": {"load": {"paths": [str(BRIDGE)]}, "entries": {"tersely": {"enabled": True}}},
        # Nothing may leave this machine.
        **dict.fromkeys(["telemetry", "browser", "cron"], off),
        "update": {"checkOnStart": False},
        "discovery": {"mdns": {"mode": "off"}},
        "memory": {"search": off},
    }
    (home / ".openclaw").mkdir(parents=True)
    (home / ".openclaw/openclaw.json").write_text(json.dumps(settings))

    def run(*arguments):
        done = subprocess.run([node, entry, *arguments], env=env, cwd=home, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        [node, entry, "gateway", "run"], env=env, cwd=home, start_new_session=True, **output
    ) as gateway:
        try:
            assert any(print(line, end="") or "[gateway] ready" in line for line in gateway.stdout)
            threading.Thread(target=lambda: print(gateway.stdout.read()), daemon=True).start()
            yield run
        finally:
            os.killpg(gateway.pid, signal.SIGKILL)


@pytest.mark.real
def test_real_openclaw_stores_a_summary_that_came_through_the_bridge(tersely, tmp_path):
    tersely.start()
    with Mock() as model, openclaw(tmp_path / "user", model, tersely) as run:
        model.reply["m"] = prose(900)
        for n in range(3):
            run("agent", "--session-key", "agent:main:main", "--message", f"Look at ticket-{n}, please.")
        calls = len(model.requests)
        run("sessions", "compact", "agent:main:main")
        assert len(model.requests) == calls, "OpenClaw fell back to its own model"

        with closing(sqlite3.connect(tmp_path / "user/.openclaw/agents/main/agent/openclaw-agent.sqlite")) as db:
            rows = db.execute("SELECT event_json, event_zstd FROM transcript_events").fetchall()
        stored = [json.loads(text or zstandard.ZstdDecompressor().decompressobj().decompress(z)) for text, z in rows]
        (summary,) = [event["summary"] for event in stored if event["type"] == "compaction"]
        ours = tersely.post("/v1/summarize", messages=messages(5))["summary"]
        assert summary.splitlines()[0] == ours.splitlines()[0] and "ticket-0" in summary

        # The same state also imports while OpenClaw has it open.
        tersely.run("import", tmp_path / "user/.openclaw", "--no-settings")
        assert summary in tersely.session().context()["messages"][0]["content"]
