use std::path::PathBuf;
use std::sync::Arc;

use rusqlite::ErrorCode;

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
    #[error("cannot write the archive {}: {cause}", path.display())]
    Archive { path: PathBuf, cause: Box<StoreError> },
    #[error("the store has been closed")]
    Closed,
    #[error("{0}")]
    Io(Arc<std::io::Error>),
    #[error("SQLite: {0}")]
    Sqlite(Arc<rusqlite::Error>),
}

impl StoreError {
    pub fn hint(&self) -> String {
        match self {
            Self::Open { cause, .. } => return cause.hint(),
            Self::TooNew { .. } => "upgrade Tersely; the file was left as it is",
            Self::DiskFull => "free some space and try again; nothing that was acknowledged is lost",
            Self::Damaged(_) => "the file was left as it is; restore a backup, or move it away to start afresh",
            Self::NoTranscript(_) | Self::NoEntry(_) => "take the id from the session's history",
            Self::Archive { .. } => "nothing was deleted; check that the archive folder is writable and has room",
            Self::Closed => "try again once the daemon is back",
            Self::ReadOnly | Self::Io(_) | Self::Sqlite(_) => {
                "check that the state folder is writable and its disk has room, then try again"
            }
        }
        .into()
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            Some(ErrorCode::ReadOnly) => Self::ReadOnly,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Sqlite(Arc::new(error)),
        }
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

/// Everything in the store was written as JSON, so text that does not parse is damage.
impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
