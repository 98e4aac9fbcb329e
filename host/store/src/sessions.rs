//! Reads and writes session rows.

use rusqlite::{OptionalExtension, params};

use crate::store::encode;
use crate::{Reader, Result, Row, Writer};

#[derive(Debug, Clone, Default)]
pub struct ListQuery {
    pub archived: bool,
    /// Start after this session.
    pub after: Option<ListPosition>,
    pub limit: usize,
}

/// A session's place in the list, which runs from the greatest to the least.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListPosition {
    pub pinned_at: i64,
    pub updated_at: i64,
    pub key: String,
}

impl ListPosition {
    pub fn of(key: &str, row: &Row) -> Self {
        Self { pinned_at: row.pinned_at.unwrap_or(0), updated_at: row.updated_at, key: key.to_owned() }
    }
}

impl Reader<'_> {
    pub fn row(&self, key: &str) -> Result<Option<Row>> {
        let mut select = self.db.prepare_cached("SELECT json FROM sessions WHERE key = ?")?;
        let json: Option<String> = select.query_row([key], |row| row.get(0)).optional()?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// Keys and rows, pinned first and then newest first.
    pub fn list(&self, query: &ListQuery) -> Result<Vec<(String, Row)>> {
        self.list_where(query, |_, _| true)
    }

    /// As [`Reader::list`], with only the sessions that `keep` accepts.
    pub fn list_where(&self, query: &ListQuery, keep: impl Fn(&str, &Row) -> bool) -> Result<Vec<(String, Row)>> {
        let start = ListPosition { pinned_at: i64::MAX, updated_at: 0, key: String::new() };
        let after = query.after.as_ref().unwrap_or(&start);
        let mut select = self.db.prepare_cached(
            "SELECT key, json FROM sessions WHERE archived = ? AND (pinned_at, updated_at, key) < (?, ?, ?)
             ORDER BY pinned_at DESC, updated_at DESC, key DESC",
        )?;
        let values = params![query.archived, after.pinned_at, after.updated_at, after.key];
        let parse = |row: &rusqlite::Row| Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?));
        let wanted = |read: &Result<(String, Row)>| read.as_ref().map_or(true, |(key, row)| keep(key, row));
        select.query_and_then(values, parse)?.filter(wanted).take(query.limit).collect()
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
    /// The row's transcript must exist.
    pub fn put_row(&self, key: &str, row: &Row) -> Result<()> {
        let mut upsert = self.db.prepare_cached(
            "INSERT INTO sessions (key, session_id, archived, pinned_at, updated_at, json) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT (key) DO UPDATE SET session_id = ?2, archived = ?3, pinned_at = ?4, updated_at = ?5, json = ?6",
        )?;
        let (archived, pinned_at) = (row.archived_at.is_some(), row.pinned_at.unwrap_or(0));
        upsert.execute(params![key, row.session_id, archived, pinned_at, row.updated_at, encode(row)?])?;
        Ok(())
    }
}
