"""`tersely export` and `tersely backup`."""

import json
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.chat import assistant, config, conversation, user
from support.daemon import Tersely, text_of
from support.openclaw import events, fingerprint, legacy, npm_package

PI_CONTEXT = """
const { SessionManager } = await import(process.argv[1]);
const context = (file) => SessionManager.open(file).buildSessionContext().messages;
console.log(JSON.stringify(process.argv.slice(2).map(context)));
"""


@pytest.fixture
def other(tmp_path):
    other = Tersely(tmp_path / "other")
    yield other
    other.stop()


@pytest.fixture
def sessions(tersely, mock, tmp_path):
    """A session for each thing that pi knows nothing of."""
    tersely.start(config(mock, window=200_000, keepRecentTokens=500))
    names = ("plain", "compacted", "twice", "undone", "rewound", "emptied", "branched", "carried", "reset")
    made = {name: tersely.session(f"agent:main:{name}") for name in names}
    made["carried"].append([user("# AGENTS.md instructions\nUse tabs.")])
    ids = {name: session.append(conversation(8))["entryIds"] for name, session in made.items()}
    for name in ("compacted", "twice", "undone", "branched", "carried"):
        assert made[name].compact()["compacted"]
    made["twice"].append(conversation(8, start=8))
    assert made["twice"].compact()["compacted"]
    made["undone"].post("undo")
    made["rewound"].post("leaf", entryId=ids["rewound"][7])
    made["emptied"].post("leaf", entryId=None)
    made["branched"].post("leaf", entryId=ids["branched"][-2])
    made["reset"].post("reset")
    made["branched"].append([assistant("Another answer.")])
    for name in ("compacted", "reset"):
        made[name].append([user("What next?")])

    lines = events("theirs", ["Forgotten", "Yes", "/new", "Reset.", "Remembered", "Yes"])
    lines.insert(3, {"type": "reset", "id": "r", "parentId": "x1"})
    lines[4]["parentId"], lines[4]["message"]["__openclaw"], lines[5]["message"]["model"] = "r", {}, "gateway-injected"
    tersely.run("import", legacy(tmp_path / "state", {"theirs": lines}))
    return [*made.values(), tersely.session("agent:main:theirs")]


def export(tersely, folder):
    """Each key's file."""
    tersely.run("export", folder)
    folder /= "agents/main/sessions"
    rows = json.loads((folder / "sessions.json").read_text())
    return {key: folder / f"{row['sessionId']}.jsonl" for key, row in rows.items()}


def as_pi_reads(file):
    """The rules of pi's file format: the last line is the leaf, and the last compaction on its path counts."""
    entries = [json.loads(line) for line in file.read_text().splitlines()][1:]
    by_id, path = {entry["id"]: entry for entry in entries}, entries[-1:]
    while path and path[0]["parentId"]:
        path.insert(0, by_id[path[0]["parentId"]])
    summary = [entry for entry in path if entry["type"] == "compaction"][-1:]
    start = next((at for at, entry in enumerate(path) if summary and entry["id"] == summary[0]["firstKeptEntryId"]), 0)
    return summary + [entry["message"] for entry in path[start:] if entry["type"] == "message"]


def assert_same_context(session, theirs):
    ours = [text_of(message) for message in session.context()["messages"]]
    if theirs and "summary" in theirs[0]:
        # pi puts the summary first, and frames it in words of its own.
        summary = next(text for text in ours if "<summary>" in text)
        assert theirs.pop(0)["summary"] in summary
        ours.remove(summary)
    assert [text_of(message) for message in theirs] == ours, session.key


def test_pis_rules_give_the_same_context(tersely, sessions, tmp_path):
    files = export(tersely, tmp_path / "out")
    for session in sessions:
        assert_same_context(session, as_pi_reads(files[session.key]))


@pytest.mark.real
def test_pis_own_library_builds_the_same_context(tersely, sessions, tmp_path):
    library = npm_package("pi", "@mariozechner/pi-coding-agent", "0.73.1") / "dist/core/session-manager.js"
    files = export(tersely, tmp_path / "out")
    command = ["node", "--input-type=module", "-e", PI_CONTEXT, library, *(files[session.key] for session in sessions)]
    contexts = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for session, theirs in zip(sessions, contexts, strict=True):
        assert_same_context(session, theirs)


def test_export_then_import_loses_nothing(tersely, sessions, other, tmp_path):
    def outline(session):
        entries = [entry for entry in session.history(all=True) if entry.get("customType") != "tersely-leaf"]
        return [(entry["type"], entry["id"], entry["parentId"], text_of(entry.get("message", {}))) for entry in entries]

    tersely.request("PATCH", sessions[0].path, {"label": "Plans", "archived": True})
    exported = tersely.json("export", tmp_path / "out")
    report = other.start().json("import", tmp_path / "out")
    assert len(report["transcripts"]) == exported["transcripts"] == len(sessions) + 1
    assert [one["key"] for one in report["transcripts"] if not one["current"]] == ["agent:main:reset"]
    assert not any(one["warnings"] for one in report["transcripts"])
    assert [row["label"] for row in other.get("/v1/sessions", archived=True)["sessions"]] == ["Plans"]
    for session in sessions:
        copy = other.session(session.key)
        assert outline(copy) == outline(session), session.key
        assert copy.context()["messages"] == session.context()["messages"], session.key


def test_export_takes_one_session_and_overwrites_nothing(tersely, tmp_path):
    assert "no session" in tersely.fails("export", tmp_path / "out") and not (tmp_path / "out").exists()
    for key in ("a", "b", "agent:work:c"):
        tersely.start().session(key).append([user("Hello")])
        tersely.stop()
    assert tersely.json("export", "out", "--key", "b", cwd=tmp_path)["sessions"] == 1
    assert tersely.json("export", tmp_path / "main", "--agent", "main")["sessions"] == 2
    before = fingerprint(tmp_path / "out")
    assert "already exists" in tersely.fails("export", tmp_path / "out")
    assert fingerprint(tmp_path / "out") == before


def test_a_backup_taken_amid_writes_is_private_whole_and_usable(tersely, mock, other):
    session, written, stop = tersely.start(config(mock, window=200_000)).session(), [], threading.Event()
    tersely.session("gone").append([user("Archived")])
    tersely.request("DELETE", "/v1/sessions/gone")
    mock.window = 200_000

    def write():
        while not stop.is_set():
            written.extend(session.append([user("Ask"), assistant("Answer")])["entryIds"])

    written.extend(session.append([user("Ask"), assistant("Answer")])["entryIds"])
    writer = threading.Thread(target=write)
    writer.start()
    acknowledged = len(written)
    done = tersely.run("backup", other.home, check=False)
    stop.set()
    writer.join()

    assert done.returncode == 0, done.stderr
    assert not any(path.stat().st_mode & 0o077 for path in [other.home, *other.home.rglob("*")])
    assert len(list(other.home.glob("agents/main/archive/*.zst"))) == 1
    other.run("doctor", "--offline")
    kept = [entry["id"] for entry in other.start().session().history()]
    assert len(kept) >= acknowledged and len(kept) % 2 == 0 and kept == written[: len(kept)]
    assert other.session().turn("Still there?")["reply"] == "ok"


def test_a_damaged_store_is_reported_and_the_others_are_still_written(tersely, sample, tmp_path):
    tersely.run("import", sample)
    (tersely.home / "agents/bad").mkdir()
    (tersely.home / "agents/bad/sessions.sqlite").write_bytes(b"\1" * 4096)
    for command in ("export", "backup"):
        assert "agent bad" in tersely.fails(command, tmp_path / command)
        assert fingerprint(tmp_path / command / "agents/main")
    assert (tmp_path / "backup/agents/bad/sessions.sqlite").read_bytes() == b"\1" * 4096


def test_a_damaged_transcript_costs_an_export_no_other(tersely, other, tmp_path):
    tersely.start()
    for key in "abc":
        tersely.session(key).append([user(f"I am {key}")])
    tersely.stop()
    with closing(sqlite3.connect(tersely.home / "agents/main/sessions.sqlite", isolation_level=None)) as db:
        db.execute("UPDATE entries SET json = '{' WHERE json LIKE '%I am b%'")
    assert "agent:main:b" in tersely.fails("export", tmp_path / "out")
    other.run("import", tmp_path / "out")
    other.start()
    assert [other.session(key).said() for key in "ac"] == [[("user", "I am a")], [("user", "I am c")]]


def test_a_backup_keeps_a_workspaces_scripts_and_links_and_copies_shared_folders(tersely, sample, tmp_path):
    tersely.run("import", sample)
    shared = tmp_path / "shared"
    shared.mkdir()
    (shared / "run").touch(0o755)
    (shared / "up").symlink_to(tmp_path)
    for agent in ("main", "work"):
        (tersely.home / "agents" / agent).mkdir(exist_ok=True)
        (tersely.home / "agents" / agent / "workspace").symlink_to(shared)
    tersely.run("backup", tmp_path / "copy")
    for agent in ("main", "work"):
        workspace = tmp_path / "copy/agents" / agent / "workspace"
        assert not workspace.is_symlink() and (workspace / "run").stat().st_mode & 0o777 == 0o700
        assert (workspace / "up").readlink() == tmp_path
    for path in ("copy", "copy/agents/main/sessions.sqlite"):
        assert "TERSELY_HOME" in tersely.fails("import", tmp_path / path)


def test_an_export_amid_resets_names_only_transcripts_that_it_wrote(tersely, tmp_path):
    sessions = [tersely.start().session("s0"), *(tersely.session(f"s{n}") for n in range(1, 20))]
    for session in sessions:
        session.append([user("Before. " * 4000)] * 20)
    with ThreadPoolExecutor() as pool:
        export = pool.submit(tersely.request, "POST", "/v1/export", {"path": str(tmp_path / "out")})
        for session in reversed(sessions):
            session.post("reset")
            session.append([user("After.")])
    folder = tmp_path / "out/agents/main/sessions"
    rows = json.loads((folder / "sessions.json").read_text()).values()
    assert export.result()["failed"] == [] and all((folder / f"{row['sessionId']}.jsonl").exists() for row in rows)
    assert not any("After." in earlier.read_text() for earlier in folder.glob("*.reset.*"))
