"""A store written by any release opens with all that it held."""

import json
import shutil

import pytest
from fixtures.make_store import contents
from support.chat import config
from support.daemon import ROOT

STORES = sorted(ROOT.glob("tests/fixtures/store-*"))


def test_this_release_has_a_fixture(tersely):
    assert f"store-{tersely.run('--version').stdout.split()[1]}" in [store.name for store in STORES]


@pytest.mark.parametrize("fixture", STORES, ids=lambda folder: folder.name)
def test_every_session_entry_compaction_and_search_hit_is_found(tersely, mock, fixture):
    (tersely.home / "agents/main").mkdir(parents=True)
    shutil.copy(fixture / "sessions.sqlite", tersely.home / "agents/main")
    # The sessions grow older with every day.
    tersely.start(config(mock, top={"session": {"maintenance": {"mode": "warn"}}}))
    expected = json.loads((fixture / "contents.json").read_text())
    assert all(expected["hits"].values())
    assert contents(tersely) == expected

    assert "Never deploy to 東京" in tersely.session("main").context()["messages"][0]["content"]
    for key in expected["sessions"]:
        assert ":proxy:" in key or tersely.session(key).turn("Are you there?")["reply"] == "ok"
