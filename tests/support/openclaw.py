"""Made-up state folders of OpenClaw's, and the installs that the opt-in tests use."""

import hashlib
import json
import os
import sqlite3
import subprocess
from pathlib import Path

import zstandard

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tersely"
STARTED = "2026-03-01T10:00:00.000Z"
SCHEMA = """
CREATE TABLE session_nodes (session_key PRIMARY KEY, entry_json);
CREATE TABLE session_windows (session_id PRIMARY KEY, session_key, created_at);
CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd, PRIMARY KEY (session_id, seq));
CREATE TABLE session_transcript_archives (session_id, session_key, reason, archive_name, archive_blob, created_at);
CREATE TABLE session_transcript_cold_archives (session_id, archive_name, archive_blob);
"""


def events(session_id, texts, started=STARTED, **header):
    """A header, then these texts as messages of a user and a model in turn."""
    lines = [{"type": "session", "version": 3, "id": session_id, "timestamp": started, "cwd": "/w", **header}]
    for n, text in enumerate(texts):
        message = {"role": ("user", "assistant")[n % 2], "content": [{"type": "text", "text": text}]}
        link = {"id": f"x{n}", "parentId": f"x{n - 1}" if n else None, "timestamp": started}
        lines.append({"type": "message", **link, "message": message})
    return lines


def jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def legacy(state, sessions, agent="main", **row):
    """Writes `{key: events}` as sessions.json and JSONL, and gives the folder."""
    folder = state / "agents" / agent / "sessions"
    folder.mkdir(parents=True, exist_ok=True)
    rows = {key: {"sessionId": lines[0]["id"], "updatedAt": 1772359200000, **row} for key, lines in sessions.items()}
    (folder / "sessions.json").write_text(json.dumps(rows))
    for lines in sessions.values():
        (folder / f"{lines[0]['id']}.jsonl").write_text(jsonl(lines))
    return folder


def database(state):
    """An open database whose writes stay in its log, as those of a running OpenClaw do."""
    folder = state / "agents/main/agent"
    folder.mkdir(parents=True)
    db = sqlite3.connect(folder / "openclaw-agent.sqlite", isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;" + SCHEMA)
    return db


def store(db, key, lines):
    """Every second event is compressed."""
    session_id = lines[0]["id"]
    db.execute("REPLACE INTO session_nodes VALUES (?, ?)", (key, json.dumps({"sessionId": session_id, "updatedAt": 1})))
    db.execute("REPLACE INTO session_windows VALUES (?, ?, 0)", (session_id, key))
    for seq, text in enumerate(map(json.dumps, lines)):
        columns = (None, zstandard.compress(text.encode())) if seq % 2 else (text, None)
        db.execute("REPLACE INTO transcript_events VALUES (?, ?, ?, ?)", (session_id, seq, *columns))


def fingerprint(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


def node_24():
    folder = CACHE / "node-24"
    if not (folder / "bin/node").exists():
        subprocess.run(["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", "nodejs=24"], check=True)
    return folder / "bin/node"


def npm_package(folder, name, version, env=None):
    """The folder of a package, which is installed on first use."""
    package = CACHE / folder / "node_modules" / name
    if not package.is_dir():
        subprocess.run(["npm", "install", "--prefix", CACHE / folder, f"{name}@{version}"], env=env, check=True)
    return package
