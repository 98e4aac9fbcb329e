//! Brings a database up to this release's schema. `user_version` counts the migrations applied.

use rusqlite::Connection;

use super::tuning::{PAGE_BYTES, WAL_BYTES};
use crate::error::{Result, StoreError};

const MIGRATIONS: &[&str] = &[include_str!("../../migrations/0001_sessions.sql")];

/// Refuses a database from a newer release.
pub(crate) fn version(db: &Connection) -> Result<u32> {
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = MIGRATIONS.len() as u32;
    if found > known {
        return Err(StoreError::TooNew { found, known });
    }
    Ok(found)
}

pub(crate) fn prepare(db: &mut Connection) -> Result<()> {
    let found = version(db)?;
    if found == 0 {
        db.pragma_update(None, "page_size", PAGE_BYTES)?;
        db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    db.pragma_update(None, "journal_mode", "WAL")?;
    db.pragma_update(None, "journal_size_limit", WAL_BYTES)?;
    db.pragma_update(None, "wal_autocheckpoint", WAL_BYTES / 2 / PAGE_BYTES)?;
    db.pragma_update(None, "synchronous", "FULL")?;
    db.pragma_update(None, "fullfsync", true)?;
    db.pragma_update(None, "foreign_keys", true)?;
    // Savepoints would otherwise spill message text into the system's temporary folder.
    db.pragma_update(None, "temp_store", "MEMORY")?;
    for (version, migration) in (1..).zip(MIGRATIONS).skip(found as usize) {
        let transaction = db.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok(())
}
