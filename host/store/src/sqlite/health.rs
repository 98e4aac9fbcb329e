//! Checks a store's file, and copies it while it is in use.

use std::path::Path;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OpenFlags};

use super::connection::Reader;
use super::schema;
use crate::error::{Result, StoreError};

/// Reads the whole file, beside a daemon or without one, and changes nothing. Gives its number of sessions.
pub fn verify(path: &Path) -> Result<u32> {
    // A read-only connection could not remove the log files that it makes.
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.pragma_update(None, "query_only", true)?;
    if schema::version(&db)? == 0 {
        return Ok(0);
    }
    match db.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => Reader { db: &db }.session_count(),
        verdict => Err(StoreError::Damaged(verdict.replace('\n', " "))),
    }
}

impl Reader<'_> {
    /// Writes this snapshot into an empty file.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        match Backup::new(self.db, &mut Connection::open(path)?)?.step(-1)? {
            StepResult::Done => Ok(()),
            _ => Err(std::io::Error::other("another program has the copy open").into()),
        }
    }
}
