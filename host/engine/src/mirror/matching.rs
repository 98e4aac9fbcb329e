//! Maps a client's whole history onto the transcript tree.
//!
//! An entry's id is a hash of its parent's id and its own canonical content. So the same history
//! always finds the same entries, an edit becomes a branch, and nothing that hangs on an entry can
//! reach a request that does not hold everything before it.

use std::sync::Arc;

use tersely_formats::wire::Inbound;
use tersely_store::StoreError;
use tersely_transcript::{Entry, EntryId, Message, Role};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::altered::{may_be_altered, original_of};
use super::ids::{hashed_id, message_id, repeat_of};
use crate::error::{EngineError, Result};
use crate::session::{Change, Committed, Locked, Matches, RowEdit};
use crate::tuning::{HISTORY_SLICE_BYTES, MAX_REMEMBERED_GROUPS, MAX_SIBLINGS};

/// Goes down the tree, and gathers the entries that it lacks.
pub(super) struct Walk<'a> {
    locked: &'a mut Locked,
    moves_leaf: bool,
    tip: Option<EntryId>,
    added: Vec<Arc<Entry>>,
    /// How many of `added` have been committed.
    committed: usize,
    /// The groups that were decoded, to be remembered once their entries are committed.
    decoded: Vec<(u128, Arc<[EntryId]>)>,
}

impl<'a> Walk<'a> {
    pub fn new(locked: &'a mut Locked, tip: Option<EntryId>, moves_leaf: bool) -> Self {
        Self { locked, moves_leaf, tip, added: Vec::new(), committed: 0, decoded: Vec::new() }
    }

    pub fn tip(&self) -> EntryId {
        self.tip.clone().unwrap_or_default()
    }

    pub fn added(&self) -> &[Arc<Entry>] {
        &self.added
    }

    /// Gives the entries of each of the request's groups.
    pub async fn follow(&mut self, request: &Inbound<'_>) -> Result<Vec<Arc<[EntryId]>>> {
        if self.locked.matches().groups.len() > MAX_REMEMBERED_GROUPS.max(request.groups() * 4) {
            self.locked.settled_store().await;
            *self.locked.matches() = Matches::default();
        }
        let (mut groups, mut uncommitted_bytes) = (Vec::<Arc<[EntryId]>>::with_capacity(request.groups()), 0);
        for group in 0..request.groups() {
            let parent = groups.last().and_then(|ids| ids.last());
            let hash = xxh3_128_with_seed(request.raw(group).as_bytes(), parent.map_or(0, |id| xxh3_64(id.as_bytes())));
            let ids = match self.locked.matches().groups.get(&hash) {
                Some(ids) => ids.clone(),
                None => {
                    self.tip = parent.cloned();
                    let mut ids = Vec::new();
                    for message in request.decode(group).map_err(unreadable_message)? {
                        self.step(message, || reply_from(request, group + 1)).await?;
                        ids.push(self.tip());
                    }
                    let ids = Arc::<[EntryId]>::from(ids);
                    self.decoded.push((hash, ids.clone()));
                    ids
                }
            };
            groups.push(ids);
            uncommitted_bytes += if self.added.is_empty() { 0 } else { request.raw(group).len() };
            if uncommitted_bytes > HISTORY_SLICE_BYTES && group + 1 < request.groups() {
                uncommitted_bytes = 0;
                self.commit(Vec::new())?.stored.await?;
            }
        }
        self.tip = groups.last().and_then(|ids| ids.last()).cloned();
        Ok(groups)
    }

    /// Goes on to this message, which is added unless it is there.
    pub async fn step(&mut self, message: Message, next_reply: impl FnOnce() -> Option<Message>) -> Result<()> {
        let id = message_id(self.tip.as_deref().map(hashed_id), &message);
        // Below a new entry, everything is new.
        if self.added.is_empty() && self.is_stored(&id).await? {
            self.tip = Some(id);
            return Ok(());
        }
        let reply = may_be_altered(&message).then(next_reply).flatten();
        if let Some(reply) = reply.as_ref().filter(|_| self.added.is_empty() && self.locked.leaf().is_some())
            && let Some(original) = original_of(self.locked, self.tip.as_deref(), &message, reply).await?
        {
            self.tip = Some(original);
            return Ok(());
        }
        let mut entry = Entry::new(message);
        if reply.is_some() {
            entry.mark_backfilled();
        }
        self.add(id, entry);
        Ok(())
    }

    /// Gives a request that ends with a stored prompt a copy of its own to end at, beside the first.
    ///
    /// The reply is stored below the copy, under the id that it hashes to. So later requests find
    /// their way by that reply, with no look-up of their own.
    pub async fn repeat(&mut self, prompt: Message, parent: Option<EntryId>) -> Result<()> {
        let id = self.tip();
        match self.locked.session().retry().take_if(|unanswered| hashed_id(unanswered) == id) {
            Some(unanswered) if self.is_in_store(&unanswered).await? => self.tip = Some(unanswered),
            _ => {
                self.tip = parent;
                self.add(repeat_of(&id), Entry::new(prompt));
            }
        }
        Ok(())
    }

    /// Commits what is new, without waiting for the disk: the client holds the history, and would bring it again.
    pub fn finish(mut self, edits: Vec<RowEdit>) -> Result<Vec<Arc<Entry>>> {
        if !self.added.is_empty() || !edits.is_empty() || (self.moves_leaf && self.tip.as_ref() != self.locked.leaf()) {
            self.commit(edits)?;
        }
        // Only now, so that a request that is dropped halfway leaves no trace of entries never stored.
        self.locked.matches().groups.extend(self.decoded);
        Ok(self.added)
    }

    fn add(&mut self, id: EntryId, mut entry: Entry) {
        (entry.id, entry.parent_id) = (id.clone(), self.tip.replace(id));
        self.added.push(Arc::new(entry));
    }

    fn commit(&mut self, edits: Vec<RowEdit>) -> Result<Committed> {
        let entries = self.added[std::mem::replace(&mut self.committed, self.added.len())..].to_vec();
        // A transcript has a leaf once it has entries, which `is_stored` relies on.
        let leaf = self.tip.clone().filter(|_| self.moves_leaf || self.locked.leaf().is_none());
        let committed = self.locked.commit(Change::Graft { entries, leaf, edits })?;
        self.locked.matches().stored.extend(committed.entries.iter().map(|entry| entry.id.clone()));
        Ok(committed)
    }

    /// Whether the tip has this child.
    async fn is_stored(&mut self, id: &EntryId) -> Result<bool> {
        let stored = &self.locked.matches().stored;
        if self.tip.as_deref().is_some_and(|tip| stored.contains(hashed_id(tip))) {
            return Ok(stored.contains(id));
        }
        self.is_in_store(id).await
    }

    async fn is_in_store(&mut self, id: &EntryId) -> Result<bool> {
        let is_known = self.locked.matches().stored.contains(id);
        if is_known || self.locked.leaf().is_none() {
            return Ok(is_known);
        }
        match self.locked.session().store().contains(&self.locked.row().session_id, id).await {
            // It is still in the writer's queue, so the memory knows all of it.
            Err(StoreError::NoTranscript(_)) => Ok(false),
            found => Ok(found?),
        }
    }
}

/// The first reply in the groups from this one on. A bound keeps a long history with no replies linear.
pub(super) fn reply_from(request: &Inbound<'_>, first: usize) -> Option<Message> {
    let groups = (first..request.groups()).take(MAX_SIBLINGS as usize);
    groups.flat_map(|group| request.decode(group).unwrap_or_default()).find(|message| message.role == Role::Assistant)
}

pub fn unreadable_message(cause: tersely_formats::wire::WireError) -> EngineError {
    EngineError::invalid("a message cannot be read", cause.hint())
}
