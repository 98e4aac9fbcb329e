//! Every way in which a session can change. Each is stored whole or not at all.

use std::sync::Arc;

use tersely_store::{Archives, ImportEnd, Row};
use tersely_transcript::{Entry, EntryId};

use super::edit::RowEdit;
use super::queue::TurnGuard;
use crate::key::SessionKey;

pub enum Change<'turn> {
    /// Adds entries one after another at the leaf. Either list may be empty.
    Append { entries: Vec<Entry>, edits: Vec<RowEdit> },
    /// Adds entries that name their own parents, and moves the leaf if one is given.
    Graft { entries: Vec<Arc<Entry>>, leaf: Option<EntryId>, edits: Vec<RowEdit> },
    /// Starts a session that does not exist yet.
    Create { row: Box<Row>, parent: Option<Parent>, entries: Vec<Arc<Entry>> },
    /// Goes on in a new transcript that has the same context, so a running turn does not notice.
    Succeed { parent: Parent, entries: Vec<Arc<Entry>> },
    /// Starts afresh in a new transcript, and ends the era. The one before stays in the store.
    Reset { turn: &'turn TurnGuard, row: Box<Row>, entries: Vec<Arc<Entry>> },
    /// Goes on from `leaf` in one of the key's transcripts, and appends `entries` there.
    Rewind {
        turn: &'turn TurnGuard,
        session_id: String,
        leaf: Option<EntryId>,
        entries: Vec<Entry>,
        context_tokens: u32,
    },
    /// Takes in an imported transcript. If that becomes the present one, the era ends.
    Import(Box<ImportEnd>),
    /// Gives all the transcripts to another key, and ends the era.
    MoveTo(SessionKey),
    /// Ends the era. It is refused if the session has changed since `archived_at`.
    Delete { turn: &'turn TurnGuard, archives: Archives, archived_at: Revision },
}

impl Change<'_> {
    pub fn edit(edit: RowEdit) -> Self {
        Self::edits(vec![edit])
    }

    /// With none, it only marks the session as used, or creates it.
    pub fn edits(edits: Vec<RowEdit>) -> Self {
        Self::Append { entries: Vec::new(), edits }
    }
}

/// The transcript that a fork or a successor goes on from.
pub struct Parent {
    pub session_id: String,
    /// Its entries up to this one are the new transcript's history, though they were not all copied.
    pub entry_id: Option<EntryId>,
    /// Its summaries cite messages up to this number, so the new transcript's come after.
    pub last_number: u32,
}

/// Counts a session's changes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Revision(pub(super) u64);

/// Counts a session's resets and deletions, so that work begun before one cannot write after it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Era(pub(super) u64);
