"""Measures Tersely beside OpenClaw and cliffcompaction, where they are installed, and beside its floors.

PEER_INSTALL names an OpenClaw install for ../shared/peers/openclaw (it needs Node.js 24 on PATH, and
takes about eight minutes). CLIFF names the `cliff` command.
"""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time

from measure import Caller, daemon, median_ms, memory_mib, proc, rig, rig_server
from support.chat import prose
from support.daemon import ROOT

QUESTION = prose(60)[:200]


def tersely_sessions():
    """The same steps as the peer's script: questions of 200 characters, and answers of 800."""
    figures = {}
    with rig_server("model", 1000) as model, daemon(model, 200_000) as tersely:
        time.sleep(5)
        figures["idle memory, MiB"] = memory_mib(tersely)
        call = Caller(tersely)

        def turn(key):
            call(f"sessions/{key}/turns", {"message": QUESTION})

        for number in range(31):
            turn(f"new-{number}")
        for _ in range(500):
            turn("long")
        figures["turn at 1,000 entries, ms"] = median_ms(lambda: turn("long"))
        figures["turn at 0 entries, ms"] = median_ms(lambda: turn("short"))

        # At the peer's pace. A search brings the index up to date, so that its bytes count too.
        call("search?q=river")
        written = proc(tersely, "io", "wchar")
        for _ in range(30):
            turn("paced")
            time.sleep(0.2)
        call("search?q=river")
        figures["written for a turn, kB"] = (proc(tersely, "io", "wchar") - written) / 30 / 1000
        figures["memory after 600 turns, MiB"] = memory_mib(tersely)
        figures["session list, ms"] = median_ms(lambda: call("sessions"))
        figures["newest 50 entries, ms"] = median_ms(lambda: call("sessions/long/history?limit=50"))
        figures["sessions --json, ms"] = median_ms(lambda: tersely.run("sessions", "--json"))
        figures["compaction, 1 s a call, ms"] = median_ms(lambda: call("sessions/long/compact", {}), 1)
        assert tersely.session("long").entries("compaction")[0]["tersely"]["provider"] == "summarizeInStages"

        message = {"messages": [{"role": "user", "content": prose(300)[:1000]}]}
        figures["append of 1 kB, ms"] = median_ms(lambda: call("sessions/appends/entries", message), 300)
        figures["floor: synced commit, ms"] = rig("commit", tersely.home / "floor.sqlite")["ms"]

        def start():
            tersely.stop()
            return median_ms(lambda: Caller(tersely.launch())("sessions"), 1)

        figures["start until ready, ms"] = statistics.median(start() for _ in range(9))
    return figures


def openclaw_sessions():
    script = ROOT.parent / "shared/peers/openclaw/run.sh"
    if "PEER_INSTALL" not in os.environ or not script.exists():
        return {}
    printed = subprocess.run(["bash", script, "bench.mjs"], check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]

    def rows(name):
        return [line for line in lines if line["name"] == name]

    def p50(name):
        return rows(name)[0]["ms"]["p50"]

    warm = "30 turns in another empty session, same process"
    return {
        "idle memory, MiB": rows("idle 60 s after ready, no turn")[0]["rssMiB"],
        "turn at 1,000 entries, ms": p50("30 turns in a 1,000-entry session"),
        "turn at 0 entries, ms": p50(warm),
        "written for a turn, kB": sum(rows("30 turns")[0]["writtenBytes"].values()) / 30 / 1000,
        "memory after 600 turns, MiB": rows(warm)[0]["rssMiB"],
        "session list, ms": p50("sessions.list"),
        "newest 50 entries, ms": p50("chat.history, newest 50"),
        "sessions --json, ms": p50("CLI sessions --json"),
        "compaction, 1 s a call, ms": min(row["ms"] for row in rows("sessions.compact, 1 s per model call")),
        "start until ready, ms": statistics.median(row["readyMs"] for row in rows("restart")),
    }


def proxy_figures(base_url, model):
    figures = {}
    for name, kilobytes in (("100 KB", 100), ("1 MB", 1000)):
        added = [
            rig("load", base_url, 1, kilobytes, 30)["ms"] - rig("load", model, 1, kilobytes, 30)["ms"] for _ in range(5)
        ]
        figures[f"added latency at {name}, ms"] = statistics.median(added)
    figures["32 conversations, requests/s"] = rig("load", base_url, 32, 100, 50)["perSecond"]
    return figures


@contextlib.contextmanager
def cliff(model):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    upstreams = ["--openai-upstream", model, "--anthropic-upstream", model]
    command = [os.environ["CLIFF"], "serve", "--port", str(port), "--threshold", "1500000", *upstreams]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, env={**os.environ, "HOME": home}, **quiet) as process,
    ):
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def table(ours, peer_name, peers, floors=None):
    print(f"\n{'':34}{'Tersely':>10}{peer_name:>18}{'ratio':>8}{'bare relay' if floors else '':>12}")
    for name, figure in ours.items():
        peer, floor = peers.get(name), (floors or {}).get(name)
        ratio = peer and (figure / peer if name.endswith("/s") else peer / figure)
        beside = f"{peer:18,.2f}{ratio:7.1f}x" if peer else " " * 26
        print(f"{name:34}{figure:10,.2f}{beside}{'' if floor is None else f'{floor:12,.2f}'}", flush=True)


def main():
    table(tersely_sessions(), "OpenClaw", openclaw_sessions())
    with rig_server("model", 0) as model:
        # The window is large enough that neither proxy compacts: this is the cost of every request.
        with daemon(model, 2_000_000) as tersely:
            ours = proxy_figures(f"{tersely.url}/proxy/mock/v1", model)
        with rig_server("relay", model) as relay:
            floors = proxy_figures(relay, model)
        peers = {}
        if "CLIFF" in os.environ:
            with cliff(model) as rival:
                peers = proxy_figures(rival, model)
    table(ours, "cliffcompaction", peers, floors)


if __name__ == "__main__":
    main()
