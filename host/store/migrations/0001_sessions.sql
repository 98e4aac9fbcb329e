-- One append-only tree of entries. A session has one now, and keeps those from before its resets.
-- One without `session_id` and `key` has been archived, and its entries are being purged.
CREATE TABLE transcripts (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT    UNIQUE,
    key        TEXT,
    header     TEXT    NOT NULL,
    leaf       TEXT,
    entries    INTEGER NOT NULL DEFAULT 0,
    -- The highest number in an id such as `m12`.
    numbered   INTEGER NOT NULL DEFAULT 0,
    updated_at INTEGER NOT NULL
) STRICT;

-- Serves a search within one key, and the purge.
CREATE INDEX transcripts_by_key ON transcripts (key);

-- `json` is the whole row; the columns before it repeat what lists sort and filter by.
CREATE TABLE sessions (
    key        TEXT    NOT NULL UNIQUE,
    session_id TEXT    NOT NULL,
    archived   INTEGER NOT NULL,
    pinned_at  INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    json       TEXT    NOT NULL
) STRICT;

-- Serves the list: pinned first, then newest first.
CREATE INDEX sessions_in_list_order ON sessions (archived, pinned_at, updated_at, key);

CREATE TABLE entries (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    transcript INTEGER NOT NULL REFERENCES transcripts (id),
    id         TEXT    NOT NULL,
    parent_id  TEXT,
    anchor_id  TEXT,
    compaction INTEGER NOT NULL,
    side       INTEGER NOT NULL,
    -- Its parent is not the entry that was written just before it.
    jump       INTEGER NOT NULL,
    request    TEXT,
    json       TEXT    NOT NULL,
    UNIQUE (transcript, id)
) STRICT;

-- Serves pages of a transcript in the order written.
CREATE INDEX entries_in_order ON entries (transcript);
-- Serves the walk to the live context, which asks what hangs on each entry.
CREATE INDEX entries_by_anchor ON entries (transcript, anchor_id) WHERE anchor_id IS NOT NULL;
-- Serves the search for the original of a tool result that a client has cleared, and for branches' ends.
CREATE INDEX entries_by_parent ON entries (transcript, parent_id);
-- Serves the check for a request that is sent again with its idempotency key.
CREATE INDEX entries_by_request ON entries (transcript, request) WHERE request IS NOT NULL;
-- Serves the list of branches.
CREATE INDEX jumps ON entries (transcript) WHERE jump;
-- Serves the list of checkpoints.
CREATE INDEX compactions ON entries (transcript) WHERE compaction;

-- The rowid is `entries.seq`. `scope` is one word that names the transcript.
CREATE VIRTUAL TABLE search USING fts5 (
    text, scope, content = '', contentless_delete = 1,
    tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co So'"
);

-- The log of scheduled jobs' runs.
CREATE TABLE cron_runs (
    job        TEXT    NOT NULL,
    id         TEXT    NOT NULL,
    status     TEXT    NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at   INTEGER,
    summary    TEXT,
    UNIQUE (job, id)
) STRICT;

-- Serves a job's runs, newest first.
CREATE INDEX cron_runs_in_order ON cron_runs (job);

-- The files in the agent's `sessions/` folder that have been imported, and their sizes then.
CREATE TABLE legacy_files (
    name  TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL
) STRICT;

-- Running totals, so that no reader has to count.
CREATE TABLE totals (
    sessions    INTEGER NOT NULL,
    -- Entries up to this one are in `search`.
    indexed_seq INTEGER NOT NULL
) STRICT;

INSERT INTO totals VALUES (0, 0);

CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN UPDATE totals SET sessions = sessions + 1; END;
CREATE TRIGGER session_removed AFTER DELETE ON sessions BEGIN UPDATE totals SET sessions = sessions - 1; END;
