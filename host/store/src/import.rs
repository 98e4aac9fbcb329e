//! What an import needs: a place to write a transcript unseen, and a note of the files taken in.

use std::collections::HashMap;

use rusqlite::params;

use crate::{Reader, Result, Writer};

/// The key of a transcript that is still being imported. No session has it.
pub const STAGING_KEY: &str = "";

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

    /// Gives a staged transcript its key and the session id in its header, all at once.
    pub fn publish(&self, staged_id: &str, key: &str, session_id: &str) -> Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE transcripts SET key = ?1, session_id = ?2, header = json_set(header, '$.id', ?2)
             WHERE session_id = ?3",
        )?;
        update.execute([key, session_id, staged_id])?;
        Ok(())
    }
}
