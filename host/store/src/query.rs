//! What can be asked of a store, and what it answers.

use std::sync::Arc;

use serde_json::value::RawValue;
use tersely_transcript::{Entry, EntryId, Header, Role};

use crate::row::Row;

/// All that is needed to go on with a session.
#[derive(Debug, Clone)]
pub struct StoredSession {
    pub row: Row,
    pub leaf: Option<EntryId>,
    /// The highest number that a message of this key has had, in any of its transcripts.
    pub last_number: u32,
}

#[derive(Debug, Clone, Default)]
pub struct ListQuery {
    pub archived: bool,
    /// Start after this session.
    pub after: Option<ListPosition>,
    pub limit: usize,
}

/// A session's place in the list, which runs from the greatest to the least.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListPosition {
    pub pinned_at: i64,
    pub updated_at: i64,
    pub key: String,
}

impl ListPosition {
    pub fn of(key: &str, row: &Row) -> Self {
        Self { pinned_at: row.marks.pinned_at.unwrap_or(0), updated_at: row.updated_at, key: key.to_owned() }
    }
}

/// What maintenance needs to know of a session, beside its place in the list.
#[derive(Debug, Clone)]
pub struct Filing {
    pub chat_type: Option<String>,
    pub archive_reason: Option<String>,
    /// Also where an import brought a pin at time zero, which its place does not show.
    pub is_pinned: bool,
}

#[derive(Debug, Clone)]
pub struct TranscriptInfo {
    pub key: String,
    pub header: Header,
    pub leaf: Option<EntryId>,
    pub entries: u32,
}

/// A transcript that is no longer its key's present one.
#[derive(Debug, Clone)]
pub struct EarlierTranscript {
    pub key: String,
    pub session_id: String,
}

/// Where a page of entries ends.
#[derive(Debug, Clone)]
pub enum PageEnd {
    Leaf,
    /// Just before this entry, on its branch.
    Before(EntryId),
    /// Up to `ahead` entries after this one, on its newest branch.
    Near {
        entry_id: EntryId,
        ahead: usize,
    },
    /// Just before this entry, or at the newest. The page has every branch, in the order written.
    Written {
        before: Option<EntryId>,
    },
}

/// Entries as stored, oldest first.
#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<Box<RawValue>>,
    /// Pass it as `before` for the page of older entries.
    pub next: Option<EntryId>,
}

/// Compactions, undos and side entries that a walk is not to see.
#[derive(Debug, Clone, Default)]
pub enum Hidden {
    #[default]
    Nothing,
    These(Vec<EntryId>),
    /// This one, and all that were written after it.
    WrittenFrom(EntryId),
}

#[derive(Debug, Clone)]
pub struct StoredCompaction {
    pub entry: Arc<Entry>,
    pub is_undone: bool,
}

/// An entry's place in the order of writing. Clocks can stand still or go back; this cannot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub(crate) i64);

#[derive(Debug, Clone)]
pub enum SearchScope {
    Everything,
    /// A key's present transcript and those before its resets.
    Key(String),
    /// The entries that lead to any of `tips`, also in the transcripts that this one goes on from.
    Branches {
        session_id: String,
        tips: Vec<EntryId>,
    },
}

#[derive(Debug, Clone)]
pub struct Hit {
    pub key: String,
    pub session_id: String,
    pub entry_id: EntryId,
    pub role: Role,
    pub timestamp: String,
    pub snippet: String,
    /// Higher is better.
    pub score: f64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoggedRun {
    pub id: String,
    /// `running`, `lost`, or what its caller ended it with.
    pub status: String,
    pub started_at: i64,
    pub ended_at: Option<i64>,
    pub summary: Option<String>,
}
