"""A state folder written by any release opens whole, with its proxy summaries and its compiled plugin."""

import json
import tarfile

import pytest
from fixtures.make_home import COUNTING, DISABLED
from fixtures.make_store import contents
from support.chat import config, conversation
from support.daemon import ROOT
from support.mock_agent import Agent

HOMES = sorted(ROOT.glob("tests/fixtures/home-*.tar.xz"))
# The sessions grow older with every day.
KEEP = {"session": {"maintenance": {"mode": "warn"}}}


@pytest.fixture(params=HOMES, ids=lambda path: path.name)
def expected(request, tersely):
    """Unpacks the folder, and gives what its release found in it."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tersely.home, filter="data")
    return json.loads((tersely.home / "expected.json").read_text())


def test_this_release_has_a_fixture(tersely):
    assert f"home-{tersely.run('--version').stdout.split()[1]}.tar.xz" in [home.name for home in HOMES]


def test_every_agent_s_sessions_are_found_and_can_go_on(tersely, mock, expected):
    assert contents(tersely.start(config(mock, top=KEEP | DISABLED))) == expected["contents"]
    for key, stored in expected["contents"]["sessions"].items():
        assert ":proxy:" in key or tersely.session(key).turn("Are you there?")["sessionId"] == stored["sessionId"]


def test_an_id_that_was_stored_in_a_plainer_spelling_still_leads_to_its_agent(tersely, mock, expected):
    tersely.start(config(mock, top=KEEP | DISABLED))
    for key in ["agent:OPS_2:note-2", "agent:-Night.Shift-:note-3"]:
        assert "aardvark" in tersely.session(key).said()[0][1]


def test_the_proxy_finds_its_summaries_and_writes_none(tersely, mock, expected):
    # With this much room, a request has a summary only if a stored one is found.
    mock.window = 200_000
    tersely.start(config(mock, top=KEEP | DISABLED))
    for request in expected["requests"]:
        answer = Agent(tersely, request["api"], headers=request["headers"]).post(request["body"])
        assert answer.status_code == 200 and request["word"] in mock.requests[-1].text, request["headers"]
    assert mock.to("s") == []
    assert {row["key"] for row in tersely.get("/v1/sessions")["sessions"]} == set(expected["contents"]["sessions"])


def test_the_compiled_plugin_runs_as_extension_hook_and_provider_with_its_state(tersely, mock, expected):
    session = tersely.start(config(mock, top=KEEP | COUNTING)).session("counted")
    session.turn("Three.")
    assert "count 3" in mock.requests[-1].text

    acts = {"hook": {"say": "Mind the aardvark."}, "provider": [{"search": "module_1.rs"}, {"complete": "Hi."}]}
    entry = {"allow": ["model", "history"], "config": acts}
    mock.window, mock.reply["s"] = 200_000, "The model's words."
    tersely.configure(config(mock, top=KEEP | {"plugins": {"entries": {"unruly": entry}}}))
    session.append(conversation(6, start=9))
    done = session.compact(provider="unruly")
    assert done["provider"] == "unruly", done
    assert [(attempt["provider"], attempt["outcome"]) for attempt in done["attempts"]] == [("unruly", "ok")] * 2
    assert "module_1.rs" in done["account"] and "The model's words." in done["account"]
