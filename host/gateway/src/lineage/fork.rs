//! Starts a session as a copy of another's branch: for a thread, a subagent or an operator.

use std::sync::Arc;

use serde::Deserialize;
use tersely_store::{Row, TranscriptTree};
use tersely_transcript::{Body, Entry, EntryId, Live, View};
use tokio::sync::MutexGuard;
use tokio::time::Instant;

use super::{copy, on_chain};
use crate::branch::Branch;
use crate::compact::MAX_WAIT;
use crate::history::refuse_proxy;
use crate::patch::preferences;
use crate::session::{Parent, Session};
use crate::{Gateway, GatewayError, Result, SessionKey, SessionPatch, SessionSummary};

/// A longer branch is not copied whole: the child starts from a compacted context.
const MAX_TOKENS: u32 = 100_000;

#[derive(Debug, Clone, Default, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ForkOptions {
    /// The new session's key, such as `subagent:<id>`; one is made up if unset.
    pub key: Option<String>,
    /// The last entry to copy; the leaf if unset.
    pub entry_id: Option<EntryId>,
    /// `provider/id`, in place of the parent's model.
    pub model: Option<String>,
}

/// Where a fork leaves its parent, if not at the leaf.
pub(crate) enum Start {
    Entry(EntryId),
    /// Just before a compaction was made in this transcript.
    Before {
        session_id: String,
        compaction: Arc<Entry>,
    },
}

impl Gateway {
    /// Waits for the parent's running turn, so that the child does not start halfway through it.
    pub async fn fork(self: &Arc<Self>, key: &SessionKey, mut options: ForkOptions) -> Result<SessionSummary> {
        let start = options.entry_id.take().map(Start::Entry);
        self.fork_from(key, start, options).await
    }

    pub(super) async fn fork_from(
        self: &Arc<Self>,
        key: &SessionKey,
        start: Option<Start>,
        options: ForkOptions,
    ) -> Result<SessionSummary> {
        let made_up = || format!("agent:{}:fork:{}", key.agent(), Entry::random_id());
        let child_key = key.sibling(&options.key.unwrap_or_else(made_up))?;
        refuse_proxy(&child_key)?;
        options.model.as_ref().map(|name| self.models().target(name)).transpose()?;
        let parent = self.session(key).await?;
        let turn = self.between_turns(&parent).await?;
        if !self.fork_into(&parent, &self.session_slot(&child_key)?, start, Some(turn)).await? {
            let problem = format!("the session {child_key} already exists");
            return Err(GatewayError::conflict(problem, "choose another key, or give none"));
        }
        self.patch(&child_key, SessionPatch { model: options.model.map(Some), ..SessionPatch::default() }).await
    }

    /// False if the child exists already. The parent's `turn` is let go as soon as its leaf is known.
    pub(crate) async fn fork_into(
        self: &Arc<Self>,
        parent: &Session,
        child: &Arc<Session>,
        start: Option<Start>,
        turn: Option<MutexGuard<'_, ()>>,
    ) -> Result<bool> {
        let (row, leaf, numbered) = parent.lock().await.map(|now| (now.row.clone(), now.leaf.clone(), now.numbered))?;
        drop(turn);
        let source = match &start {
            Some(Start::Before { session_id, .. }) => session_id.clone(),
            _ => row.session_id.clone(),
        };
        let session_id = source.clone();
        parent.store.settled().await;
        let read = parent.store.read(move |reader| {
            let tree = reader.transcript(&session_id)?;
            match start {
                None => copy_branch(&tree, leaf),
                Some(Start::Entry(id)) => copy_branch(&tree, on_chain(&tree, &id)?),
                Some(Start::Before { compaction, .. }) => {
                    copy_branch(&tree.before(&compaction.id)?, compaction.parent_id.clone())
                }
            }
        });
        let Copied { entries, last_shared, tokens } = read.await?;
        let row = Row {
            forked_from_parent: Some(true),
            parent_session_key: Some(parent.key.to_string()),
            context_tokens: Some(tokens),
            has_setup: row.has_setup,
            ..preferences(&row)
        };
        let source = Parent { session_id: source, entry_id: last_shared, numbered };
        if !child.create(row.clone(), Some(source), entries).await? {
            return Ok(false);
        }
        if tokens > MAX_TOKENS && self.config().agent(child.key.agent()).compaction.enabled {
            let (branch, key) = (Branch::at_leaf(child.clone()), &child.key);
            let setting = self.setting(key, self.model_of(key, &row, None).unwrap_or_default(), 0, None).await?;
            branch.abortable(self.wait_for_room(&branch, &setting, false, Instant::now() + MAX_WAIT)).await?;
        }
        Ok(true)
    }
}

#[derive(Default)]
struct Copied {
    entries: Vec<Arc<Entry>>,
    /// Where a search of the child's history goes on in the parent's.
    last_shared: Option<EntryId>,
    /// The size of the child's context.
    tokens: u32,
}

fn copy_branch(tree: &TranscriptTree, tip: Option<EntryId>) -> tersely_store::Result<Copied> {
    let Some(tip) = tip else { return Ok(Copied::default()) };
    let live = Live::of(tree, Some(&tip))?;
    let (last_shared, entries) = match tree.whole_branch(&tip, MAX_TOKENS)? {
        Some(entries) => (entries.first().map(|root| root.id.clone()), entries),
        None => (copy::last_covered(&live), copy::of_live(tree, &live)?),
    };
    let entries = entries.into_iter().map(without_idempotency_key).collect();
    Ok(Copied { entries, last_shared, tokens: View::of(&live).tokens() })
}

/// The child's requests are its own, whatever keys the parent's had.
fn without_idempotency_key(mut entry: Arc<Entry>) -> Arc<Entry> {
    if entry.message().is_some_and(|message| message.idempotency_key.is_some())
        && let Body::Message { message, .. } = &mut Arc::make_mut(&mut entry).body
    {
        Arc::make_mut(message).idempotency_key = None;
    }
    entry
}
