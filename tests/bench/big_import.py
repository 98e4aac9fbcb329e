"""Imports one large transcript, and prints the time and the peak memory that it took.

TERSELY=target/release/tersely python tests/bench/big_import.py [MEGABYTES...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.chat import prose
from support.daemon import BINARY

COMPACT_EVERY = 200


def write_transcript(path, megabytes):
    """An agent's tool loop: entries of 2.5 kB on average, with a compaction now and then."""
    texts = [prose(100 + 24 * n, n) for n in range(100)]
    with path.open("w") as file:
        count = 0

        def add(kind, **fields):
            nonlocal count
            link = {"id": f"{count * 2654435761 % 2**32:08x}", "timestamp": "2026-03-01T10:00:00.000Z"}
            parent = f"{(count - 1) * 2654435761 % 2**32:08x}" if count else None
            file.write(json.dumps({"type": kind, **link, "parentId": parent, **fields}) + "\n")
            count += 1
            return link["id"]

        file.write(json.dumps({"type": "session", "version": 3, "id": "big"}) + "\n")
        turn = 0
        while file.tell() < megabytes * 1e6:
            call = {"type": "toolCall", "id": f"c{turn}", "name": "read", "arguments": {"path": f"src/{turn}.rs"}}
            output = [{"type": "text", "text": texts[turn % 100]}]
            first = add("message", message={"role": "user", "content": f"Look at module {turn}."})
            add("message", message={"role": "assistant", "content": [call], "usage": {"input": 9, "output": 9}})
            add("message", message={"role": "toolResult", "toolCallId": call["id"], "content": output})
            add("message", message={"role": "assistant", "content": [{"type": "text", "text": texts[turn % 7]}]})
            turn += 1
            if turn % COMPACT_EVERY == 0:
                add("compaction", summary=texts[50], firstKeptEntryId=first, tokensBefore=150_000)
    return count


def measure(home, *arguments):
    started = time.monotonic()
    env = {**os.environ, "TERSELY_HOME": str(home)}
    process = subprocess.Popen([BINARY, *arguments], env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{time.monotonic() - started:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), {peak:.0f} MiB"


for size in map(int, sys.argv[1:] or ["100", "400"]):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"{size} MB, {write_transcript(folder / 'big.jsonl', size):,} entries")
        print("  import:", measure(folder / "home", "import", folder / "big.jsonl"))
        print("  again: ", measure(folder / "home", "import", folder / "big.jsonl"))
        print("  export:", measure(folder / "home", "export", folder / "out"))
