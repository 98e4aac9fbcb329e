//! Reaches what compaction took out of the context: search over the originals, and reading one.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tersely_formats::wire::Tool;
use tersely_store::{AFTER_HITS, Hit, SearchScope, StoreError};
use tersely_transcript::{Entry, EntryId, tokens};

use crate::error::{EngineError, Result};
use crate::session::Branch;
use crate::tuning::{INSERT_FRACTION, RECALL_HITS, RECALL_PAGE};

pub(crate) const MAX_HITS: usize = 200;

/// What a model is offered, in turns and over MCP.
#[derive(Debug, Clone, Copy)]
pub enum RecallTool {
    Search,
    Expand,
}

impl RecallTool {
    pub const ALL: [Self; 2] = [Self::Search, Self::Expand];
    /// What the tools are for, for an agent that lists its MCP servers before it loads their tools.
    pub const PURPOSE: &str = include_str!("../prompts/recall-server.md").trim_ascii();

    pub fn name(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Expand => "expand",
        }
    }

    pub fn declaration(self) -> Tool {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        let (description, required, properties) = match self {
            Self::Search => (include_str!("../prompts/search-tool.md"), "query", json!({ "query": text })),
            Self::Expand => (include_str!("../prompts/expand-tool.md"), "id", json!({ "id": text, "offset": number })),
        };
        let parameters = json!({ "type": "object", "properties": properties, "required": [required] });
        Tool { name: self.name().into(), description: description.trim().into(), parameters }
    }
}

/// The entries that lead to any of `tips`.
pub struct Recall {
    branch: Branch,
    tips: Vec<EntryId>,
}

impl Recall {
    pub fn new(branch: Branch, tips: impl IntoIterator<Item = EntryId>) -> Self {
        Self { branch, tips: Vec::from_iter(tips) }
    }

    /// The answer to a model's call, sized for its window if that is known.
    pub async fn answer(&self, tool: RecallTool, arguments: &Value, window: Option<u32>) -> Result<String> {
        let text = |name: &str| {
            let missing = || EngineError::invalid(format!("`{name}` must be given, as text"), "call the tool again");
            arguments[name].as_str().ok_or_else(missing)
        };
        match tool {
            RecallTool::Search => self.search_text(text("query")?).await,
            RecallTool::Expand => {
                let limit = window.map_or(RECALL_PAGE, |window| RECALL_PAGE.min(window / INSERT_FRACTION));
                // Small models write numbers as text, or with a fraction.
                let offset = arguments["offset"].as_f64().or_else(|| arguments["offset"].as_str()?.trim().parse().ok());
                self.expand_text(text("id")?, offset.unwrap_or(0.0) as usize, limit).await
            }
        }
    }

    async fn search_text(&self, query: &str) -> Result<String> {
        let line = |hit: &Hit| format!("[{}] {:?}: {}\n", hit.entry_id, hit.role, hit.snippet);
        let lines: String = self.hits(query, RECALL_HITS).await?.iter().map(line).collect();
        Ok(if lines.is_empty() { "Nothing matches. Try fewer or other words.".into() } else { lines + AFTER_HITS })
    }

    /// At most `limit` tokens of an entry, from a byte offset.
    async fn expand_text(&self, id: &str, offset: usize, limit: u32) -> Result<String> {
        let id = id.trim_matches(['[', ']', ' ']).to_owned();
        let entries = self.entries(vec![id.clone()]).await?;
        let text = entries.first().and_then(|entry| entry.outgoing()).ok_or(StoreError::NoEntry(id))?.full_text();
        let start = text.floor_char_boundary(offset);
        let page = tokens::head(&text[start..], limit);
        Ok(match start + page.len() {
            end if end < text.len() => format!("{page}\n[There is more: call again with offset {end}]"),
            end if page.is_empty() => format!("[The entry ends at offset {end}]"),
            _ => page.to_owned(),
        })
    }

    async fn hits(&self, query: &str, limit: usize) -> Result<Vec<Hit>> {
        let (store, session_id) = self.branch.transcript().await?;
        let scope = SearchScope::Branches { session_id, tips: self.tips.clone() };
        Ok(store.search(query, scope, limit.min(MAX_HITS)).await?)
    }

    /// Those of `ids` that are within reach.
    async fn entries(&self, ids: Vec<EntryId>) -> Result<Vec<Arc<Entry>>> {
        let (store, session_id) = self.branch.transcript().await?;
        Ok(store.originals(&session_id, &self.tips, &ids).await?)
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
