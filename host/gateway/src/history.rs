//! Appends a caller's messages to a session, and reads its entries back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersely_formats::harness;
use tersely_store::{StoreError, TranscriptTree};
use tersely_transcript::{Body, Entry, EntryId, Marker, Message, Origin, Tree};

use crate::branch::Branch;
use crate::reset::Arrival;
use crate::turn::resend;
use crate::{Gateway, GatewayError, Result, SessionKey};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 5000;
const MAX_FORKS: u32 = 64;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Appended {
    pub session_id: String,
    /// One for each stored message.
    pub entry_ids: Vec<EntryId>,
}

#[derive(Debug, Clone, Default, Deserialize, utoipa::IntoParams)]
#[serde(rename_all = "camelCase", default)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// At most 5000; 50 if unset.
    pub limit: Option<usize>,
    /// An entry's id, such as the last page's `next`: the page ends just before it.
    pub before: Option<EntryId>,
    /// An entry's id: the page ends with it, on its own branch.
    pub until: Option<EntryId>,
    /// With `until`: the page ends up to this many entries after it instead, on its newest branch.
    pub ahead: Option<usize>,
    /// Every entry in the order written, not only the present branch.
    pub all: bool,
    /// One of the key's earlier transcripts.
    pub session_id: Option<String>,
    /// Also say which of the messages no model gets.
    pub withheld: bool,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct HistoryPage {
    /// Oldest first.
    #[schema(value_type = Vec<Object>)]
    pub entries: Vec<Box<RawValue>>,
    /// Null on the oldest page.
    pub next: Option<EntryId>,
    /// If asked for: the page's messages that no model gets, such as OpenClaw's notices and commands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Vec<EntryId>>,
}

impl Gateway {
    /// Appends messages at the leaf, creating the session if need be. They are on disk on return.
    pub async fn append(
        &self,
        key: &SessionKey,
        mut messages: Vec<Message>,
        idempotency_key: Option<String>,
    ) -> Result<Appended> {
        resend::check_key(idempotency_key.as_deref())?;
        messages.iter_mut().for_each(|message| message.idempotency_key.clone_from(&idempotency_key));
        self.append_entries(key, messages.into_iter().map(Entry::unnumbered).collect()).await
    }

    /// As [`Gateway::append`], for entries that have ids of their own.
    pub async fn append_entries(&self, key: &SessionKey, mut entries: Vec<Entry>) -> Result<Appended> {
        refuse_proxy(key)?;
        let session = self.session_slot(key)?;
        let request = entries.last().and_then(|entry| entry.message()?.idempotency_key.clone());
        let spoken =
            entries.iter().position(|entry| entry.message().is_some_and(|m| harness::origin(m) == Origin::Person));
        if spoken.is_some() {
            self.greet_between_turns(&session, Arrival { idempotency_key: request.as_deref(), resumes: None }).await?;
        }
        let branch = Branch::at_leaf(session);
        let mut locked = branch.session.lock_or_create().await?;
        let session_id = locked.row.session_id.clone();
        if let Some(request) = request {
            let stored = locked.read(move |tree| tree.of_request(&request)).await?;
            let content = |entry: &Entry| entry.message().map(|message| message.full_text());
            if stored.last().is_some_and(|last| content(last) != entries.last().and_then(content)) {
                return Err(resend::reused_key());
            } else if !stored.is_empty() {
                return Ok(Appended { session_id, entry_ids: stored.iter().map(|entry| entry.id.clone()).collect() });
            }
        }
        let (is_start, row) = (locked.leaf.is_none() && !entries.is_empty(), &mut locked.row);
        let messages = || entries.iter().filter_map(Entry::message);
        let added = messages().map(|message| tersely_transcript::tokens::of_message(message));
        row.context_tokens = Some(added.fold(row.context_tokens.unwrap_or(0), u32::saturating_add));
        if let Some(at) = spoken {
            entries.splice(at..at, crate::system_events::take(row));
            row.last_interaction_at = Some(self.now());
        }
        let (entries, pending) = locked.append(entries);
        drop(locked);
        pending.await?;

        if !self.plugins.extensions().is_empty() {
            let setting = self.setting(key, self.model_of(key, &branch.row().await?, None)?, 0, None).await?;
            self.notify_added(&branch, &setting, &entries, is_start).await?;
        }
        let given = entries.iter().filter(|entry| entry.message().is_some());
        Ok(Appended { session_id, entry_ids: given.map(|entry| entry.id.clone()).collect() })
    }

    /// Reads one page straight from the store, however long the history is.
    pub async fn history(&self, key: &SessionKey, query: HistoryQuery) -> Result<HistoryPage> {
        let says_withheld = query.withheld;
        let limit = query.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
        let page = self.read_transcript(key, query.session_id, move |tree| match (query.all, query.before) {
            (true, before) => tree.written_page(before.as_deref(), limit),
            (false, Some(before)) => tree.branch_page(tree.parent(&before)?, limit),
            (false, None) => match query.until {
                Some(until) => {
                    tree.branch_page(Some(descend(tree, until, query.ahead.unwrap_or(0).min(limit))?), limit)
                }
                None => tree.branch_page(tree.info()?.leaf, limit),
            },
        });
        let page = page.await?;
        let withheld = says_withheld.then(|| withheld(&page.entries));
        Ok(HistoryPage { entries: page.entries, next: page.next, withheld })
    }

    pub async fn entry(&self, key: &SessionKey, session_id: Option<String>, id: EntryId) -> Result<Arc<Entry>> {
        self.read_transcript(key, session_id, move |tree| tree.entry(&id)?.ok_or(StoreError::NoEntry(id))).await
    }

    /// Has every later summary quote an entry of the present branch, or stops that.
    pub async fn pin(&self, key: &SessionKey, entry_id: EntryId, pinned: bool) -> Result<Vec<EntryId>> {
        let branch = Branch::current(self.session(key).await?).await?;
        let (tip, ids) = (branch.live().await?.leaf.clone().unwrap_or_default(), [entry_id.clone()]);
        let is_said = move |tree: &TranscriptTree| {
            Ok(tree.require(&ids[0])?.outgoing().is_some() && !tree.on_branch(&tip, &ids)?.is_empty())
        };
        if !branch.read(is_said).await? {
            return Err(StoreError::NoEntry(entry_id).into());
        }
        branch.commit(vec![Entry::new(Marker::Pin { entry_id, pinned })], |_| ()).await?;
        Ok(branch.live().await?.pins())
    }

    /// Reads the key's present transcript, or an earlier one of the same key.
    pub(crate) async fn read_transcript<T: Send + 'static>(
        &self,
        key: &SessionKey,
        session_id: Option<String>,
        work: impl FnOnce(&TranscriptTree) -> tersely_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let missing = || GatewayError::NoSession(key.to_string());
        let (store, name) = (self.existing_store(key.agent())?.ok_or_else(missing)?, key.to_string());
        if key.is_proxy() {
            // The proxy does not wait for its writes.
            store.settled().await;
        }
        let read = store.read(move |reader| {
            let Some(session_id) = session_id.or(reader.row(&name)?.map(|row| row.session_id)) else { return Ok(None) };
            let tree = reader.transcript(&session_id)?;
            if tree.info()?.key == name { work(&tree).map(Some) } else { Err(StoreError::NoTranscript(session_id)) }
        });
        read.await?.ok_or_else(missing)
    }
}

fn withheld(lines: &[Box<RawValue>]) -> Vec<EntryId> {
    let entries = lines.iter().filter_map(|line| serde_json::from_str::<Entry>(line.get()).ok());
    entries.filter(|entry| entry.message().is_some() && entry.outgoing().is_none()).map(|entry| entry.id).collect()
}

/// The entry that many steps below `id`, or the end of its branch, taking the newest way at each fork.
fn descend(tree: &TranscriptTree, mut id: EntryId, steps: usize) -> tersely_store::Result<EntryId> {
    for _ in 0..steps {
        let goes_on = |child: &Arc<Entry>| !child.is_side() && !matches!(child.body, Body::Leaf { .. });
        let Some(child) = tree.children(Some(&id), MAX_FORKS)?.into_iter().rfind(goes_on) else { break };
        id.clone_from(&child.id);
    }
    Ok(id)
}

pub(crate) fn refuse_proxy(key: &SessionKey) -> Result<()> {
    if key.is_proxy() {
        return Err(GatewayError::conflict(
            "this session's history belongs to a client of the proxy",
            "use another key",
        ));
    }
    Ok(())
}
