//! Reads and writes session rows.

use std::collections::HashMap;

use rusqlite::{OptionalExtension, params};

use super::connection::{Reader, Writer, encode};
use crate::error::Result;
use crate::query::{Filing, ListPosition, ListQuery, StoredSession};
use crate::row::Row;
use crate::write::{NewTranscript, SessionWrite, Write};

impl Reader<'_> {
    pub fn row(&self, key: &str) -> Result<Option<Row>> {
        let mut select = self.db.prepare_cached("SELECT json FROM sessions WHERE key = ?")?;
        let json: Option<String> = select.query_row([key], |row| row.get(0)).optional()?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn session(&self, key: &str) -> Result<Option<StoredSession>> {
        let Some(row) = self.row(key)? else { return Ok(None) };
        let leaf = self.transcript(&row.session_id)?.info()?.leaf;
        Ok(Some(StoredSession { row, leaf, last_number: self.last_number(key)? }))
    }

    pub fn keys(&self) -> Result<Vec<String>> {
        let mut select = self.db.prepare_cached("SELECT key FROM sessions ORDER BY key")?;
        select.query_and_then([], |row| Ok(row.get(0)?))?.collect()
    }

    pub fn filings(&self) -> Result<HashMap<String, Filing>> {
        let mut select = self.db.prepare_cached(
            "SELECT key, json ->> 'chatType', json ->> 'archiveReason', json ->> 'pinnedAt' NOT NULL
             FROM sessions WHERE json_valid(json)",
        )?;
        let filing = |row: &rusqlite::Row| {
            Ok((row.get(0)?, Filing { chat_type: row.get(1)?, archive_reason: row.get(2)?, is_pinned: row.get(3)? }))
        };
        select.query_and_then([], filing)?.collect()
    }

    pub fn list(&self, query: &ListQuery) -> Result<Vec<(String, Row)>> {
        let start = ListPosition { pinned_at: i64::MAX, updated_at: 0, key: String::new() };
        let after = query.after.as_ref().unwrap_or(&start);
        let mut select = self.db.prepare_cached(
            "SELECT key, json FROM sessions WHERE archived = ? AND (pinned_at, updated_at, key) < (?, ?, ?)
             ORDER BY pinned_at DESC, updated_at DESC, key DESC",
        )?;
        let values = params![query.archived, after.pinned_at, after.updated_at, after.key];
        let parse = |row: &rusqlite::Row| Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?));
        select.query_and_then(values, parse)?.take(query.limit).collect()
    }

    /// The places of all archived sessions, or of all others, oldest first. It reads no row.
    pub fn positions(&self, archived: bool) -> Result<Vec<ListPosition>> {
        let mut select = self.db.prepare_cached(
            "SELECT pinned_at, updated_at, key FROM sessions WHERE archived = ? ORDER BY pinned_at, updated_at, key",
        )?;
        let position = |row: &rusqlite::Row| {
            Ok(ListPosition { pinned_at: row.get(0)?, updated_at: row.get(1)?, key: row.get(2)? })
        };
        select.query_and_then([archived], position)?.collect()
    }

    pub fn session_count(&self) -> Result<u32> {
        Ok(self.db.prepare_cached("SELECT sessions FROM totals")?.query_row([], |row| row.get(0))?)
    }
}

impl Writer<'_> {
    /// Gives the key's row as the write leaves it.
    pub fn apply(&self, write: Write) -> Result<Option<Row>> {
        match write {
            Write::Session(write) => self.write_session(*write).map(Some),
            Write::Import(end) => self.end_import(*end),
            Write::Delete(archives) => self.delete(archives).map(|()| None),
            Write::MoveTranscripts { from, to } => self.move_transcripts(&from, &to).map(|()| None),
        }
    }

    fn write_session(&self, SessionWrite { key, row, new_transcript, entries, leaf }: SessionWrite) -> Result<Row> {
        if let Some(NewTranscript { header, last_number }) = new_transcript {
            self.create_transcript(&key, &header, last_number, row.updated_at)?;
        }
        self.append(&row.session_id, &entries, leaf.as_deref(), row.updated_at)?;
        self.put_row(&key, &row).map(|()| row)
    }

    /// The row's transcript must exist.
    pub fn put_row(&self, key: &str, row: &Row) -> Result<()> {
        let mut upsert = self.db.prepare_cached(
            "INSERT INTO sessions (key, session_id, archived, pinned_at, updated_at, json) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (key) DO UPDATE SET session_id = ?2, archived = ?3, pinned_at = ?4, updated_at = ?5, json = ?6",
        )?;
        let (archived, pinned_at) = (row.marks.archived_at.is_some(), row.marks.pinned_at.unwrap_or(0));
        upsert.execute(params![key, row.session_id, archived, pinned_at, row.updated_at, encode(row)?])?;
        Ok(())
    }
}
