use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::ErrorCode;
use rusqlite::ffi::SQLITE_IOERR_SHMSIZE;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("cannot open {}: {cause}", path.display())]
    Open { path: PathBuf, cause: Box<StoreError> },
    #[error("it has schema version {found}, and this release reads up to {known}")]
    TooNew { found: u32, known: u32 },
    #[error("the disk is full")]
    DiskFull,
    #[error("the store cannot be written")]
    ReadOnly,
    #[error("the store is damaged ({0})")]
    Damaged(String),
    #[error("no transcript has the id {0:?}")]
    NoTranscript(String),
    #[error("the entry {0:?} is not in this transcript")]
    NoEntry(String),
    #[error("an earlier write that this one builds on has failed")]
    Orphan,
    #[error("the JSON is nested too deep to be stored")]
    TooDeep,
    #[error("cannot write the archive {}: {cause}", path.display())]
    Archive { path: PathBuf, cause: Box<StoreError> },
    #[error("the session changed while it was being archived")]
    Changed,
    #[error("a write to the store crashed, and was rolled back")]
    Panicked,
    #[error("the store has been closed")]
    Closed,
    #[error("{0}")]
    Io(Arc<std::io::Error>),
    #[error("SQLite: {0}")]
    Sqlite(Arc<rusqlite::Error>),
}

impl StoreError {
    /// The error itself, without the file that it concerns.
    pub fn root(&self) -> &Self {
        match self {
            Self::Open { cause, .. } | Self::Archive { cause, .. } => cause,
            _ => self,
        }
    }

    pub fn hint(&self) -> String {
        match self {
            Self::Open { cause, .. } => return cause.hint(),
            Self::TooNew { .. } => "upgrade Tersely; the file was left as it is",
            Self::DiskFull => "free some space and try again; nothing that was acknowledged is lost",
            Self::Damaged(_) => "the file was left as it is; restore a backup, or move it away to start afresh",
            Self::NoTranscript(_) | Self::NoEntry(_) => "take the id from the session's history",
            Self::Archive { .. } => "nothing was deleted; check that the archive folder is writable and has room",
            Self::TooDeep => "keep arguments, schemas and other fields within 100 levels",
            Self::Changed => "try again",
            Self::Panicked => "this is a bug in Tersely; please report it with the log",
            Self::Closed => "try again once the daemon is back",
            Self::ReadOnly | Self::Orphan | Self::Io(_) | Self::Sqlite(_) => {
                "check that the state folder is writable and its disk has room, then try again"
            }
        }
        .into()
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // SQLite has a code of its own for a WAL index that cannot grow.
            _ if error.sqlite_error().is_some_and(|error| error.extended_code.get() == SQLITE_IOERR_SHMSIZE) => {
                Self::DiskFull
            }
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            Some(ErrorCode::ReadOnly) => Self::ReadOnly,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Sqlite(Arc::new(error)),
        }
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        if error.kind() == std::io::ErrorKind::StorageFull { Self::DiskFull } else { Self::Io(Arc::new(error)) }
    }
}

/// Everything in the store was written as JSON, so text that does not parse is damage.
impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
