"""The time of `tersely compact FILE --budget 24000 --to openai`, once the component is cached."""

import tempfile

from measure import median_ms
from support.daemon import ROOT, Tersely

if __name__ == "__main__":
    corpus = ROOT.parent / "shared/corpus"
    paths = [path for kind in ("pi", "claude-code", "codex") for path in sorted((corpus / kind).glob("*"))]
    with tempfile.TemporaryDirectory() as home:
        tersely = Tersely(home)
        for path in [*ROOT.glob("samples/*.jsonl"), *paths]:
            ms = median_ms(lambda path=path: tersely.run("compact", path, "--budget", 24000, "--to", "openai"), 5)
            print(f"{path.name:40}{path.stat().st_size / 1e6:6.1f} MB{ms:8.0f} ms")
