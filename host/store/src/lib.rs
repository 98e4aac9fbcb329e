//! The SQLite store of one agent's sessions. All SQL lives here.
//!
//! One thread writes: it commits whatever has queued up as one synced transaction, so a write
//! that was awaited survives a power cut. Reads use connections of their own and never wait for it.

mod archive;
mod branches;
mod cron;
mod entries;
mod error;
mod health;
mod import;
mod openclaw;
mod removal;
mod row;
mod schema;
mod search;
mod sessions;
mod store;
mod writer;

pub use archive::Archive;
pub use branches::PARENT_ENTRY;
pub use cron::LoggedRun;
pub use entries::{Page, TranscriptInfo, TranscriptTree};
pub use error::{Result, StoreError};
pub use health::verify;
pub use import::STAGING_KEY;
pub use openclaw::{OpenClawStore, OpenClawTranscript};
pub use removal::Earlier;
pub use row::{EarlierBranch, Row, SendPolicy};
pub use search::{Hit, SearchScope};
pub use sessions::{ListPosition, ListQuery};
pub use store::{Reader, Store, Writer};
pub use writer::Pending;
