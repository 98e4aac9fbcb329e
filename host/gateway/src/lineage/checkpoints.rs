//! A checkpoint is a compaction entry. Restoring it, or branching from it, goes back to just before it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_store::{Reader, Store, TranscriptTree};
use tersely_transcript::{Attempt, Entry, EntryId, Marker, Reason, Tree};

use super::fork::Start;
use super::{ForkOptions, settle_at};
use crate::history::refuse_proxy;
use crate::session::Locked;
use crate::{Gateway, GatewayError, Result, SessionKey, SessionSummary};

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
    fn of(tree: &TranscriptTree, session_id: &str, entry: &Entry) -> tersely_store::Result<Self> {
        let undo = Some(Marker::Undo { compaction_id: entry.id.clone() });
        let beside = tree.anchored(entry.anchor_id.as_ref().unwrap_or(&entry.id))?;
        let made = entry.compaction().cloned().unwrap_or_default();
        let by = made.provenance.as_ref();
        Ok(Self {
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
            undone: beside.iter().any(|other| other.marker() == undo),
            active: false,
        })
    }
}

impl Gateway {
    /// The newest compactions of every branch since the last reset, newest first.
    pub async fn checkpoints(&self, key: &SessionKey) -> Result<Vec<Checkpoint>> {
        let session = self.session(key).await?;
        let mut locked = session.lock().await?;
        let (leaf, present) = (locked.leaf.clone(), locked.row.session_id.clone());
        let active = locked.live(leaf).await?.compaction.as_ref().map(|entry| entry.id.clone());
        drop(locked);
        session.store.settled().await;
        let read = session.store.read(move |reader| {
            let mut found: Vec<Checkpoint> = Vec::new();
            for session_id in predecessors(reader, present)? {
                let tree = reader.transcript(&session_id)?;
                for entry in tree.compactions(MAX_CHECKPOINTS.saturating_sub(found.len()) as u32)? {
                    // A successor opens with a copy; the original has the history.
                    found.retain(|copy| copy.id != entry.id);
                    let active = Some(&entry.id) == active.as_ref();
                    found.push(Checkpoint { active, ..Checkpoint::of(&tree, &session_id, &entry)? });
                }
            }
            Ok(found)
        });
        Ok(read.await?)
    }

    /// Puts the session back as it was just before this compaction. What came later stays a branch.
    pub async fn restore(&self, key: &SessionKey, id: EntryId) -> Result<SessionSummary> {
        refuse_proxy(key)?;
        let session = self.session(key).await?;
        let _turn = self.between_turns(&session).await?;
        let mut locked = session.lock().await?;
        let (session_id, checkpoint) = find(&session.store, &locked, id).await?;
        locked.resume_transcript(session_id, checkpoint.parent_id.clone()).await?;
        // Later compactions serve this branch too, if they cover nothing beyond it.
        while let leaf = locked.leaf.clone()
            && let Some(later) = locked.live(leaf).await?.compaction.clone()
            && later.timestamp >= checkpoint.timestamp
            && !opens_transcript(&later)
        {
            let mut undo = Entry::new(Marker::Undo { compaction_id: later.id.clone() });
            undo.anchor_id = later.anchor_id.clone();
            locked.append(vec![undo]).1.await?;
        }
        let leaf = locked.leaf.clone();
        settle_at(&mut locked, leaf).await?;
        locked.finish().await
    }

    /// Forks the session as it was just before this compaction.
    pub async fn branch_from(
        self: &Arc<Self>,
        key: &SessionKey,
        id: EntryId,
        child: Option<String>,
    ) -> Result<SessionSummary> {
        let session = self.session(key).await?;
        let (session_id, compaction) = find(&session.store, &session.lock().await?, id).await?;
        let options = ForkOptions { key: child, ..ForkOptions::default() };
        self.fork_from(key, Some(Start::Before { session_id, compaction }), options).await
    }
}

/// The transcript that holds a checkpoint's originals, and its entry there.
async fn find(store: &Store, locked: &Locked<'_>, id: EntryId) -> Result<(String, Arc<Entry>)> {
    let present = locked.row.session_id.clone();
    store.settled().await;
    let read = store.read(move |reader| {
        let mut oldest = None;
        for session_id in predecessors(reader, present)? {
            let entry = reader.transcript(&session_id)?.entry(&id)?.filter(|entry| entry.compaction().is_some());
            oldest = entry.map(|entry| (session_id, entry)).or(oldest);
        }
        Ok(oldest.ok_or(GatewayError::NoCheckpoint(id)))
    });
    let (session_id, entry) = read.await??;
    if opens_transcript(&entry) {
        let hint = "restore it in the session that this one was forked from, or import the archive that holds them";
        return Err(GatewayError::conflict("the originals of that summary are not in this session", hint));
    }
    Ok((session_id, entry))
}

fn opens_transcript(compaction: &Entry) -> bool {
    compaction.anchor_id.as_ref() == Some(&compaction.id)
}

/// This transcript, and those of the same key that it succeeded, newest first.
fn predecessors(reader: &Reader, present: String) -> tersely_store::Result<Vec<String>> {
    let info = reader.transcript(&present)?.info()?;
    let mut unseen: HashSet<_> = reader.transcripts_of(&info.key)?.into_iter().collect();
    let (mut line, mut next) = (Vec::new(), Some(present));
    while let Some(session_id) = next.and_then(|id| unseen.take(&id)) {
        next = reader.transcript(&session_id)?.info()?.header.parent_session;
        line.push(session_id);
    }
    Ok(line)
}
