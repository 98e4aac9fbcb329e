//! Reaches what compaction took out of the context: search over the originals, and reading one.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tersely_store::{Hit, SearchScope, StoreError};
use tersely_transcript::{Entry, EntryId, Role, Tree, tokens};

use crate::branch::Branch;
use crate::{Gateway, Result, SessionKey};

pub const SEARCH_TOOL: &str = include_str!("../prompts/search-tool.md");
pub const EXPAND_TOOL: &str = include_str!("../prompts/expand-tool.md");

const MAX_HITS: usize = 200;
const TOOL_HITS: usize = 8;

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

impl Gateway {
    /// For an operator: searches one key, with its history from before resets, or everything.
    pub async fn search(&self, query: &str, key: Option<&SessionKey>, limit: usize) -> Result<Vec<SearchHit>> {
        let scope = key.map_or(SearchScope::Everything, |key| SearchScope::Key(key.to_string()));
        let (mut hits, limit) = (Vec::new(), limit.min(MAX_HITS));
        for agent in key.map_or_else(|| self.home.agents(), |key| vec![key.agent().to_owned()]) {
            if let Some(store) = self.existing_store(&agent)? {
                hits.extend(store.search(query, scope.clone(), limit).await?);
            }
        }
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(hits.into_iter().take(limit).map(SearchHit::from).collect())
    }

    /// For a model: the originals of the session's present branch, and no other.
    pub async fn recall(&self, key: &SessionKey) -> Result<Recall> {
        let branch = Branch::current(self.session(key).await?).await?;
        let tip = branch.tip(&branch.lock().await?);
        Ok(Recall::new(branch, tip))
    }
}

/// The entries from a branch's root to `tip`.
pub struct Recall {
    branch: Branch,
    tip: Option<EntryId>,
}

impl Recall {
    pub(crate) fn new(branch: Branch, tip: Option<EntryId>) -> Self {
        Self { branch, tip }
    }

    /// The answer to a model's `search` call.
    pub async fn search_text(&self, query: &str) -> Result<String> {
        let line = |hit: &Hit| format!("[{}] {:?}: {}", hit.entry_id, hit.role, hit.snippet);
        let lines: Vec<_> = self.hits(query, TOOL_HITS).await?.iter().map(line).collect();
        Ok(if lines.is_empty() { "Nothing matches. Try fewer or other words.".into() } else { lines.join("\n") })
    }

    /// The answer to a model's `expand` call: at most `limit` tokens of an entry, from a byte offset.
    pub async fn expand_text(&self, id: &str, offset: usize, limit: u32) -> Result<String> {
        let id = id.trim_matches(['[', ']', ' ']).to_owned();
        let entries = self.entries(vec![id.clone()]).await?;
        let text = entries.first().and_then(|entry| entry.outgoing()).ok_or(StoreError::NoEntry(id))?.full_text();
        let start = text.floor_char_boundary(offset);
        let page = tokens::head(&text[start..], limit);
        Ok(match start + page.len() {
            end if end < text.len() => format!("{page}\n[There is more: call again with offset {end}]"),
            _ => page.to_owned(),
        })
    }

    async fn hits(&self, query: &str, limit: usize) -> Result<Vec<Hit>> {
        let Some(tip) = self.tip.clone() else { return Ok(Vec::new()) };
        let scope = SearchScope::Branch { session_id: self.branch.row().await?.session_id, tip };
        Ok(self.branch.session.store.search(query, scope, limit.min(MAX_HITS)).await?)
    }

    /// Those of `ids` that are on the branch.
    pub(crate) async fn entries(&self, ids: Vec<EntryId>) -> Result<Vec<Arc<Entry>>> {
        let Some(tip) = self.tip.clone() else { return Ok(Vec::new()) };
        let read = self.branch.read(move |tree| {
            let on_branch = tree.on_branch(&tip, &ids)?;
            ids.iter().filter(|id| on_branch.contains(*id)).filter_map(|id| tree.entry(id).transpose()).collect()
        });
        read.await
    }
}

#[async_trait]
impl tersely_sandbox::History for Recall {
    async fn search(&self, query: &str, limit: u32) -> std::result::Result<Vec<(EntryId, String)>, String> {
        let hits = self.hits(query, limit as usize).await.map_err(|error| error.to_string())?;
        Ok(hits.into_iter().map(|hit| (hit.entry_id, hit.snippet)).collect())
    }

    async fn read(&self, ids: &[EntryId]) -> std::result::Result<Vec<Arc<Entry>>, String> {
        self.entries(ids.to_vec()).await.map_err(|error| error.to_string())
    }
}
