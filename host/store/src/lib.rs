//! Where an agent's sessions are kept: the [`Store`] trait, and [`SqliteStore`]. No SQL is written above it.

mod archive;
mod error;
mod query;
mod row;
mod searchable;
mod sqlite;
mod store;
mod write;

pub use archive::{Archive, Archives};
pub use error::{Result, StoreError};
pub use query::{
    EarlierTranscript, Filing, Hidden, Hit, ListPosition, ListQuery, LoggedRun, Page, PageEnd, SearchScope, Sequence,
    StoredCompaction, StoredSession, TranscriptInfo,
};
pub use row::{
    CompactionCycle, EarlierBranch, Inbox, Labels, Lineage, Marks, ModelUsage, Preferences, ProxyClient, Row,
    SendPolicy,
};
pub use searchable::AFTER_HITS;
pub use sqlite::{SqliteStore, verify};
pub use store::Store;
pub use write::{ImportBatch, ImportEnd, NewTranscript, OnCommit, PARENT_ENTRY, Pending, RunEnd, SessionWrite, Write};
