//! A session's state, and the one function that changes it. Pure.

use std::sync::Arc;

use tersely_store::{NewTranscript, PARENT_ENTRY, Row, SessionWrite, StoreError, StoredSession, Write};
use tersely_transcript::{Entry, EntryId, Header};

use super::cache::Cache;
use super::change::{Change, Era, Parent, Revision};
use super::edit::RowEdit;
use crate::error::{EngineError, Result};
use crate::key::SessionKey;

#[derive(Default)]
pub(super) struct State {
    row: Row,
    leaf: Option<EntryId>,
    /// The number of the last message.
    last_number: u32,
    /// Until its first change, a session is only a key.
    exists: bool,
    /// Set while only the store knows what a change has left.
    is_stale: bool,
    revision: Revision,
    era: Era,
    pub cache: Cache,
}

/// A change that has been made in memory, and has yet to be stored.
pub(super) struct Applied {
    pub write: Write,
    /// With their ids and parents.
    pub entries: Vec<Arc<Entry>>,
}

impl State {
    /// Takes what the store has.
    pub fn load(&mut self, stored: Option<StoredSession>) {
        *self = Self { revision: self.revision, era: self.era, ..Self::default() };
        if let Some(StoredSession { row, leaf, last_number }) = stored {
            (self.row, self.leaf, self.last_number, self.exists) = (row, leaf, last_number, true);
        }
    }

    pub fn row(&self) -> &Row {
        &self.row
    }

    pub fn leaf(&self) -> Option<&EntryId> {
        self.leaf.as_ref()
    }

    pub fn last_number(&self) -> u32 {
        self.last_number
    }

    pub fn exists(&self) -> bool {
        self.exists
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub fn era(&self) -> Era {
        self.era
    }

    /// On an error, nothing has changed.
    pub fn apply(&mut self, key: &SessionKey, change: Change, now: i64) -> Result<Applied> {
        self.check(key, &change)?;
        self.revision.0 += 1;
        Ok(match change {
            Change::Append { entries, edits } => {
                let transcript = self.edit(edits, now);
                let entries = self.link(entries);
                self.write(key, transcript, entries, now)
            }
            Change::Graft { entries, leaf, edits } => {
                let transcript = self.edit(edits, now);
                self.leaf = leaf.or(self.leaf.take());
                self.write(key, transcript, entries, now)
            }
            Change::Create { row, parent, entries } => {
                self.row = *row;
                let transcript = self.start_transcript(parent, &entries, now);
                self.write(key, Some(transcript), entries, now)
            }
            Change::Succeed { parent, entries } => {
                let transcript = self.start_transcript(Some(parent), &entries, now);
                self.write(key, Some(transcript), entries, now)
            }
            Change::Reset { row, entries, .. } => {
                self.era.0 += 1;
                self.row = *row;
                let transcript = self.start_transcript(None, &entries, now);
                self.write(key, Some(transcript), entries, now)
            }
            Change::Rewind { session_id, leaf, entries, context_tokens, .. } => {
                (self.row.session_id, self.leaf, self.cache) = (session_id, leaf, Cache::default());
                self.row.usage.context_tokens = Some(context_tokens);
                let entries = self.link(entries);
                self.write(key, None, entries, now)
            }
            Change::Import(end) => {
                let replaces = self.exists && end.row.as_ref().is_some_and(|row| row.session_id != self.row.session_id);
                self.leave_to_store(Write::Import(end), replaces)
            }
            Change::MoveTo(other) => {
                self.leave_to_store(Write::MoveTranscripts { from: key.to_string(), to: other.to_string() }, true)
            }
            Change::Delete { archives, .. } => self.leave_to_store(Write::Delete(archives), true),
        })
    }

    fn check(&self, key: &SessionKey, change: &Change) -> Result<()> {
        assert!(!self.is_stale, "the state must be read again before another change");
        if let Change::Reset { turn, .. } | Change::Rewind { turn, .. } | Change::Delete { turn, .. } = change {
            assert_eq!(*turn.key, *key, "the turn is another session's");
        }
        let writable = || key.history_owner().check_writable();
        let check_all = |edits: &[RowEdit]| edits.iter().try_for_each(|edit| edit.check(&self.row));
        match change {
            Change::Append { entries, edits } if !entries.is_empty() => writable().and(check_all(edits)),
            Change::Append { edits, .. } | Change::Graft { edits, .. } => check_all(edits),
            Change::Create { .. } if self.exists => {
                let problem = format!("the session {key} already exists");
                Err(EngineError::conflict(problem, "choose another key, or give none"))
            }
            Change::Succeed { .. } | Change::Rewind { .. } | Change::Delete { .. } if !self.exists => {
                Err(EngineError::NoSession(key.to_string()))
            }
            Change::Create { .. } | Change::Succeed { .. } | Change::Reset { .. } | Change::Rewind { .. } => writable(),
            Change::Delete { archived_at, .. } if *archived_at != self.revision => Err(StoreError::Changed.into()),
            Change::Delete { .. } | Change::Import(_) | Change::MoveTo(_) => Ok(()),
        }
    }

    /// Gives the session's first transcript, if this is its first change.
    fn edit(&mut self, edits: Vec<RowEdit>, now: i64) -> Option<NewTranscript> {
        edits.into_iter().for_each(|edit| edit.apply(&mut self.row, now));
        (!self.exists).then(|| self.name_transcript(Header::new(uuid::Uuid::new_v4().to_string()), now))
    }

    fn start_transcript(&mut self, parent: Option<Parent>, entries: &[Arc<Entry>], now: i64) -> NewTranscript {
        let mut header = Header::new(uuid::Uuid::new_v4().to_string());
        if let Some(parent) = parent {
            header.parent_session = Some(parent.session_id);
            header.extra.extend(parent.entry_id.map(|id| (PARENT_ENTRY.into(), id.into())));
            self.last_number = parent.last_number;
        }
        self.leaf = entries.iter().rfind(|entry| !entry.is_side()).map(|entry| entry.id.clone());
        self.cache = Cache::default();
        self.name_transcript(header, now)
    }

    fn name_transcript(&mut self, header: Header, now: i64) -> NewTranscript {
        self.exists = true;
        self.row.session_id.clone_from(&header.id);
        self.row.lineage.session_started_at.get_or_insert(now);
        NewTranscript { header, last_number: self.last_number }
    }

    /// Chains entries at the leaf, and numbers those that have no id.
    fn link(&mut self, entries: Vec<Entry>) -> Vec<Arc<Entry>> {
        let link = |mut entry: Entry| {
            if entry.id.is_empty() {
                self.last_number += 1;
                entry.id = Entry::numbered_id(self.last_number);
            }
            entry.parent_id = self.leaf.replace(entry.id.clone());
            Arc::new(entry)
        };
        entries.into_iter().map(link).collect()
    }

    fn write(
        &mut self,
        key: &SessionKey,
        new_transcript: Option<NewTranscript>,
        entries: Vec<Arc<Entry>>,
        now: i64,
    ) -> Applied {
        self.cache.extend_lives(&entries);
        self.last_number = self.last_number.max(Entry::last_number(&entries));
        self.row.updated_at = now;
        let (key, row, leaf) = (key.to_string(), self.row.clone(), self.leaf.clone());
        let write = SessionWrite { key, row, new_transcript, entries: entries.clone(), leaf };
        Applied { write: Write::Session(write.into()), entries }
    }

    fn leave_to_store(&mut self, write: Write, ends_era: bool) -> Applied {
        self.is_stale = true;
        self.era.0 += u64::from(ends_era);
        Applied { write, entries: Vec::new() }
    }
}
