"""Follows the plugin guides as a reader would: saves each titled block, and runs each shell block."""

import re
import shutil

from support.chat import conversation
from support.daemon import ROOT
from support.toolchains import shell

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def follow(page, folder, tersely):
    """What the page's commands print."""
    script = ""
    for language, title, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        assert title or language == "sh", f"this block would go untested:\n{text}"
        path = title.replace("~/.tersely", "$TERSELY_HOME")
        script += f'mkdir -p "$(dirname "{path}")"\ncat > "{path}" <<\'END\'\n{text}END\n' if title else text
    folder.mkdir(exist_ok=True)
    return shell(script, folder, tersely.env)


def test_the_tutorial_ends_with_a_provider_at_work_in_the_daemon(tersely, tmp_path, sample):
    shutil.copy(sample, tmp_path / "session.jsonl")
    printed = follow("plugin-tutorial.md", tmp_path, tersely)
    assert "1 passed" in printed
    assert "\n  ran " in printed
    assert tersely.json("plugin", "inspect", "worklog")["exports"] == ["provider"]

    session = tersely.start().session()
    session.append(conversation(20))
    result = session.compact()
    assert result["provider"] == "worklog"
    assert "Asked: Request 19: please look at module 19.\n  ran read" in result["summary"]


def test_a_plugin_written_straight_from_the_wit_runs(tersely, tmp_path, sample):
    (tmp_path / "wit").mkdir()
    shutil.copy(ROOT / "wit/plugin.wit", tmp_path / "wit")
    follow("plugin-other-languages.md", tmp_path, tersely)
    result = tersely.json("compact", sample, "--provider", tmp_path / "counter.wasm")
    assert re.match(r"\d+ earlier messages were dropped", result["summary"])
