//! Lists a session's branches, and moves its leaf: back for a rewind, or across to another branch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_compaction::{Plan, recount};
use tersely_store::{Hidden, Store, TranscriptInfo};
use tersely_transcript::{Body, Entry, EntryId, Extra, Live, Reason, View};

use super::copy::on_chain;
use crate::compact::{Authors, CompactOptions, Runner};
use crate::error::Result;
use crate::history::History;
use crate::key::SessionKey;
use crate::request::{RequestSpec, ResolvedRequest};
use crate::session::{Branch, Change, Sessions};
use crate::settings::CurrentSettings;
use crate::tuning::{BRANCH_SUMMARY_SCALE, INSERT_FRACTION, MAX_BRANCH_QUOTE};

const MAX_BRANCHES: u32 = 200;
const PREVIEW_CHARS: usize = 120;
/// How far back from a branch's end its preview is looked for.
const PREVIEW_DEPTH: usize = 16;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BranchEnd {
    pub leaf_id: EntryId,
    /// Whether the session goes on from here.
    pub active: bool,
    pub timestamp: String,
    /// The start of the last thing said.
    pub preview: String,
}

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LeafMove {
    /// The entry to go on from; null for an empty branch.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub entry_id: Option<EntryId>,
    /// Tell the model what happened on the branch that is left.
    #[serde(default)]
    pub summarize: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct MovedLeaf {
    pub leaf_id: Option<EntryId>,
    pub summary: Option<String>,
}

#[derive(Clone)]
pub struct Branches {
    sessions: Sessions,
    history: History,
    settings: CurrentSettings,
    runner: Runner,
}

impl Branches {
    pub(crate) fn new(sessions: Sessions, history: History, settings: CurrentSettings, runner: Runner) -> Self {
        Self { sessions, history, settings, runner }
    }

    /// The active branch, and then the newest of the others.
    pub async fn list(&self, key: &SessionKey) -> Result<Vec<BranchEnd>> {
        let (store, TranscriptInfo { header, leaf, .. }) = self.history.transcript(key, None).await?;
        let mut others = store.branch_ends(&header.id, MAX_BRANCHES).await?;
        others.retain(|end| Some(&end.id) != leaf.as_ref() && !matches!(end.body, Body::Leaf { .. }));
        let mut listed = Vec::new();
        for end in store.entries(&header.id, leaf.as_slice()).await?.into_iter().chain(others) {
            listed.push(BranchEnd {
                active: Some(&end.id) == leaf.as_ref(),
                leaf_id: end.id.clone(),
                timestamp: end.timestamp.clone(),
                preview: preview(&*store, &header.id, end).await?,
            });
        }
        Ok(listed)
    }

    pub async fn move_leaf(&self, key: &SessionKey, asked: LeafMove) -> Result<MovedLeaf> {
        key.history_owner().check_writable()?;
        let session = self.sessions.get(key).await?;
        let turn = session.between_turns().await?;
        let locked = session.lock().await?;
        let (branch, session_id) = (Branch::of_turn(&locked, &turn), locked.row().session_id.clone());
        let target = match asked.entry_id {
            Some(id) => on_chain(locked.settled_store().await, &session_id, id).await?,
            None => None,
        };
        let left = locked.leaf().filter(|_| asked.summarize).cloned();
        drop(locked);
        let summary = match &left {
            Some(left) => branch.abortable(self.summarize(&branch, left, target.as_deref())).await?,
            None => None,
        };

        let live = session.store().live(&session_id, target.as_deref(), Hidden::Nothing).await?;
        let body = left.zip(summary.clone()).map(|(from_id, summary)| Body::BranchSummary {
            from_id,
            summary,
            extra: Extra::new(),
        });
        let entries = Vec::from_iter(body.map(Entry::new));
        let leaf_id = entries.last().map(|entry| entry.id.clone()).or(target.clone());
        let context_tokens = View::of(&live).tokens();
        // What an extension says of the branch that is left must land there.
        let _between_events = branch.delivery_ticket().wait().await;
        branch
            .lock()
            .await?
            .finish(Change::Rewind { turn: &turn, session_id, leaf: target, entries, context_tokens })
            .await?;
        Ok(MovedLeaf { leaf_id, summary })
    }

    /// An account of what leads to `left` and not to `target`, from whoever writes compactions.
    async fn summarize(&self, branch: &Branch, left: &str, target: Option<&str>) -> Result<Option<String>> {
        let row = branch.lock().await?.row().clone();
        let request =
            ResolvedRequest::for_session(self.settings.get(), branch.key(), &row, RequestSpec::default()).await?;
        let mut wanted = self.runner.plan_request(branch, &request, Reason::Manual, true).await?;
        let ((store, session_id), room) = (branch.transcript().await?, wanted.budget.room());
        let tail = store.branch_since(&session_id, left, target, room).await?;
        wanted.budget.limits.threshold = wanted.budget.limits.threshold.min(BRANCH_SUMMARY_SCALE);

        let mut account = None;
        if let Ok(plan) =
            Plan::new(Arc::new(Live { tail: tail.clone(), leaf: Some(left.into()), ..Live::default() }), wanted)
        {
            let options = CompactOptions { preview: true, ..CompactOptions::default() };
            // Without the record, which would present the abandoned request as still open.
            account = self.runner.run(branch, &request, plan, Authors::Usual(&options)).await?.account;
        }
        // A branch that is too short to summarise, or for which every provider failed, is quoted.
        let quoted = || recount(&tail, MAX_BRANCH_QUOTE.min(room / INSERT_FRACTION));
        let text = account.filter(|text| !text.is_empty()).unwrap_or_else(quoted);
        Ok(Some(text).filter(|text| !text.trim().is_empty()))
    }
}

async fn preview(store: &dyn Store, session_id: &str, mut entry: Arc<Entry>) -> Result<String> {
    for _ in 0..PREVIEW_DEPTH {
        let text = entry.message().map(|message| message.text()).unwrap_or_default();
        if !text.trim().is_empty() {
            return Ok(text.trim().chars().take(PREVIEW_CHARS).collect());
        }
        let Some(parent) = store.entries(session_id, entry.parent_id.as_slice()).await?.pop() else { break };
        entry = parent;
    }
    Ok(String::new())
}
