"""Times list, status and a first page of history with few sessions and with many.

TERSELY=target/release/tersely python tests/bench/many_sessions.py [FEW MANY]

Both daemons run at once and are asked in turn, so that other load weighs on both alike.
"""

import http.client
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.chat import conversation
from support.daemon import Tersely

WRITERS = 32
REQUESTS = {
    "list": "/v1/sessions",
    "status": "/v1/status",
    "first page": "/v1/sessions/tg:direct:7/history",
}
COMMANDS = {"`tersely sessions`, no daemon": ("sessions",), "`tersely status`, no daemon": ("status",)}


def connect(tersely):
    """A plainer client than the tests', whose own time would hide the daemon's."""
    connection = http.client.HTTPConnection(tersely.url.removeprefix("http://"))

    def call(method, path, body=None):
        connection.request(method, path, body, {"authorization": f"Bearer {tersely.token}"})
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer

    return call


def filled(home, count):
    tersely = Tersely(home).start({"session": {"maintenance": {"maxEntries": 0}}})
    body = json.dumps({"messages": conversation(1, words=10)}).encode()

    def write(first):
        call = connect(tersely)
        for n in range(first, count, WRITERS):
            call("POST", f"/v1/sessions/tg:direct:{n}/entries", body)

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(WRITERS)))
    tersely.get("/v1/search", q="anything")  # Waits for the index.
    return tersely.restart()


def compare(name, subjects, work, rounds):
    times = [[], []]
    for _ in range(rounds):
        for subject, taken in zip(subjects, times, strict=True):
            started = time.perf_counter()
            work(subject)
            taken.append(1000 * (time.perf_counter() - started))
    few, many = map(statistics.median, times)
    print(f"{name:32} {few:8.2f} ms {many:8.2f} ms {many / few:6.2f}")


counts = [int(count) for count in sys.argv[1:]] or [100, 100_000]
with tempfile.TemporaryDirectory() as folder:
    daemons = [filled(Path(folder, str(count)), count) for count in counts]
    try:
        print(f"{'median':32} {counts[0]:11,} {counts[1]:11,}  ratio")
        clients = [connect(daemon) for daemon in daemons]
        for name, path in REQUESTS.items():
            compare(name, clients, lambda call, path=path: call("GET", path), 500)
    finally:
        for daemon in daemons:
            daemon.stop()
    for name, arguments in COMMANDS.items():
        compare(name, daemons, lambda tersely, arguments=arguments: tersely.run(*arguments), 40)
