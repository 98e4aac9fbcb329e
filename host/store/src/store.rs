//! What every store can do. A store holds one agent's sessions.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tersely_transcript::{Entry, EntryId, Live};

use crate::archive::Archives;
use crate::error::Result;
use crate::query::{
    EarlierTranscript, Filing, Hidden, Hit, ListPosition, ListQuery, LoggedRun, Page, PageEnd, SearchScope, Sequence,
    StoredCompaction, StoredSession, TranscriptInfo,
};
use crate::row::Row;
use crate::write::{ImportBatch, OnCommit, Pending, RunEnd, Write};

/// Writes are made in the order in which they were queued. A read sees one consistent state with
/// every write that has been committed, and waits for no other: call [`Store::settled`] for those.
///
/// A `session_id` names a transcript, and a `key` a session.
#[async_trait]
pub trait Store: Send + Sync {
    /// Queues the write at once.
    fn commit(&self, write: Write, on_commit: Option<OnCommit>) -> Pending<()>;

    /// Waits until reads see every write queued so far.
    async fn settled(&self);

    /// When this changes, a cache that ran ahead of the store is wrong.
    fn failed_writes(&self) -> u64;

    // Sessions.

    async fn session(&self, key: &str) -> Result<Option<StoredSession>>;

    async fn row(&self, key: &str) -> Result<Option<Row>>;

    /// Keys and rows, pinned first and then newest first.
    async fn list(&self, query: ListQuery) -> Result<Vec<(String, Row)>>;

    /// Those of all sessions, archived or not.
    async fn keys(&self) -> Result<Vec<String>>;

    /// The places of all archived sessions, or of all others, oldest first. It reads no row.
    async fn positions(&self, archived: bool) -> Result<Vec<ListPosition>>;

    /// By key, for every session whose row can be read.
    async fn filings(&self) -> Result<HashMap<String, Filing>>;

    async fn session_count(&self) -> Result<u32>;

    // Transcripts.

    async fn transcript(&self, session_id: &str) -> Result<TranscriptInfo>;

    /// The key's present transcript, or the one of its own that is named. None if there is no such session.
    async fn transcript_of(&self, key: &str, session_id: Option<&str>) -> Result<Option<TranscriptInfo>>;

    /// The ids of all of a key's transcripts, oldest first.
    async fn transcript_ids(&self, key: &str) -> Result<Vec<String>>;

    /// Least recently written first.
    async fn earlier_transcripts(&self) -> Result<Vec<EarlierTranscript>>;

    // Entries.

    /// Those of `ids` that the transcript has, in that order.
    async fn entries(&self, session_id: &str, ids: &[EntryId]) -> Result<Vec<Arc<Entry>>>;

    async fn contains(&self, session_id: &str, id: &str) -> Result<bool>;

    async fn sequence(&self, session_id: &str, id: &str) -> Result<Sequence>;

    /// The first `limit` children of an entry, or roots.
    async fn children(&self, session_id: &str, parent: Option<&str>, limit: u32) -> Result<Vec<Arc<Entry>>>;

    /// The messages that were stored under this idempotency key, oldest first, here or in the
    /// transcript that this one succeeded.
    async fn entries_of_request(&self, session_id: &str, idempotency_key: &str) -> Result<Vec<Arc<Entry>>>;

    /// The newest `limit` compactions of every branch, newest first.
    async fn compactions(&self, session_id: &str, limit: u32) -> Result<Vec<StoredCompaction>>;

    /// At most `limit` entries of the transcript that [`Store::transcript_of`] would find.
    async fn page(&self, key: &str, session_id: Option<&str>, end: PageEnd, limit: usize) -> Result<Option<Page>>;

    /// The JSON of the next entries in the order written, a bounded amount. Empty at the end.
    async fn lines_after(&self, session_id: &str, after: Sequence) -> Result<Vec<(Sequence, String)>>;

    async fn search(&self, query: &str, scope: SearchScope, limit: usize) -> Result<Vec<Hit>>;

    // Branches.

    /// The live context of the branch that ends at `tip`.
    async fn live(&self, session_id: &str, tip: Option<&str>, hidden: Hidden) -> Result<Live>;

    /// The entries up to `tip` and all that is anchored at them, as a tree of its own, in the order
    /// written. None if they hold more than `max_tokens`.
    async fn whole_branch(
        &self,
        session_id: &str,
        tip: &str,
        hidden: Hidden,
        max_tokens: u32,
    ) -> Result<Option<Vec<Arc<Entry>>>>;

    /// The newest entries, within `max_tokens`, that lead to `tip` and not to `other`. Oldest first.
    async fn branch_since(
        &self,
        session_id: &str,
        tip: &str,
        other: Option<&str>,
        max_tokens: u32,
    ) -> Result<Vec<Arc<Entry>>>;

    /// Those of `ids` that lead to any of `tips`, in this transcript or in those that it goes on from.
    async fn originals(&self, session_id: &str, tips: &[EntryId], ids: &[EntryId]) -> Result<Vec<Arc<Entry>>>;

    /// The last entries of the newest `limit` branches, newest first.
    async fn branch_ends(&self, session_id: &str, limit: u32) -> Result<Vec<Arc<Entry>>>;

    /// The end of the branch through `id`, taking the newest way at each fork.
    async fn newest_below(&self, session_id: &str, id: &str) -> Result<EntryId>;

    // The log of scheduled runs.

    async fn start_run(&self, job: &str, id: &str, now: i64) -> Result<LoggedRun>;

    /// Also forgets all but the job's newest `keep` runs that have ended. None if the log has no such run.
    async fn end_run(&self, job: &str, end: RunEnd, keep: u32) -> Result<Option<LoggedRun>>;

    /// Newest first.
    async fn runs(&self, job: &str, limit: u32) -> Result<Vec<LoggedRun>>;

    /// A run that nobody has ended for `patience` is lost, and is forgotten after as long again.
    async fn expire_runs(&self, now: i64, patience: i64) -> Result<()>;

    // Imports.

    /// Queues the batch at once. It gives the number of entries that were new.
    fn import_batch(&self, batch: ImportBatch) -> Pending<usize>;

    /// Removes what unfinished imports have staged.
    async fn discard_staged(&self) -> Result<()>;

    /// The size that each file in the agent's `sessions/` folder had when it was imported.
    async fn legacy_files(&self) -> Result<HashMap<String, i64>>;

    async fn note_legacy_files(&self, sizes: HashMap<String, i64>) -> Result<()>;

    // Upkeep.

    /// Copies each of these transcripts to a verified file in `folder`, which allows it to be deleted.
    async fn archive(&self, session_ids: Vec<String>, folder: &Path, now: i64) -> Result<Archives>;

    /// Writes the whole store, as of one moment, into an empty file. Gives its number of sessions.
    async fn copy_to(&self, file: &Path) -> Result<u32>;

    /// Makes the newest entries searchable, which a search would otherwise have to wait for.
    async fn index(&self) -> Result<()>;

    /// Removes the entries of deleted transcripts, and their words from the search index.
    async fn purge(&self) -> Result<()>;

    /// Gives as much space back to the file system as open readers allow. It waits for none of them.
    async fn reclaim(&self) -> Result<()>;

    /// How long ago entries or rows were last changed.
    fn quiet_for(&self) -> Duration;

    fn bytes_on_disk(&self) -> u64;

    /// The size that the store has once its free space is given back.
    async fn used_bytes(&self) -> Result<u64>;

    /// The size of a transcript's entries as JSON.
    async fn transcript_bytes(&self, session_id: &str) -> Result<u64>;
}
