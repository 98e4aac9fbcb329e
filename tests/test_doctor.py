"""`tersely doctor`."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.chat import config
from support.mock import Refuse
from support.openclaw import fingerprint


def findings(tersely, *options):
    """The messages of what is not well, by area; and checks the exit code against them."""
    done = tersely.run("doctor", "--json", *options, check=False)
    found = [finding for finding in json.loads(done.stdout)["findings"] if finding["level"] != "ok"]
    assert done.returncode == any(finding["level"] == "error" for finding in found)
    assert all(finding["hint"] for finding in found)
    return {one["area"]: " ".join(f["message"] for f in found if f["area"] == one["area"]) for one in found}


def test_a_first_run_finds_nothing_and_creates_nothing(tersely, tmp_path):
    tersely.env["TERSELY_HOME"] = str(tmp_path / "new")
    assert findings(tersely) == {}
    assert not (tmp_path / "new").exists()


def test_only_fix_removes_retired_settings_and_keeps_the_rest_of_the_file(tersely):
    text = """// Mine.
{
  session: {
    parentForkMaxTokens: 100000,
    resetTriggers: ['/fresh'], // As I like it.
    maintenance: { rotateBytes: "10mb" },
  },
}
"""
    tersely.configure(text)
    found = findings(tersely)
    assert "session.maintenance.rotateBytes, session.parentForkMaxTokens" in found["config"]
    assert "config.json5 is open to other users" in found["files"]
    assert (tersely.home / "config.json5").read_text() == text

    assert findings(tersely, "--fix") == {}
    fixed = (tersely.home / "config.json5").read_text()
    assert fixed.startswith("// Mine.\n") and "    resetTriggers: ['/fresh'], // As I like it.\n" in fixed
    assert tersely.home.stat().st_mode & 0o777 == 0o700
    tersely.start()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{ agents: ", "line 1"), ("{ sesion: {} }", "unknown key"), ("{agents: {defaults: {model: 'x/y'}}}", "x")],
)
def test_a_broken_configuration_is_named_and_kept_and_the_stores_are_still_checked(tersely, sample, text, cause):
    tersely.run("import", sample)
    tersely.configure(text)
    assert cause in findings(tersely, "--fix")["config"]
    assert (tersely.home / "config.json5").read_text() == text
    assert "sound; sessions: 1" in tersely.run("doctor", check=False).stdout


def test_f21_damaged_and_newer_stores_are_reported_and_left_untouched(tersely, sample):
    for agent in ("main", "header", "pages", "newer"):
        tersely.run("import", sample, "--key", f"agent:{agent}:main")
    agents = tersely.home / "agents"
    for agent, place in [("header", 0), ("pages", -8192)]:
        with (agents / agent / "sessions.sqlite").open("r+b") as file:
            file.seek(place, 2 if place else 0)
            file.write(b"\0" * 8192)
    with closing(sqlite3.connect(agents / "newer/sessions.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    before = fingerprint(agents)

    stores = findings(tersely, "--fix")["store"]
    assert stores.count("is damaged") == 2 and "version 99" in stores and "agents/main" not in stores
    assert "version 99" in tersely.fails("import", sample, "--key", "agent:newer:other")
    assert fingerprint(agents) == before


def test_models_in_use_and_plugins_are_tried_beside_a_running_daemon(tersely, mock):
    settings = config(mock)
    settings["models"]["providers"]["unused"] = mock.provider(models=[{"id": "unused"}])
    tersely.start(settings)
    assert findings(tersely, "--fix", "--offline") == {} and mock.requests == []
    assert findings(tersely) == {}
    assert sorted(request.model for request in mock.requests) == ["m", "s"]

    mock.reply["s"] = Refuse(401, "no such key")
    (tersely.home / "plugins").mkdir(exist_ok=True)
    (tersely.home / "plugins/broken.wasm").write_text("not a component")
    found = findings(tersely)
    assert found["model"].startswith("mock/s") and "no such key" in found["model"]
    assert found["plugin"].startswith("broken")
