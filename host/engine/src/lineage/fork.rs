//! Starts a session as a copy of another's branch: for a thread, a subagent or an operator.

use std::sync::Arc;

use serde::Deserialize;
use tersely_models::Target;
use tersely_store::{Hidden, Row, Store};
use tersely_transcript::{Body, Entry, EntryId, View};
use tokio::time::Instant;

use super::copy::{copy_live, last_covered, on_chain};
use crate::compact::AutoCompactor;
use crate::error::Result;
use crate::key::SessionKey;
use crate::request::{RequestSpec, ResolvedRequest};
use crate::session::{Branch, Change, Locked, ModelName, Parent, Session, Sessions, inherited_preferences};
use crate::settings::CurrentSettings;
use crate::summary::SessionSummary;
use crate::tuning::{MAX_FORK_TOKENS, MAX_SUMMARY_WAIT};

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

/// Where a fork leaves its parent.
pub(super) enum ForkPoint {
    Leaf,
    Entry(EntryId),
    /// Just before a compaction was made in this transcript.
    Before {
        session_id: String,
        compaction: Arc<Entry>,
    },
}

#[derive(Clone)]
pub struct Forks {
    sessions: Sessions,
    settings: CurrentSettings,
    compactor: AutoCompactor,
}

impl Forks {
    pub(crate) fn new(sessions: Sessions, settings: CurrentSettings, compactor: AutoCompactor) -> Self {
        Self { sessions, settings, compactor }
    }

    /// Waits for the parent's running turn, so that the child does not start halfway through it.
    pub async fn fork(&self, key: &SessionKey, options: ForkOptions) -> Result<SessionSummary> {
        self.fork_at(key, options.entry_id.map_or(ForkPoint::Leaf, ForkPoint::Entry), options.key, options.model).await
    }

    /// Starts a thread from its conversation as that is now. It is a conflict if the thread exists.
    pub async fn start_thread(&self, parent: Locked, thread: &Arc<Session>) -> Result<SessionSummary> {
        self.create(Source::of(parent), ForkPoint::Leaf, thread, None).await
    }

    pub(super) async fn fork_at(
        &self,
        key: &SessionKey,
        point: ForkPoint,
        child: Option<String>,
        model: Option<String>,
    ) -> Result<SessionSummary> {
        let made_up = || format!("agent:{}:fork:{}", key.agent(), Entry::random_id());
        let child = key.sibling(&child.unwrap_or_else(made_up))?;
        child.history_owner().check_writable()?;
        let model = model.map(|name| self.settings.get().models.target(&name)).transpose()?;
        let parent = self.sessions.get(key).await?;
        let turn = parent.between_turns().await?;
        let source = Source::of(parent.lock().await?);
        drop(turn);
        self.create(source, point, &self.sessions.slot(&child).await?, model).await
    }

    async fn create(
        &self,
        source: Source,
        point: ForkPoint,
        child: &Arc<Session>,
        model: Option<Target>,
    ) -> Result<SessionSummary> {
        let Source { session, row, leaf, mut parent } = source;
        let store = &**session.store();
        store.settled().await;
        let (tip, hidden) = match point {
            ForkPoint::Leaf => (leaf, Hidden::Nothing),
            ForkPoint::Entry(id) => (on_chain(store, &parent.session_id, id).await?, Hidden::Nothing),
            ForkPoint::Before { session_id, compaction } => {
                parent.session_id = session_id;
                (compaction.parent_id.clone(), Hidden::WrittenFrom(compaction.id.clone()))
            }
        };
        let Copied { entries, last_shared, tokens } = copy_branch(store, &parent.session_id, tip, hidden).await?;
        parent.entry_id = last_shared;

        let mut own = Row { preferences: inherited_preferences(&row), ..Row::default() };
        (own.lineage.forked_from_parent, own.lineage.parent_session_key) =
            (Some(true), Some(session.key().to_string()));
        (own.usage.context_tokens, own.inbox.has_setup) = (Some(tokens), row.inbox.has_setup);
        if let Some(ModelName { provider, id }) = model.as_ref().map(ModelName::from) {
            (own.preferences.provider_override, own.preferences.model_override) = (Some(provider), Some(id));
        }
        let locked = child.lock_or_new().await?;
        let (branch, settings) = (Branch::current(&locked), self.settings.get());
        let created = locked.finish(Change::Create { row: own.into(), parent: Some(parent), entries }).await?;
        if tokens <= MAX_FORK_TOKENS || !settings.agent(child.key().agent()).compaction.enabled {
            return Ok(created);
        }
        let request = ResolvedRequest::lenient(settings, child.key(), &created.row, RequestSpec::default()).await?;
        branch
            .abortable(self.compactor.compact_now(&branch, &request, false, Instant::now() + MAX_SUMMARY_WAIT))
            .await?;
        Ok(branch.lock().await?.summary())
    }
}

/// A parent as it was at one moment.
struct Source {
    session: Arc<Session>,
    row: Row,
    leaf: Option<EntryId>,
    parent: Parent,
}

impl Source {
    fn of(locked: Locked) -> Self {
        Self {
            session: locked.session().clone(),
            row: locked.row().clone(),
            leaf: locked.leaf().cloned(),
            parent: locked.as_parent(None),
        }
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

async fn copy_branch(store: &dyn Store, session_id: &str, tip: Option<EntryId>, hidden: Hidden) -> Result<Copied> {
    let Some(tip) = tip else { return Ok(Copied::default()) };
    let live = store.live(session_id, Some(&tip), hidden.clone()).await?;
    let (last_shared, entries) = match store.whole_branch(session_id, &tip, hidden, MAX_FORK_TOKENS).await? {
        Some(entries) => (entries.first().map(|root| root.id.clone()), entries),
        None => (last_covered(&live), copy_live(store, session_id, &live).await?),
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
