"""Opens a session of 100,000 entries in the console, and prints how soon it shows and how evenly it scrolls.

TERSELY=target/release/tersely python tests/bench/long_session_view.py
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from playwright.sync_api import sync_playwright
from support.browser import WIDE, Console, launch
from support.chat import prose
from support.daemon import Tersely

TURNS, RUNS = 25_000, 5

# Notes when the first frame with each part has been drawn, from the start of the page's load.
WATCH = """
window.shown = {};
const watch = () => {
    for (const [part, selector] of [["transcript", "article"], ["figures", "main:has(.total) .plot svg"]]) {
        if (document.querySelector(selector)) setTimeout(() => (shown[part] ??= performance.now()));
    }
    if (!shown.figures) requestAnimationFrame(watch);
};
watch();
"""
SCROLL = """async (scroller) => {
    const times = [];
    while (times.length < 1200) {
        times.push(await new Promise(requestAnimationFrame));
        scroller.scrollTop -= 100;
    }
    return times.slice(1).map((time, at) => time - times[at]);
}"""


def entries(compact_every):
    for turn in range(TURNS):
        call = {"type": "toolCall", "id": f"c{turn}", "name": "read", "arguments": {"path": f"src/{turn}.rs"}}
        for message in [
            {"role": "user", "content": f"Look at module {turn}."},
            {"role": "assistant", "content": [call]},
            {"role": "toolResult", "toolCallId": call["id"], "content": prose(300, turn)},
            {"role": "assistant", "content": f"**Module {turn}** calls `item_{turn}`.\n\n- {prose(60, turn)}"},
        ]:
            yield {"type": "message", "message": message}
        if compact_every and turn % compact_every == compact_every // 2:
            yield {"type": "compaction", "summary": prose(2000), "tokensBefore": 100_000}


def measure(browser, home, compact_every):
    tersely = Tersely(home).start()
    try:
        lines = map(json.dumps, [{"type": "session", "id": "long"}, *entries(compact_every)])
        key = tersely.http.post("/v1/import", content="\n".join(lines)).raise_for_status().json()["key"]
        # A search waits until the import has been indexed.
        tersely.get("/v1/search", q="module")
        console, runs = Console(browser.new_page(viewport=WIDE), tersely), []
        page = console.sign_in()
        page.add_init_script(WATCH)
        for _ in range(RUNS):
            page.goto("about:blank")
            tersely.restart()
            console.open("session", key=key)
            page.locator("main:has(.total) .plot svg").wait_for(timeout=120_000)
            runs.append(page.evaluate("new Promise((done) => setTimeout(() => done(shown), 100))"))
        frames = sorted(console.region("Transcript").evaluate(SCROLL))
        page.close()
    finally:
        tersely.stop()
    print("compacted every 800 entries" if compact_every else "never compacted")
    for part in ("transcript", "figures"):
        times = [run[part] for run in runs]
        print(f"  {part}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
    print(f"  frames: median {statistics.median(frames):.1f} ms, 99th percentile {frames[-12]:.1f} ms")


if __name__ == "__main__":
    with sync_playwright() as playwright, launch(playwright) as browser:
        for compact_every in (200, None):
            with tempfile.TemporaryDirectory() as home:
                measure(browser, home, compact_every)
