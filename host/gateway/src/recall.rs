//! Reaches what compaction took out of the context: search over the originals, and reading one.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tersely_formats::harness::request::CallSource;
use tersely_formats::wire::Tool;
use tersely_store::{Hit, SearchScope, StoreError};
use tersely_transcript::{Entry, EntryId, Role, tokens};

use crate::branch::Branch;
use crate::proxy::Place;
use crate::{Gateway, GatewayError, Result, SessionKey};

const MAX_HITS: usize = 200;
const TOOL_HITS: usize = 8;
/// Tokens in one answer to `expand`.
const MAX_PAGE: u32 = 4000;
/// How long a call waits for the end of the reply that made it.
const REPLY_WAIT: Duration = Duration::from_secs(120);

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
        // A successor transcript repeats the tail of the one before.
        let mut seen = HashSet::new();
        hits.retain(|hit| seen.insert((hit.key.clone(), hit.entry_id.clone(), hit.timestamp.clone())));
        Ok(hits.into_iter().take(limit).map(SearchHit::from).collect())
    }

    /// For a model that calls over MCP: the originals of the history that made the call, and no other.
    ///
    /// With a key, only that session can be reached, and a call that cannot be traced reaches its present branch.
    pub async fn recall(
        &self,
        key: Option<&SessionKey>,
        source: Option<CallSource<'_>>,
        arguments: &Value,
    ) -> Result<Recall> {
        let key = match key {
            Some(key) => Some(self.with_provider(key).await?),
            None => None,
        };
        let traced = match source.filter(|_| key.as_ref().is_none_or(SessionKey::is_proxy)) {
            Some(source) => {
                tokio::time::timeout(REPLY_WAIT, self.threads.caller(source, arguments)).await.ok().flatten()
            }
            None => None,
        };
        match (traced.filter(|place| key.as_ref().is_none_or(|key| *key == place.key)), key) {
            (Some(place), _) => self.recall_at(place).await,
            (None, Some(key)) => {
                let branch = Branch::current(self.session(&key).await?).await?;
                let tip = branch.tip(&branch.lock().await?);
                Ok(Recall::new(branch, tip))
            }
            (None, None) => Err(GatewayError::invalid(
                "this call cannot be traced to a conversation that goes through Tersely",
                "call the tool again, or start the agent with `tersely run`",
            )),
        }
    }

    /// A thread's history, also from before its agent's own compactions. A subagent reaches the main one too.
    async fn recall_at(&self, place: Place) -> Result<Recall> {
        let branch = Branch::at(self.session(&place.key).await?, place.tip.clone());
        let main = self.threads.place(&place.main_thread).filter(|main| main.key == place.key);
        let tags = [&place.thread, &place.main_thread].map(|thread| self.tag(thread));
        let earlier = branch.row().await?.earlier_branches.into_iter().filter(|earlier| tags.contains(&earlier.thread));
        let mut tips = vec![place.tip];
        tips.extend(main.map(|main| main.tip).into_iter().chain(earlier.map(|earlier| earlier.tip)));
        tips.dedup();
        // The session may have been reset since.
        let tips = branch
            .read(|tree| Ok(tips.into_iter().filter(|tip| tree.contains(tip).unwrap_or(false)).collect()))
            .await?;
        Ok(Recall { branch, tips })
    }

    /// Compares hashes, which takes the same time for any guess.
    pub fn is_recall_token(&self, key: &SessionKey, shown: &str) -> bool {
        blake3::hash(shown.as_bytes()) == blake3::hash(recall_token(&self.token, key).as_bytes())
    }

    /// `proxy:*:NAME` is the proxy's session of that name, with whichever provider it was last used.
    async fn with_provider(&self, key: &SessionKey) -> Result<SessionKey> {
        let Some(name) = key.rest().strip_prefix("proxy:*:") else { return Ok(key.clone()) };
        let mut latest = (i64::MIN, key.clone());
        for provider in self.models().providers() {
            let key = SessionKey::of_proxy(provider, name)?;
            match self.session(&key).await {
                Err(GatewayError::NoSession(_)) => {}
                session => {
                    let used = session?.lock().await?.row.updated_at;
                    latest = if used > latest.0 { (used, key) } else { latest };
                }
            }
        }
        Ok(latest.1)
    }
}

/// A token that opens recall for one session and nothing else, and so can be handed to an agent.
pub fn recall_token(daemon_token: &str, key: &SessionKey) -> String {
    let secret = blake3::derive_key("tersely recall token", daemon_token.as_bytes());
    blake3::keyed_hash(&secret, key.as_str().as_bytes()).to_string()
}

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

    pub fn declaration(self) -> Tool {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        let (name, description, required, properties) = match self {
            Self::Search => ("search", include_str!("../prompts/search-tool.md"), "query", json!({ "query": text })),
            Self::Expand => {
                ("expand", include_str!("../prompts/expand-tool.md"), "id", json!({ "id": text, "offset": number }))
            }
        };
        let parameters = json!({ "type": "object", "properties": properties, "required": [required] });
        Tool { name: name.into(), description: description.trim().into(), parameters }
    }
}

/// The entries that lead to any of `tips`, of which the present one is first.
pub struct Recall {
    branch: Branch,
    tips: Vec<EntryId>,
}

impl Recall {
    pub(crate) fn new(branch: Branch, tip: Option<EntryId>) -> Self {
        Self { branch, tips: Vec::from_iter(tip) }
    }

    /// The answer to a model's call, sized for its window if that is known.
    pub async fn answer(&self, tool: RecallTool, arguments: &Value, window: Option<u32>) -> Result<String> {
        let text = |name: &str| {
            let missing = || GatewayError::invalid(format!("`{name}` must be given, as text"), "call the tool again");
            arguments[name].as_str().ok_or_else(missing)
        };
        match tool {
            RecallTool::Search => self.search_text(text("query")?).await,
            RecallTool::Expand => {
                let limit = window.map_or(MAX_PAGE, |window| MAX_PAGE.min(window / 8));
                // Small models write numbers as text, or with a fraction.
                let offset = arguments["offset"].as_f64().or_else(|| arguments["offset"].as_str()?.trim().parse().ok());
                self.expand_text(text("id")?, offset.unwrap_or(0.0) as usize, limit).await
            }
        }
    }

    async fn search_text(&self, query: &str) -> Result<String> {
        let line = |hit: &Hit| format!("[{}] {:?}: {}", hit.entry_id, hit.role, hit.snippet);
        // The call itself holds every word of the query, and would be the best hit.
        let last = self.entries(Vec::from_iter(self.tips.first().cloned())).await?.pop();
        let call = last.filter(|entry| entry.message().is_some_and(|message| message.calls().next().is_some()));
        let mut before = Self { branch: self.branch.clone(), tips: self.tips.clone() };
        if let Some(call) = call {
            before.tips.splice(..1, call.parent_id.clone());
        }
        let lines: Vec<_> = before.hits(query, TOOL_HITS).await?.iter().map(line).collect();
        Ok(if lines.is_empty() { "Nothing matches. Try fewer or other words.".into() } else { lines.join("\n") })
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
        let scope = SearchScope::Branches { session_id: self.branch.row().await?.session_id, tips: self.tips.clone() };
        Ok(self.branch.session.store.search(query, scope, limit.min(MAX_HITS)).await?)
    }

    /// Those of `ids` that are within reach.
    pub(crate) async fn entries(&self, ids: Vec<EntryId>) -> Result<Vec<Arc<Entry>>> {
        let tips = self.tips.clone();
        self.branch.read(move |tree| tree.originals(&tips, &ids)).await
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
