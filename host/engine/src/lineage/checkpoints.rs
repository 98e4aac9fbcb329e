//! A checkpoint is a compaction entry. Restoring it, or branching from it, goes back to just before it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_store::{Hidden, Store, StoredCompaction};
use tersely_transcript::{Attempt, Entry, EntryId, Reason, View};

use super::fork::{ForkPoint, Forks};
use crate::compact::{opens_transcript, undo_of};
use crate::error::{EngineError, Result};
use crate::key::SessionKey;
use crate::session::{Branch, Change, Locked, Sessions};
use crate::summary::SessionSummary;

const MAX_CHECKPOINTS: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub id: EntryId,
    /// The transcript in which it was made.
    pub session_id: String,
    pub timestamp: String,
    /// The last entry that it covers.
    pub anchor_id: Option<EntryId>,
    /// These two are null for a compaction that another program wrote.
    pub provider: Option<String>,
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
    pub stand_in: bool,
    pub tokens_before: u32,
    pub tokens_after: Option<u32>,
    pub summary: String,
    #[schema(value_type = Vec<Object>)]
    pub attempts: Vec<Attempt>,
    pub undone: bool,
    /// Whether it is the compaction in force.
    pub active: bool,
}

impl Checkpoint {
    fn of(session_id: &str, StoredCompaction { entry, is_undone }: StoredCompaction, active: bool) -> Self {
        let made = entry.compaction().cloned().unwrap_or_default();
        let by = made.provenance.as_ref();
        Self {
            id: entry.id.clone(),
            session_id: session_id.into(),
            timestamp: entry.timestamp.clone(),
            anchor_id: entry.anchor_id.clone(),
            provider: by.map(|by| by.provider.clone()),
            reason: by.map(|by| by.reason),
            stand_in: by.is_some_and(|by| by.stand_in),
            attempts: by.map(|by| by.attempts.clone()).unwrap_or_default(),
            tokens_before: made.tokens_before,
            tokens_after: made.tokens_after,
            summary: made.summary,
            undone: is_undone,
            active,
        }
    }
}

#[derive(Clone)]
pub struct Checkpoints {
    sessions: Sessions,
    forks: Forks,
}

impl Checkpoints {
    pub(crate) fn new(sessions: Sessions, forks: Forks) -> Self {
        Self { sessions, forks }
    }

    /// The newest compactions of every branch since the last reset, newest first.
    pub async fn list(&self, key: &SessionKey) -> Result<Vec<Checkpoint>> {
        let branch = Branch::current(&self.sessions.lock(key).await?);
        let in_force = branch.live().await?.compaction.as_ref().map(|entry| entry.id.clone());
        let (store, present) = branch.transcript().await?;
        let mut found: Vec<Checkpoint> = Vec::new();
        for session_id in predecessors(store, key, &present).await? {
            for stored in store.compactions(&session_id, MAX_CHECKPOINTS.saturating_sub(found.len()) as u32).await? {
                // A successor opens with a copy; the original has the history.
                found.retain(|copy| copy.id != stored.entry.id);
                let active = Some(&stored.entry.id) == in_force.as_ref();
                found.push(Checkpoint::of(&session_id, stored, active));
            }
        }
        Ok(found)
    }

    /// Puts the session back as it was just before this compaction. What came later stays a branch.
    pub async fn restore(&self, key: &SessionKey, id: EntryId) -> Result<SessionSummary> {
        key.history_owner().check_writable()?;
        let session = self.sessions.get(key).await?;
        let turn = session.between_turns().await?;
        let _between_events = session.delivery_ticket().wait().await;
        let locked = session.lock().await?;
        let (session_id, checkpoint) = find(&locked, id).await?;
        let (store, leaf) = (session.store(), checkpoint.parent_id.clone());
        let made_at = store.sequence(&session_id, &checkpoint.id).await?;

        // Later compactions serve this branch too, if they cover nothing beyond it.
        let (mut undone, mut entries) = (Vec::new(), Vec::new());
        let live = loop {
            let live = store.live(&session_id, leaf.as_deref(), Hidden::These(undone.clone())).await?;
            let Some(in_force) = live.compaction.as_ref().filter(|entry| !opens_transcript(entry)) else { break live };
            if store.sequence(&session_id, &in_force.id).await? < made_at {
                break live;
            }
            undone.push(in_force.id.clone());
            entries.push(undo_of(in_force));
        };
        let context_tokens = View::of(&live).tokens();
        locked.finish(Change::Rewind { turn: &turn, session_id, leaf, entries, context_tokens }).await
    }

    /// Forks the session as it was just before this compaction.
    pub async fn fork(&self, key: &SessionKey, id: EntryId, child: Option<String>) -> Result<SessionSummary> {
        let (session_id, compaction) = find(&self.sessions.lock(key).await?, id).await?;
        self.forks.fork_at(key, ForkPoint::Before { session_id, compaction }, child, None).await
    }
}

/// The transcript that holds a checkpoint's originals, and its entry there.
async fn find(locked: &Locked, id: EntryId) -> Result<(String, Arc<Entry>)> {
    let (store, mut oldest) = (locked.settled_store().await, None);
    for session_id in predecessors(store, locked.session().key(), &locked.row().session_id).await? {
        let entry = store.entries(&session_id, std::slice::from_ref(&id)).await?.pop();
        oldest = entry.filter(|entry| entry.compaction().is_some()).map(|entry| (session_id, entry)).or(oldest);
    }
    let (session_id, entry) = oldest.ok_or(EngineError::NoCheckpoint(id))?;
    if opens_transcript(&entry) {
        let hint = "restore it in the session that this one was forked from, or import the archive that holds them";
        return Err(EngineError::conflict("the originals of that summary are not in this session", hint));
    }
    Ok((session_id, entry))
}

/// This transcript, and those of the same key that it succeeded, newest first.
async fn predecessors(store: &dyn Store, key: &SessionKey, present: &str) -> Result<Vec<String>> {
    let mut unseen: HashSet<_> = store.transcript_ids(key.as_str()).await?.into_iter().collect();
    let (mut line, mut next) = (Vec::new(), Some(present.to_owned()));
    while let Some(session_id) = next.and_then(|id| unseen.take(&id)) {
        next = store.transcript(&session_id).await?.header.parent_session;
        line.push(session_id);
    }
    Ok(line)
}
