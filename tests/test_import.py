"""`tersely import`, and the files that are imported at start."""

import json
import os
import re
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
import zstandard
from support.chat import config, conversation, user
from support.daemon import BINARY, text_of
from support.openclaw import database, events, fingerprint, jsonl, legacy, store

MAIN = "agent:main:main"
HELLO = ["Hello", "Hi"]


def context(tersely, key):
    return [text_of(message) for message in tersely.session(key).context()["messages"]]


def rows(tersely, **query):
    return {row["key"]: row for row in tersely.get("/v1/sessions", **query)["sessions"]}


def outcomes(report):
    return {one["sessionId"]: (one["key"], one["outcome"], one["current"]) for one in report["transcripts"]}


def stored_entries(tersely):
    with closing(sqlite3.connect(tersely.home / "agents/main/sessions.sqlite")) as db:
        return db.execute("SELECT count(*) FROM entries").fetchone()[0]


def is_described_by(message, line):
    role, start = line.split(": ", 1)
    calls = " ".join(call["id"] for call in message.get("tool_calls", []))
    marks = {
        "(compaction summary)": "<summary>" in text_of(message),
        f"(tool calls {calls})": True,
        f"(result of {message.get('tool_call_id')})": True,
    }
    return role == message["role"] and marks.get(start, re.sub(r"^/.*? \+ ", "", start) in text_of(message))


@pytest.mark.parametrize(("generation", "earlier"), [("openclaw-legacy", "reset"), ("openclaw-2026.9.6", "rewound")])
def test_real_state_keeps_its_keys_ids_events_and_contexts(tersely, shared, generation, earlier):
    folder = shared / "samples" / generation
    expected, before = json.loads((folder / "expected.json").read_text())["sessions"], fingerprint(folder)
    report = tersely.json("import", folder / "state", "--no-settings")
    assert [one["key"] for one in report["transcripts"] if not one["current"]] == [f"agent:main:{earlier}"]
    assert {one["added"] for one in tersely.json("import", folder / "state", "--no-settings")["transcripts"]} == {0}
    assert fingerprint(folder) == before

    found = rows(tersely.start())
    assert {key: row["sessionId"] for key, row in found.items()} == {k: s["sessionId"] for k, s in expected.items()}
    for key, session in expected.items():
        assert len(tersely.session(key).history(all=True)) + 1 == session["events"], key
        if "modelContext" in session:
            messages = tersely.session(key).context()["messages"]
            assert len(messages) == len(session["modelContext"]), key
            assert all(map(is_described_by, messages, session["modelContext"])), (key, messages)
            assert not any(text_of(message).startswith("/") for message in messages)


def test_f20_damage_is_reported_and_blocks_nothing_else(tersely, mock, tmp_path):
    tersely.start(config(mock)).session("own").append([user("Here first")])
    sessions = {name: events(f"id-{name}", HELLO) for name in ("torn", "old", "renamed", "garbage", "missing")}
    folder = legacy(tmp_path / "state", sessions)
    with (folder / "id-torn.jsonl").open("a") as file:
        file.write('{"type":"message","id":"x2","mess')
    version_1 = [{"type": "message", "message": line["message"]} for line in sessions["old"][1:]]
    (folder / "id-old.jsonl").write_text(jsonl([{"type": "session", "id": "id-old"}, *version_1]))
    (folder / "id-renamed.jsonl").write_text(jsonl(events("another-id", HELLO)))
    (folder / "id-garbage.jsonl").write_bytes(b"\x89PNG\x00\x01")
    (folder / "id-missing.jsonl").unlink()
    before = fingerprint(folder)

    message = tersely.fails("import", tmp_path / "state")
    assert "id-garbage.jsonl was not imported" in message and "id-torn.jsonl: line 4" in message
    assert fingerprint(folder) == before
    assert set(rows(tersely)) == {f"agent:main:{name}" for name in ("own", "torn", "old", "renamed", "missing")}
    assert rows(tersely)["agent:main:renamed"]["sessionId"] == "id-renamed"
    tersely.restart()
    for name in ("torn", "old", "renamed"):
        assert tersely.session(name).turn("And now?")["reply"] == "ok"
        assert context(tersely, name) == [*HELLO, "And now?", "ok"]

    (folder / "id-garbage.jsonl").write_text(jsonl(sessions["garbage"]))
    added = {one["key"]: one["added"] for one in tersely.json("import", tmp_path / "state")["transcripts"]}
    assert {key: count for key, count in added.items() if count} == {"agent:main:garbage": 2}


@pytest.mark.parametrize("daemon", [False, True])
def test_f20_a_killed_import_shows_nothing_and_the_next_one_finishes(tersely, tmp_path, daemon):
    text, path = jsonl(events("big", [f"needle{n} " + "x" * 50_000 for n in range(200)])), tmp_path / "big.jsonl"
    if daemon:
        tersely.start()
    os.mkfifo(path)
    importer = subprocess.Popen([BINARY, "import", path], env=tersely.env, stderr=subprocess.DEVNULL)
    with path.open("w") as pipe:
        # This returns only once most of it has been read, and so stored.
        pipe.write(text[:9_000_000])
        pipe.flush()
        if daemon:
            tersely.session("other").append([user("Served meanwhile")])
            assert tersely.get("/v1/search", q="needle1")["hits"] == []
            tersely.stop(signal.SIGKILL)
        importer.kill()
        importer.wait()
    assert 1 < stored_entries(tersely) < 200
    assert "import:big" not in tersely.run("sessions").stdout

    path.unlink()
    path.write_text(text)
    assert outcomes(tersely.json("import", path)) == {"big": ("agent:main:import:big", "imported", True)}
    assert stored_entries(tersely) == 200 + daemon


def test_a_source_that_went_on_is_followed_until_the_session_is_used_here(tersely, tmp_path):
    def import_again(lines, updated_at):
        legacy(tmp_path, {MAIN: lines}, updatedAt=updated_at)
        return next(
            one for one in tersely.json("import", tmp_path)["transcripts"] if one["sessionId"] == lines[0]["id"]
        )

    tersely.start()
    import_again(events("first", HELLO), 1)
    assert import_again(events("first", [*HELLO, "More", "Yes"]), 2)["added"] == 2
    assert [text for _, text in tersely.session().said()] == [*HELLO, "More", "Yes"]
    assert import_again(events("second", ["After /new", "Fine"]), 3)["current"]

    tersely.session().append([user("Only here")])
    grown = import_again(events("second", ["After /new", "Fine", "Only there"]), 4)
    assert grown["added"] == 1 and "branch" in grown["warnings"][0]
    replaced = import_again(events("third", ["Yet another"]), 5)
    assert not replaced["current"] and "conversation of its own" in replaced["warnings"][0]
    assert context(tersely, MAIN) == ["After /new", "Fine", "Only here"]
    assert [hit["key"] for hit in tersely.get("/v1/search", q="another")["hits"]] == [MAIN]


def test_a_reset_made_here_outlasts_the_next_import(tersely, tmp_path):
    legacy(tmp_path, {MAIN: events("first", HELLO)})
    tersely.start().run("import", tmp_path)
    fresh = tersely.session().post("reset")["sessionId"]
    tersely.run("import", tmp_path)
    assert rows(tersely)[MAIN]["sessionId"] == fresh


def test_the_log_of_a_running_openclaw_is_read_and_nothing_is_made_beside_it(tersely, tmp_path):
    state = tmp_path / "odd ?#% name"
    with closing(database(state)) as db:
        store(db, MAIN, events("before", ["Earlier"]))
        store(db, MAIN, events("now", HELLO))
        store(db, "global", events("cold", []))
        records = [{"kind": "event", "row": {"event_json": json.dumps(line)}} for line in events("cold", ["Frozen"])]
        cold = zstandard.compress(jsonl([{"kind": "header"}, *records]).encode())
        db.execute("INSERT INTO session_transcript_cold_archives VALUES ('cold', 'c.jsonl.zst', ?)", (cold,))
        packed = zstandard.compress(jsonl(events("packed", ["Packed"])).encode())
        db.execute("INSERT INTO session_transcript_archives VALUES ('packed', ?, 'reset', 'p', ?, 0)", (MAIN, packed))
        before = fingerprint(state)
        assert outcomes(tersely.json("import", state)) == {
            "now": (MAIN, "imported", True),
            "before": (MAIN, "imported", False),
            "packed": (MAIN, "imported", False),
            "cold": ("agent:main:global", "imported", True),
        }
        assert fingerprint(state) == before
    before = fingerprint(state)
    assert [one["outcome"] for one in tersely.json("import", state)["transcripts"]] == ["unchanged"] * 4
    assert fingerprint(state) == before
    assert context(tersely.start(), MAIN) == HELLO and context(tersely, "global") == ["Frozen"]


def test_a_damaged_database_blocks_no_other_agent(tersely, tmp_path):
    database(tmp_path).close()
    (tmp_path / "agents/main/agent/openclaw-agent.sqlite").write_bytes(b"\0" * 4096)
    legacy(tmp_path, {"main": events("a", HELLO)}, agent="Work")
    assert "openclaw-agent.sqlite was not imported" in tersely.fails("import", tmp_path)
    assert list(rows(tersely.start())) == ["agent:work:main"]


@pytest.mark.parametrize("at_start", [False, True])
def test_transcripts_come_in_without_their_damaged_rows_and_get_their_keys_later(tersely, tmp_path, at_start):
    def keys_after_import():
        tersely.stop()
        said = tersely.run(*(["status"] if at_start else ["import", state]), check=False).stderr
        return {key: row["sessionId"] for key, row in rows(tersely.start()).items()}, "sessions.json" in said

    state = tersely.home if at_start else tmp_path / "state"
    file = legacy(state, {MAIN: events("a", HELLO)}) / "sessions.json"
    whole = file.read_text()
    file.write_text(whole[:-9])
    assert keys_after_import() == ({"agent:main:import:a": "a"}, True)
    file.write_text("\ufeff// Mended by hand.\r\n" + whole)
    assert keys_after_import() == ({MAIN: "a"}, False)
    assert context(tersely, MAIN) == HELLO and stored_entries(tersely) == 2


def test_a_reset_archive_gets_a_key_only_where_one_successor_fits(tersely, tmp_path):
    def at(minute, second=0):
        return f"2026-03-01T10:{minute}:{second:02}.000Z"

    present = {
        "a": events("a", HELLO, at(30, 2)),
        "b": events("b", HELLO, at(40, 1)),
        "c": events("c", HELLO, at(40, 2)),
    }
    folder = legacy(tmp_path, present)
    for name, started, reset in [("a1", at(10), at(20)), ("a2", at(20, 1), at(30)), ("unsure", at(11), at(40))]:
        (folder / f"{name}.jsonl.reset.{reset.replace(':', '-')}").write_text(jsonl(events(name, HELLO, started)))
    (folder / "gone.jsonl.deleted.2026-03-01T11-00-00.000Z").write_text(jsonl(events("gone", HELLO)))
    report = tersely.json("import", tmp_path)
    assert outcomes(report)["a1"] == outcomes(report)["a2"] == ("agent:main:a", "imported", False)
    assert "gone" not in outcomes(report) and "deleted" in report["skipped"][0]["reason"]
    assert list(rows(tersely.start(), archived=True)) == ["agent:main:import:unsure"]


def test_rows_keep_unknown_fields_and_lose_only_one_of_the_wrong_type(tersely, tmp_path):
    fields = {"label": "Plans", "skills": {"a": [1]}, "sendPolicy": 7, "updatedAt": 1772359200000.5, "model": None}
    legacy(tmp_path, {MAIN: events("a", HELLO)}, contextTokens=200_000, totalTokens=900, **fields)
    assert "sendPolicy" in tersely.run("import", tmp_path).stderr
    row = rows(tersely.start())[MAIN]
    assert (row["label"], row["skills"], row["updatedAt"]) == ("Plans", {"a": [1]}, 1772359200000)
    assert (row["contextTokens"], row["contextWindow"], row["sessionStartedAt"]) == (900, 200_000, 1772359200000)


def test_no_key_or_id_names_a_path_outside_its_folder(tersely, tmp_path):
    folder = legacy(tmp_path / "state", {})
    (tmp_path / "state/agents/secret.jsonl").write_text(jsonl(events("secret", ["Not a session of this folder"])))
    row = {"sessionId": "../../secret", "sessionFile": "../../secret.jsonl", "updatedAt": 1}
    (folder / "sessions.json").write_text(json.dumps({"agent:../../up:x": row}))
    (one,) = tersely.json("import", tmp_path / "state")["transcripts"]
    assert (one["key"], one["entries"]) == ("agent:up:x", 0)
    tersely.run("export", tmp_path / "out")
    written = {str(path.relative_to(tmp_path / "out")) for path in fingerprint(tmp_path / "out")}
    assert written == {"agents/up/sessions/sessions.json", f"agents/up/sessions/{one['sessionId']}.jsonl"}


def test_only_openclaws_own_commands_and_notices_stay_out_of_the_context(tersely, tmp_path):
    kept = ["/etc/hosts is wrong", "/new plan: start over", "/compaction is a word", "/model trains are my hobby"]
    lines = events(
        "a", [text for typed in ["/new", "/compact the plans", *kept, "/status"] for text in (typed, "Fine")]
    )
    for line in lines[1:-2]:
        line["message"]["__openclaw"] = {}
    lines[2]["message"]["model"] = lines[4]["message"]["model"] = "gateway-injected"
    legacy(tmp_path, {MAIN: lines})
    tersely.start().run("import", tmp_path)
    assert context(tersely, MAIN)[::2] == [*kept, "/status"]
    assert len(tersely.session().said()) == len(lines) - 1


def test_single_files_get_keys_of_their_own_and_overwrite_nothing(tersely, tmp_path):
    def upload(messages, **query):
        return tersely.http.post("/v1/import", content=json.dumps(messages), params=query)

    tersely.start().session("taken").append([user("Mine")])
    first = upload(conversation(2), name="My chat.json").json()
    assert (first["key"], first["entries"], first["outcome"]) == ("agent:main:import:My-chat", 8, "imported")
    assert upload(conversation(2), name="My chat.json").json()["outcome"] == "unchanged"
    assert upload(conversation(3), name="My chat.json").json()["added"] == 4
    assert upload(conversation(2, start=5), name="My chat.json").json()["key"] == "agent:main:import:My-chat-2"
    assert upload(conversation(2), name="My chat.json", key="chosen").json()["key"] == "agent:main:chosen"
    assert upload(conversation(2), key="taken").status_code == 409 and context(tersely, "taken") == ["Mine"]
    assert "known format" in upload({"hello": 1}).json()["error"]["message"]
    assert len(rows(tersely)) == 4

    assert "No such file" in tersely.fails("import", tmp_path / "nowhere")
    (tmp_path / "empty").mkdir()
    assert "no sessions" in tersely.fails("import", tmp_path / "empty")


def test_an_archive_goes_back_to_its_key_with_its_row_and_leaf(tersely):
    session = tersely.start().session("agent:work:plans")
    session.append([user("Before the reset")])
    session.post("reset")
    ids = session.append(conversation(2))["entryIds"]
    session.post("leaf", entryId=ids[3])
    tersely.request("PATCH", session.path, {"label": "Plans"})
    before = session.history(all=True), context(tersely, session.key)
    tersely.request("DELETE", session.path)

    report = tersely.json("import", tersely.home / "agents/work/archive")
    assert [one["key"] for one in report["transcripts"]] == [session.key] * 2
    assert (session.history(all=True), context(tersely, session.key)) == before
    assert rows(tersely)[session.key]["label"] == "Plans"


def test_f20_files_placed_in_the_agents_folder_are_imported_at_start_and_once(tersely):
    folder = legacy(tersely.home, {MAIN: events("a", HELLO), "b": events("b", HELLO), "bad": events("bad", [])})
    (folder / "bad.jsonl").write_text("not JSON")
    before = fingerprint(folder)
    assert "bad.jsonl" in tersely.start().wait_for_log("was not imported")
    assert context(tersely, MAIN) == HELLO and fingerprint(folder) == before

    tersely.request("DELETE", "/v1/sessions/b")
    (folder / "bad.jsonl").write_text(jsonl(events("bad", HELLO)))
    assert set(rows(tersely.restart())) == {MAIN, "agent:main:bad"}
    assert not any("imported" in line for line in tersely.restart().log)


def test_files_that_were_imported_under_an_ids_plainer_spelling_do_not_come_back(tersely):
    folder = legacy(tersely.home, {MAIN: events("a", HELLO), "b": events("b", HELLO)})
    tersely.start().request("DELETE", "/v1/sessions/b")
    tersely.stop()
    (tersely.home / "agents/研究").mkdir()
    folder.rename(tersely.home / "agents/研究/sessions")
    assert set(rows(tersely.start())) == {MAIN}


def test_settings_are_added_only_where_nothing_is_set_and_the_daemon_still_starts(tersely, mock, tmp_path):
    mine = f"// Mine.\n{{ models: {{ providers: {{ mock: {json.dumps(mock.provider())} }} }}, }}\n"
    providers = {
        "mock": {"baseUrl": mock.url + "/elsewhere", "apiKey": "sk-secret-one"},
        "local": {"baseUrl": mock.url, "api": "openai-completions", "models": [{"id": "m", "compat": {}}]},
        "google": {"baseUrl": mock.url, "api": "google-generative-ai", "apiKey": "sk-secret-two"},
    }
    compaction = {"keepRecentTokens": 600, "provider": "theirs", "model": "google/flash", "mode": "other"}
    agents = {"defaults": {"model": "local/m", "compaction": compaction}, "entries": {"work": {"model": "mock/m"}}}
    theirs = {"gateway": {"port": 1}, "models": {"providers": providers}, "agents": agents, "session": {"x": 1}}
    (tmp_path / "openclaw.json").write_text(json.dumps(theirs))
    tersely.configure(mine)

    done = tersely.run("import", tmp_path, "--json")
    settings = json.loads(done.stdout)["settings"]
    assert "sk-secret" not in done.stdout + done.stderr
    assert set(settings["carried"]) == {
        "models.providers.local",
        "agents.defaults.model",
        "agents.defaults.compaction.keepRecentTokens",
        "agents.list",
    }
    assert {omission["name"] for omission in settings["leftOut"]} == {
        "gateway",
        "session.x",
        "models.providers.mock",
        "models.providers.google.api",
        "models.providers.local.models[0].compat",
        *(f"agents.defaults.compaction.{key}" for key in ("provider", "model", "mode")),
    }
    text = (tersely.home / "config.json5").read_text()
    assert text.startswith("// Mine.\n") and "elsewhere" not in text and "google" not in text
    assert tersely.json("import", tmp_path)["settings"]["carried"] == []
    assert tersely.start().session().turn("Hello")["reply"] == "ok"


def test_transcripts_and_rows_that_share_an_id_in_a_database_all_come_in(tersely, tmp_path):
    with closing(database(tmp_path)) as db:
        for key in ("job", "run"):
            store(db, key, events("same", HELLO))
        for name in ("First", "Second"):
            packed = jsonl(events("same", [name])).encode()
            db.execute(
                "INSERT INTO session_transcript_archives VALUES ('same', 'job', 'reset', ?, ?, 0)", (name, packed)
            )
    assert [one["added"] for one in tersely.json("import", tmp_path)["transcripts"]] == [len(HELLO)] * 2 + [1, 1]
    assert [one["outcome"] for one in tersely.json("import", tmp_path)["transcripts"]] == ["unchanged"] * 4
    assert context(tersely.start(), "job") == context(tersely, "run") == HELLO


def test_an_empty_session_keeps_its_settings_when_a_transcript_is_imported_into_it(tersely, sample):
    session = tersely.start().session(tersely.post("/v1/route", channel="slack", peer="ann")["key"])
    tersely.request("PATCH", session.path, {"label": "Ann", "sendPolicy": "deny"})
    assert tersely.json("import", sample, "--key", session.key)["transcripts"][0]["current"]
    row = session.describe()["session"]
    assert (row["label"], row["sendPolicy"]) == ("Ann", "deny")


def test_the_folder_above_openclaws_gets_a_hint_that_names_it(tersely, tmp_path):
    (tmp_path / "user/.openclaw").mkdir(parents=True)
    (tmp_path / "user/.openclaw/openclaw.json").write_text("{}")
    assert "user/.openclaw" in tersely.fails("import", tmp_path / "user")


def test_a_reset_that_kept_its_id_does_not_bring_the_old_conversation_back(tersely, tmp_path):
    folder = legacy(tmp_path, {MAIN: events("same", [])})
    (folder / "same.jsonl.reset.2026-03-02T10-00-00.000Z").write_text(jsonl(events("same", HELLO)))
    for outcome in ("imported", "unchanged"):
        found = outcomes(tersely.json("import", tmp_path / "agents/main"))
        assert found == {"same": (MAIN, outcome, True), "same-reset": (MAIN, outcome, False)}
    assert tersely.start().session(MAIN).history() == []


def test_several_paths_are_imported_and_one_that_is_cut_short_says_so(tersely, tmp_path):
    paths = [tmp_path / f"{name}.jsonl.zst" for name in "abc"]
    for name, path in zip("abc", paths, strict=True):
        path.write_bytes(zstandard.compress(jsonl(events(name, HELLO)).encode())[: -9 if name == "b" else None])
    assert "a key is for a single transcript" in tersely.fails("import", *paths, "--key", "one")
    assert "typo" in tersely.fails("import", *paths, tmp_path / "typo")
    assert rows(tersely.start()) == {}
    assert "b.jsonl.zst was not imported: the compressed file is cut short" in tersely.fails("import", *paths)
    assert set(rows(tersely)) == {"agent:main:import:a", "agent:main:import:c"}
