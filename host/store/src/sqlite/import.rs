//! What an import needs: a place to write a transcript unseen, and a note of the files taken in.

use std::collections::HashMap;

use rusqlite::params;
use tersely_transcript::{EntryId, Header, Live, View};

use super::connection::{Reader, Writer};
use crate::error::Result;
use crate::row::Row;
use crate::write::{ImportBatch, ImportEnd};

/// The key of a transcript that is still being imported. No session has it.
pub(crate) const STAGING_KEY: &str = "";

impl Reader<'_> {
    /// The size that each file in the agent's `sessions/` folder had when it was imported.
    pub fn legacy_files(&self) -> Result<HashMap<String, i64>> {
        let mut select = self.db.prepare("SELECT name, bytes FROM legacy_files")?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?)
    }
}

impl Writer<'_> {
    pub fn note_legacy_file(&self, name: &str, bytes: i64) -> Result<()> {
        self.db.prepare_cached("REPLACE INTO legacy_files VALUES (?, ?)")?.execute(params![name, bytes])?;
        Ok(())
    }

    /// Leaves what unfinished imports wrote to the next purge.
    pub fn discard_staged(&self) -> Result<()> {
        self.db.execute("UPDATE transcripts SET session_id = NULL, key = NULL WHERE key = ?", [STAGING_KEY])?;
        Ok(())
    }

    /// Gives a key's transcripts to another, and removes its row.
    pub fn move_transcripts(&self, from: &str, to: &str) -> Result<()> {
        self.db.execute("DELETE FROM sessions WHERE key = ?", [from])?;
        self.db.execute("UPDATE transcripts SET key = ? WHERE key = ?", [to, from])?;
        Ok(())
    }

    pub fn import_batch(&self, ImportBatch { session_id, header, entries, now }: ImportBatch) -> Result<usize> {
        if let Some(header) = header {
            self.create_transcript(STAGING_KEY, &Header { id: session_id.clone(), ..header }, 0, now)?;
        }
        let (tree, mut missing) = (self.transcript(&session_id)?, Vec::new());
        let info = tree.info()?;
        for entry in entries {
            if info.key == STAGING_KEY || !tree.contains(&entry.id)? {
                missing.push(entry);
            }
        }
        if !missing.is_empty() {
            self.append(&session_id, &missing, info.leaf.as_deref(), now)?;
        }
        Ok(missing.len())
    }

    pub fn end_import(&self, end: ImportEnd) -> Result<Option<Row>> {
        if let Some(batch) = end.staged {
            let staged_id = batch.session_id.clone();
            self.import_batch(batch)?;
            self.publish(&staged_id, &end.key, &end.session_id)?;
        }
        let tree = self.transcript(&end.session_id)?;
        let is_there = |leaf: &&Option<EntryId>| leaf.iter().all(|id| tree.contains(id).unwrap_or(false));
        if let Some(leaf) = end.leaves.iter().find(is_there) {
            self.append(&end.session_id, &[], leaf.as_deref(), end.now)?;
        }
        let Some(mut row) = end.row else { return self.row(&end.key) };
        if end.counts_context {
            row.usage.context_tokens = Some(View::of(&Live::of(&tree, tree.info()?.leaf.as_deref())?).tokens());
        }
        self.put_row(&end.key, &row).map(|()| Some(row))
    }

    /// Gives a staged transcript its key and the session id in its header, all at once.
    fn publish(&self, staged_id: &str, key: &str, session_id: &str) -> Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE transcripts SET key = ?1, session_id = ?2, header = json_set(header, '$.id', ?2)
             WHERE session_id = ?3",
        )?;
        update.execute([key, session_id, staged_id])?;
        Ok(())
    }
}
