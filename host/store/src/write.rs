//! The changes that a store can make to a session. Each is one transaction.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tersely_transcript::{Entry, EntryId, Header};
use tokio::sync::oneshot;

use crate::archive::Archives;
use crate::error::{Result, StoreError};
use crate::row::Row;

/// The header's field that names the entry of `parentSession` which a fork or a successor goes on from.
pub const PARENT_ENTRY: &str = "parentEntryId";

#[derive(Debug)]
pub enum Write {
    Session(Box<SessionWrite>),
    Import(Box<ImportEnd>),
    /// Deletes the archived transcripts, and the row that any of them holds. It fails with
    /// [`StoreError::Changed`] unless they are as they were archived.
    Delete(Archives),
    /// Gives a key's transcripts to another, and removes its row.
    MoveTranscripts {
        from: String,
        to: String,
    },
}

/// Adds entries to the transcript that the row names, and sets its leaf and the row.
#[derive(Debug)]
pub struct SessionWrite {
    pub key: String,
    pub row: Row,
    /// Set if that transcript starts with this write.
    pub new_transcript: Option<NewTranscript>,
    /// Each comes after its parent.
    pub entries: Vec<Arc<Entry>>,
    pub leaf: Option<EntryId>,
}

#[derive(Debug)]
pub struct NewTranscript {
    pub header: Header,
    /// The ids of its messages go on after this number.
    pub last_number: u32,
}

/// Entries for a transcript that is being imported. Those that it has are left out, and its leaf stays.
#[derive(Debug)]
pub struct ImportBatch {
    pub session_id: String,
    /// Set if the transcript starts with this batch. It is then staged: no one sees it until its [`ImportEnd`].
    pub header: Option<Header>,
    pub entries: Vec<Arc<Entry>>,
    pub now: i64,
}

/// Completes an import.
#[derive(Debug)]
pub struct ImportEnd {
    pub key: String,
    pub session_id: String,
    /// The last batch of a staged transcript, which now gets its key and its id.
    pub staged: Option<ImportBatch>,
    /// The first of these that the transcript has becomes its leaf. With none, the leaf stays.
    pub leaves: Vec<Option<EntryId>>,
    /// Set if the transcript becomes its key's present one.
    pub row: Option<Row>,
    /// Whether the row is to get the size of the context that ends at the leaf.
    pub counts_context: bool,
    /// How many entries the whole import added.
    pub added: usize,
    pub now: i64,
}

/// Is told the key's row, or that it has none, once reads see a write.
pub type OnCommit = Box<dyn FnOnce(Option<Row>) + Send>;

/// A queued write. It happens whether or not this is awaited; awaiting tells that it is on disk.
#[derive(Debug)]
pub struct Pending<T>(pub(crate) oneshot::Receiver<Result<T>>);

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|sent| sent.unwrap_or(Err(StoreError::Closed)))
    }
}

/// How a scheduled run ended.
#[derive(Debug)]
pub struct RunEnd {
    pub id: String,
    pub status: &'static str,
    pub summary: Option<String>,
    pub now: i64,
}
