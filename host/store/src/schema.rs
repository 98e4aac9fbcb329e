//! Brings a database up to this release's schema. `user_version` counts the migrations applied.

use rusqlite::Connection;

use crate::{Result, StoreError};

const MIGRATIONS: &[&str] = &[include_str!("../migrations/0001_sessions.sql")];

/// An append changes a few bytes in each of a dozen pages and the WAL takes them whole, so they are small.
const PAGE_BYTES: i64 = 2048;
/// The WAL is cut back to this size once a checkpoint has emptied it.
const WAL_BYTES: i64 = 8 << 20;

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
