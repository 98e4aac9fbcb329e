"""What the benchmarks share: the rig, a lean HTTP client, and readings from /proc."""

import contextlib
import http.client
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.daemon import BINARY, Tersely

RIG = BINARY.with_name("bench-rig")


def rig(*arguments):
    return json.loads(subprocess.run([RIG, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout)


@contextlib.contextmanager
def rig_server(*arguments):
    """Gives the server's URL."""
    with subprocess.Popen([RIG, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@contextlib.contextmanager
def daemon(model_url, window):
    """On default settings, but for the model and the session limit. Commits are synced, as always."""
    provider = {"baseUrl": f"{model_url}/v1", "models": [{"id": name, "contextWindow": window} for name in "ms"]}
    config = {
        "models": {"providers": {"mock": provider}},
        "agents": {"defaults": {"model": "mock/m", "compaction": {"model": "mock/s"}}},
    }
    with tempfile.TemporaryDirectory() as home:
        tersely = Tersely(home).start(config)
        try:
            yield tersely
        finally:
            tersely.stop()


class Caller:
    """One kept-alive connection. It adds less time of its own than the tests' client."""

    def __init__(self, tersely):
        self.connection = http.client.HTTPConnection(tersely.url.removeprefix("http://"))
        self.headers = {"authorization": f"Bearer {tersely.token}"}

    def __call__(self, path, body=None):
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, f"/v1/{path}", content, self.headers)
        response = self.connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
        return answer


def median_ms(work, times=30):
    def once():
        started = time.perf_counter()
        work()
        return (time.perf_counter() - started) * 1000

    return statistics.median(once() for _ in range(times))


def proc(tersely, file, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{tersely.process.pid}/{file}").read_text())[1])


def memory_mib(tersely):
    return proc(tersely, "status", "VmRSS") / 1024
