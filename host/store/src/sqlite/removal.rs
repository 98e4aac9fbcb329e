//! Deletes what has been archived, and gives the space back to the file system.
//!
//! A deletion is one small write that takes the names off the transcripts. Their entries are then
//! purged in steps, between which others can write; after a crash, the next purge goes on.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};

use super::connection::{Reader, Writer, connect};
use super::database::{SqliteStore, beside};
use super::entries::TranscriptTree;
use super::tuning::{PURGE_STEP_BYTES, PURGE_STEP_ENTRIES, SHRINK_STEP_PAGES};
use crate::archive::{Archive, Archives};
use crate::error::{Result, StoreError};
use crate::query::EarlierTranscript;

impl SqliteStore {
    /// Removes the entries of deleted transcripts, and their words from the search index.
    pub(super) async fn purge_deleted(&self) -> Result<()> {
        while self.write(|writer| writer.purge_step()).await? {}
        Ok(())
    }

    /// Shrinks the database and its WAL as far as open readers allow. It waits for none of them.
    pub(super) async fn shrink(&self) -> Result<()> {
        self.purge_deleted().await?;
        while self.write(|writer| writer.merge_step()).await? {}
        while self.write(|writer| writer.vacuum_step()).await? {}
        // The copying is done beside the writer, which is then held up only for the rest.
        let path = self.path().to_owned();
        let copy = move || -> Result<Connection> {
            let db = connect(&path)?;
            db.busy_timeout(Duration::ZERO)?;
            db.pragma_update(None, "checkpoint_fullfsync", true)?;
            checkpoint(&db, "PASSIVE").map(|()| db)
        };
        let db = tokio::task::spawn_blocking(copy).await.unwrap_or(Err(StoreError::Closed))?;
        let (done, truncated) = tokio::sync::oneshot::channel();
        self.after_writes(move || _ = done.send(checkpoint(&db, "TRUNCATE")));
        truncated.await.unwrap_or(Err(StoreError::Closed))
    }

    /// The size of the database and its WAL on disk.
    pub(super) fn file_bytes(&self) -> u64 {
        ["", "-wal"].iter().flat_map(|suffix| fs::metadata(beside(self.path(), suffix))).map(|file| file.len()).sum()
    }
}

/// A reader in the way is no error: the checkpoint does what it can.
fn checkpoint(db: &Connection, mode: &str) -> Result<()> {
    Ok(db.pragma(None, "wal_checkpoint", mode, |_| Ok(()))?)
}

impl Reader<'_> {
    /// The size that the database has once its free pages are given back.
    pub fn used_bytes(&self) -> Result<u64> {
        let pragma = |name| self.db.pragma_query_value(None, name, |row| row.get::<_, u32>(0)).map(u64::from);
        Ok((pragma("page_count")? - pragma("freelist_count")?) * pragma("page_size")?)
    }

    /// Least recently written first.
    pub fn earlier_transcripts(&self) -> Result<Vec<EarlierTranscript>> {
        let mut select = self.db.prepare_cached(
            "SELECT key, session_id FROM transcripts AS old WHERE key <> ''
             AND NOT EXISTS (SELECT 1 FROM sessions WHERE key = old.key AND session_id = old.session_id)
             ORDER BY updated_at, id",
        )?;
        select.query_and_then([], |row| Ok(EarlierTranscript { key: row.get(0)?, session_id: row.get(1)? }))?.collect()
    }

    /// A key's transcripts or, with none, those that await the purge.
    pub(crate) fn transcript_numbers(&self, key: Option<&str>) -> Result<Vec<i64>> {
        let mut select = self.db.prepare_cached("SELECT id FROM transcripts WHERE key IS ?")?;
        Ok(select.query_map([key], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn archive(&self, session_id: &str, folder: &Path, now: i64) -> Result<Archive> {
        let tree = self.transcript(session_id)?;
        let info = tree.info()?;
        let row = self.row(&info.key)?.filter(|row| row.session_id == session_id);
        Archive::write(info, row, tree.lines(), tree.number, folder, now)
    }

    fn is_current(&self, archive: &Archive) -> Result<bool> {
        let Archive { info: then, row, .. } = archive;
        let now = match self.transcript(&then.header.id) {
            Err(StoreError::NoTranscript(_)) => return Ok(false),
            tree => tree?.info()?,
        };
        let row_now = self.row(&then.key)?.filter(|row| row.session_id == then.header.id);
        Ok((now.entries, &now.leaf, &row_now) == (then.entries, &then.leaf, row))
    }
}

impl TranscriptTree<'_> {
    /// The size of its entries' JSON.
    pub fn bytes(&self) -> Result<u64> {
        let mut select =
            self.db.prepare_cached("SELECT total(octet_length(json)) FROM entries WHERE transcript = ?")?;
        Ok(select.query_row([self.number], |row| row.get::<_, f64>(0))? as u64)
    }
}

impl Writer<'_> {
    pub fn delete(&self, mut archives: Archives) -> Result<()> {
        for archive in archives.files() {
            if !self.is_current(archive)? {
                return Err(StoreError::Changed);
            }
        }
        // The files must outlast any deletion, even one whose commit is in doubt.
        let archives = std::mem::take(&mut archives.0);
        let mut unname =
            self.db.prepare_cached("UPDATE transcripts SET session_id = NULL, key = NULL WHERE session_id = ?")?;
        for Archive { info, row, .. } in archives {
            unname.execute([&info.header.id])?;
            if row.is_some() {
                self.db.prepare_cached("DELETE FROM sessions WHERE key = ?")?.execute([&info.key])?;
            }
        }
        Ok(())
    }

    /// Each step says whether there may be more to do.
    fn purge_step(&self) -> Result<bool> {
        let mut select = self.db.prepare_cached("SELECT id FROM transcripts WHERE key IS NULL")?;
        let Some(number) = select.query_row([], |row| row.get::<_, i64>(0)).optional()? else { return Ok(false) };
        let mut select =
            self.db.prepare_cached("SELECT seq, octet_length(json) FROM entries WHERE transcript = ? LIMIT ?")?;
        let entries: Vec<(i64, i64)> =
            select.query_map([number, PURGE_STEP_ENTRIES], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
        let mut bytes = 0;
        for &(seq, size) in &entries {
            if bytes >= PURGE_STEP_BYTES {
                return Ok(true);
            }
            self.db.prepare_cached("DELETE FROM search WHERE rowid = ?")?.execute([seq])?;
            self.db.prepare_cached("DELETE FROM entries WHERE seq = ?")?.execute([seq])?;
            bytes += size;
        }
        if (entries.len() as i64) < PURGE_STEP_ENTRIES {
            self.db.prepare_cached("DELETE FROM transcripts WHERE id = ?")?.execute([number])?;
        }
        Ok(true)
    }

    /// The index keeps deleted words until its segments are merged.
    fn merge_step(&self) -> Result<bool> {
        let before = self.db.total_changes();
        self.db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", params![SHRINK_STEP_PAGES])?;
        // FTS5 counts fewer than two changes for a merge that found nothing to do.
        Ok(self.db.total_changes() - before >= 2)
    }

    fn vacuum_step(&self) -> Result<bool> {
        let mut freed = 0;
        self.db.pragma(None, "incremental_vacuum", SHRINK_STEP_PAGES, |_| {
            freed += 1;
            Ok(())
        })?;
        Ok(freed == SHRINK_STEP_PAGES)
    }
}
