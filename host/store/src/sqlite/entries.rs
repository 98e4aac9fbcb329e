//! Reads and appends the entries of a transcript.

use std::collections::HashSet;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, params};
use tersely_transcript::{Entry, EntryId, Header, Marker, Tree};

use super::connection::{Reader, Writer, encode};
use crate::error::{Result, StoreError};
use crate::query::{StoredCompaction, TranscriptInfo};

/// One transcript within a snapshot.
#[derive(Clone, Copy)]
pub(crate) struct TranscriptTree<'a> {
    pub(crate) db: &'a Connection,
    pub(crate) number: i64,
    /// Anchored entries from this `seq` on are not seen.
    pub(crate) horizon: i64,
    /// Nor are these.
    pub(crate) hidden: &'a [EntryId],
}

impl<'a> Reader<'a> {
    /// The highest number that a message of this key has had, in any of its transcripts.
    pub fn last_number(&self, key: &str) -> Result<u32> {
        let mut select = self.db.prepare_cached("SELECT coalesce(max(numbered), 0) FROM transcripts WHERE key = ?")?;
        Ok(select.query_row([key], |row| row.get(0))?)
    }

    pub fn transcript(&self, session_id: &str) -> Result<TranscriptTree<'a>> {
        let mut select = self.db.prepare_cached("SELECT id FROM transcripts WHERE session_id = ?")?;
        let number = select.query_row([session_id], |row| row.get(0)).optional()?;
        let number = number.ok_or_else(|| StoreError::NoTranscript(session_id.into()))?;
        Ok(TranscriptTree { db: self.db, number, horizon: i64::MAX, hidden: &[] })
    }

    /// The key's present transcript, or the one of its own that is named.
    pub fn transcript_of(&self, key: &str, session_id: Option<String>) -> Result<Option<TranscriptTree<'a>>> {
        let Some(session_id) = session_id else {
            return self.row(key)?.map(|row| self.transcript(&row.session_id)).transpose();
        };
        let tree = self.transcript(&session_id)?;
        if tree.info()?.key == key { Ok(Some(tree)) } else { Err(StoreError::NoTranscript(session_id)) }
    }

    /// The session ids of a key's transcripts, oldest first.
    pub fn transcripts_of(&self, key: &str) -> Result<Vec<String>> {
        let mut select = self.db.prepare_cached("SELECT session_id FROM transcripts WHERE key = ? ORDER BY id")?;
        Ok(select.query_map([key], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }
}

impl TranscriptTree<'_> {
    pub fn info(&self) -> Result<TranscriptInfo> {
        let mut select = self.db.prepare_cached("SELECT key, header, leaf, entries FROM transcripts WHERE id = ?")?;
        let (key, header, leaf, entries): (_, String, _, _) = select.query_row([self.number], |row| row.try_into())?;
        Ok(TranscriptInfo { key, header: serde_json::from_str(&header)?, leaf, entries })
    }

    pub fn contains(&self, id: &str) -> Result<bool> {
        let mut select = self.db.prepare_cached("SELECT 1 FROM entries WHERE transcript = ? AND id = ?")?;
        Ok(select.exists(params![self.number, id])?)
    }

    /// Those of `ids` that are `tip` or its ancestors. The walk ends at the oldest of them.
    pub fn on_branch(&self, tip: &str, ids: &[EntryId]) -> Result<HashSet<EntryId>> {
        let oldest = ids.iter().filter_map(|id| self.links(id).ok()).map(|(seq, _)| seq).min().unwrap_or(i64::MAX);
        let wanted: HashSet<_> = ids.iter().collect();
        let (mut found, mut next) = (HashSet::new(), Some(tip.to_owned()));
        while let Some(id) = next {
            let (seq, parent) = self.links(&id)?;
            if wanted.contains(&id) {
                found.insert(id);
            }
            next = parent.filter(|_| seq > oldest);
        }
        Ok(found)
    }

    /// The newest `limit` compactions of every branch, newest first.
    pub fn compactions(&self, limit: u32) -> Result<Vec<StoredCompaction>> {
        let sql = "SELECT json FROM entries INDEXED BY compactions WHERE transcript = ? AND compaction
                   ORDER BY seq DESC LIMIT ?";
        let with_its_fate = |entry: Arc<Entry>| {
            let undo = Some(Marker::Undo { compaction_id: entry.id.clone() });
            let beside = self.anchored(entry.anchor_id.as_ref().unwrap_or(&entry.id))?;
            Ok(StoredCompaction { is_undone: beside.iter().any(|other| other.marker() == undo), entry })
        };
        self.select(sql, params![self.number, limit])?.into_iter().map(with_its_fate).collect()
    }

    /// The first `limit` children of an entry, or roots.
    pub fn children(&self, id: Option<&str>, limit: u32) -> Result<Vec<Arc<Entry>>> {
        let sql =
            "SELECT json FROM entries INDEXED BY entries_by_parent WHERE transcript = ? AND parent_id IS ? LIMIT ?";
        self.select(sql, params![self.number, id, limit])
    }

    /// The messages that were stored under this idempotency key, oldest first: here and in the
    /// transcript that this one carries on from.
    pub fn of_request(&self, key: &str) -> Result<Vec<Arc<Entry>>> {
        let sql = "SELECT json FROM entries INDEXED BY entries_by_request WHERE transcript = ? AND request = ?
                   ORDER BY seq";
        let own = self.select(sql, params![self.number, key])?;
        let mut parent = self.db.prepare_cached(
            "SELECT earlier.id FROM transcripts AS this JOIN transcripts AS earlier
             ON earlier.session_id = this.header ->> 'parentSession' AND earlier.key = this.key WHERE this.id = ?",
        )?;
        let Some(parent) = parent.query_row([self.number], |row| row.get::<_, i64>(0)).optional()? else {
            return Ok(own);
        };
        // A successor has copies of those that were still live.
        let mut all = self.select(sql, params![parent, key])?;
        all.retain(|earlier| own.iter().all(|copy| copy.id != earlier.id));
        all.extend(own);
        Ok(all)
    }

    /// The id of the entry that was written last.
    fn newest(&self) -> Result<Option<EntryId>> {
        let mut select =
            self.db.prepare_cached("SELECT id FROM entries WHERE transcript = ? ORDER BY seq DESC LIMIT 1")?;
        Ok(select.query_row([self.number], |row| row.get(0)).optional()?)
    }

    pub(crate) fn links(&self, id: &str) -> Result<(i64, Option<EntryId>)> {
        let mut select =
            self.db.prepare_cached("SELECT seq, parent_id FROM entries WHERE transcript = ? AND id = ?")?;
        let links = select.query_row(params![self.number, id], |row| row.try_into()).optional()?;
        links.ok_or_else(|| StoreError::NoEntry(id.into()))
    }

    pub(crate) fn select(&self, sql: &str, values: impl Params) -> Result<Vec<Arc<Entry>>> {
        let parse = |row: &rusqlite::Row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?);
        self.db.prepare_cached(sql)?.query_and_then(values, parse)?.collect()
    }
}

impl Tree for TranscriptTree<'_> {
    type Error = StoreError;

    fn entry(&self, id: &str) -> Result<Option<Arc<Entry>>> {
        Ok(self.select("SELECT json FROM entries WHERE transcript = ? AND id = ?", params![self.number, id])?.pop())
    }

    fn anchored(&self, id: &str) -> Result<Vec<Arc<Entry>>> {
        let sql = "SELECT json FROM entries INDEXED BY entries_by_anchor WHERE transcript = ? AND anchor_id = ?
                   AND seq < ? ORDER BY seq";
        let mut anchored = self.select(sql, params![self.number, id, self.horizon])?;
        anchored.retain(|entry| !self.hidden.contains(&entry.id));
        Ok(anchored)
    }

    fn sequence(&self, entry: &Entry) -> Result<i64> {
        Ok(self.links(&entry.id)?.0)
    }
}

impl Writer<'_> {
    /// Starts an empty transcript, whose session id is the header's.
    pub fn create_transcript(&self, key: &str, header: &Header, last_number: u32, now: i64) -> Result<()> {
        let mut insert = self.db.prepare_cached(
            "INSERT INTO transcripts (session_id, key, header, numbered, updated_at) VALUES (?, ?, ?, ?, ?)",
        )?;
        insert.execute(params![header.id, key, encode(header)?, last_number, now])?;
        Ok(())
    }

    /// Appends entries, each of whose parents must come before it, and sets the leaf.
    ///
    /// Callers queue writes without waiting, so one may name what an earlier one failed to store.
    pub fn append(&self, session_id: &str, entries: &[Arc<Entry>], leaf: Option<&str>, now: i64) -> Result<()> {
        let tree = self.transcript(session_id).map_err(|error| match error {
            StoreError::NoTranscript(_) => StoreError::Orphan,
            error => error,
        })?;
        let require = |id: Option<&str>, just_written: Option<&str>| match id {
            Some(id) if Some(id) != just_written && !tree.contains(id)? => Err(StoreError::Orphan),
            _ => Ok(()),
        };
        let mut insert = self.db.prepare_cached(
            "INSERT INTO entries (transcript, id, parent_id, anchor_id, compaction, side, jump, request, json)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        let newest = tree.newest()?;
        let mut previous = newest.as_deref();
        for entry in entries {
            require(entry.parent_id.as_deref(), previous)?;
            let (is_compaction, json) = (entry.compaction().is_some(), encode(entry)?);
            let request = entry.message().and_then(|message| message.idempotency_key.as_deref());
            let Entry { id, parent_id, anchor_id, .. } = &**entry;
            insert.execute(params![
                tree.number,
                id,
                parent_id,
                anchor_id,
                is_compaction,
                entry.is_side(),
                previous.is_some() && parent_id.as_deref() != previous,
                request,
                json
            ])?;
            previous = Some(entry.id.as_str());
        }
        require(leaf, previous)?;
        let mut update = self.db.prepare_cached(
            "UPDATE transcripts SET leaf = ?, entries = entries + ?, numbered = max(numbered, ?), updated_at = ?
             WHERE id = ?",
        )?;
        update.execute(params![leaf, entries.len() as i64, Entry::last_number(entries), now, tree.number])?;
        Ok(())
    }
}
