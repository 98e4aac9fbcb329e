//! Reads and searches what is stored, straight from the store. No session is loaded for it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersely_store::{Hit, PageEnd, SearchScope, Store, StoreError, TranscriptInfo};
use tersely_transcript::{Entry, EntryId, Role};

use crate::error::{EngineError, Result};
use crate::key::SessionKey;
use crate::recall::MAX_HITS;
use crate::session::Stores;

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 5000;

#[derive(Debug, Clone, Default, Deserialize, utoipa::IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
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

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchHit {
    pub key: String,
    /// The transcript that holds it, which may be from before a reset.
    pub session_id: String,
    pub entry_id: EntryId,
    #[schema(value_type = String)]
    pub role: Role,
    pub timestamp: String,
    pub snippet: String,
}

impl From<Hit> for SearchHit {
    fn from(Hit { key, session_id, entry_id, role, timestamp, snippet, .. }: Hit) -> Self {
        Self { key, session_id, entry_id, role, timestamp, snippet }
    }
}

#[derive(Clone)]
pub struct History {
    stores: Stores,
}

impl History {
    pub(crate) fn new(stores: Stores) -> Self {
        Self { stores }
    }

    /// One page costs the same however long the history is.
    pub async fn page(&self, key: &SessionKey, query: HistoryQuery) -> Result<HistoryPage> {
        let limit = query.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
        let end = match (query.all, query.before, query.until) {
            (true, before, _) => PageEnd::Written { before },
            (false, Some(before), _) => PageEnd::Before(before),
            (false, None, Some(entry_id)) => PageEnd::Near { entry_id, ahead: query.ahead.unwrap_or(0).min(limit) },
            (false, None, None) => PageEnd::Leaf,
        };
        let page = self.store_of(key).await?.page(key.as_str(), query.session_id.as_deref(), end, limit).await?;
        let page = page.ok_or_else(|| EngineError::NoSession(key.to_string()))?;
        let withheld = query.withheld.then(|| withheld(&page.entries));
        Ok(HistoryPage { entries: page.entries, next: page.next, withheld })
    }

    pub async fn entry(&self, key: &SessionKey, session_id: Option<&str>, id: EntryId) -> Result<Arc<Entry>> {
        let (store, transcript) = self.transcript(key, session_id).await?;
        let entry = store.entries(&transcript.header.id, std::slice::from_ref(&id)).await?.pop();
        Ok(entry.ok_or(StoreError::NoEntry(id))?)
    }

    /// The key's present transcript, or an earlier one of the same key, and the store that has it.
    pub async fn transcript(
        &self,
        key: &SessionKey,
        session_id: Option<&str>,
    ) -> Result<(Arc<dyn Store>, TranscriptInfo)> {
        let store = self.store_of(key).await?;
        let transcript = store.transcript_of(key.as_str(), session_id).await?;
        Ok((store, transcript.ok_or_else(|| EngineError::NoSession(key.to_string()))?))
    }

    /// For an operator: searches one key, with its history from before resets, or everything.
    pub async fn search(&self, query: &str, key: Option<&SessionKey>, limit: usize) -> Result<Vec<SearchHit>> {
        let scope = key.map_or(SearchScope::Everything, |key| SearchScope::Key(key.to_string()));
        let (mut hits, limit) = (Vec::new(), limit.min(MAX_HITS));
        for agent in key.map_or_else(|| self.stores.agents(), |key| vec![key.agent().to_owned()]) {
            if let Some(store) = self.stores.existing(&agent).await? {
                hits.extend(store.search(query, scope.clone(), limit).await?);
            }
        }
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        // A successor transcript repeats the tail of the one before.
        let mut seen = HashSet::new();
        hits.retain(|hit| seen.insert((hit.key.clone(), hit.entry_id.clone(), hit.timestamp.clone())));
        Ok(hits.into_iter().take(limit).map(SearchHit::from).collect())
    }

    async fn store_of(&self, key: &SessionKey) -> Result<Arc<dyn Store>> {
        let store = self.stores.existing(key.agent()).await?.ok_or_else(|| EngineError::NoSession(key.to_string()))?;
        if !key.history_owner().waits_for_writes() {
            store.settled().await;
        }
        Ok(store)
    }
}

fn withheld(lines: &[Box<RawValue>]) -> Vec<EntryId> {
    let entries = lines.iter().filter_map(|line| serde_json::from_str::<Entry>(line.get()).ok());
    entries.filter(|entry| entry.message().is_some() && entry.outgoing().is_none()).map(|entry| entry.id).collect()
}
