"""Times what an operator does to one large session, and appends to another while it is deleted. Linux only.

TERSELY=target/release/tersely python tests/bench/big_session.py [MEGABYTES]
"""

import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.chat import conversation, user
from support.daemon import Tersely


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - started)


def measure(tersely, megabytes):
    big, small = tersely.session("big"), tersely.session("small")
    for n in range(megabytes):
        big.append(conversation(100, start=100 * n, words=750))
    tersely.get("/v1/search", q="anything")  # Waits for the index.
    tersely.restart()
    store = tersely.home / "agents/main/sessions.sqlite"
    print(f"one session, never compacted, in a store of {store.stat().st_size / 1e6:.0f} MB")

    for name, method, path in [
        ("list", "GET", "/v1/sessions"),
        ("status", "GET", "/v1/status"),
        ("first page", "GET", f"{big.path}/history"),
        ("branches", "GET", f"{big.path}/branches"),
        ("reset", "POST", f"{big.path}/reset"),
    ]:
        print(f"  {name}: {timed(tersely.request, method, path):.0f} ms")

    def remove():
        tersely.request("DELETE", big.path)
        tersely.post("/v1/cleanup")

    with ThreadPoolExecutor() as pool:
        removal, appends = pool.submit(timed, remove), []
        while not removal.done():
            appends.append(timed(small.append, [user("hello")]))
    archived = sum(path.stat().st_size for path in store.with_name("archive").iterdir())
    print(f"  delete and cleanup: {removal.result() / 1000:.1f} s")
    print(f"  left: {store.stat().st_size / 1e6:.0f} MB of store, {archived / 1e6:.0f} MB of archives")
    print(
        f"  {len(appends):,} appends meanwhile: median {statistics.median(appends):.1f} ms, worst {max(appends):.0f} ms"
    )
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{tersely.process.pid}/status").read_text())[1]
    print(f"  the daemon's peak memory: {int(peak) / 1024:.0f} MiB")


with tempfile.TemporaryDirectory() as folder:
    daemon = Tersely(folder).start()
    try:
        measure(daemon, int(sys.argv[1]) if sys.argv[1:] else 400)
    finally:
        daemon.stop()
