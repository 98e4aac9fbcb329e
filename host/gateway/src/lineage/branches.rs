//! Lists a session's branches, and moves its leaf: back for a rewind, or across to another branch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_compaction::{Plan, recount};
use tersely_store::TranscriptTree;
use tersely_transcript::{Body, Entry, EntryId, Extra, Live, Reason, Tree};

use super::{on_chain, settle_at};
use crate::branch::Branch;
use crate::compact::Run;
use crate::history::refuse_proxy;
use crate::{CompactOptions, Gateway, Result, SessionKey};

const MAX_BRANCHES: u32 = 200;
const PREVIEW_CHARS: usize = 120;
/// How far back from a branch's end its preview is looked for.
const PREVIEW_DEPTH: usize = 16;
/// A summary is planned as for a context of at most this size, which gives it about 2,000 tokens.
const SUMMARY_SCALE: u32 = 22_000;
const MAX_RECOUNT: u32 = 2048;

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

impl Gateway {
    /// The active branch, and then the newest of the others.
    pub async fn branches(&self, key: &SessionKey) -> Result<Vec<BranchEnd>> {
        let read = self.read_transcript(key, None, |tree| {
            let leaf = tree.info()?.leaf;
            let is_other = |end: &Arc<Entry>| Some(&end.id) != leaf.as_ref() && !matches!(end.body, Body::Leaf { .. });
            let active = leaf.as_ref().map(|id| tree.require(id)).transpose()?;
            let describe = |end: Arc<Entry>| {
                let (leaf_id, timestamp) = (end.id.clone(), end.timestamp.clone());
                Ok(BranchEnd {
                    active: Some(&leaf_id) == leaf.as_ref(),
                    leaf_id,
                    timestamp,
                    preview: preview(tree, end),
                })
            };
            active.into_iter().chain(tree.ends(MAX_BRANCHES)?.into_iter().filter(is_other)).map(describe).collect()
        });
        read.await
    }

    pub async fn move_leaf(self: &Arc<Self>, key: &SessionKey, request: LeafMove) -> Result<MovedLeaf> {
        refuse_proxy(key)?;
        let session = self.session(key).await?;
        let _turn = self.between_turns(&session).await?;
        let branch = Branch::at_leaf(session.clone());
        let target = match request.entry_id {
            Some(id) => branch.read(move |tree| on_chain(tree, &id)).await?,
            None => None,
        };
        let left = branch.lock().await?.leaf.clone().filter(|_| request.summarize);
        let summary = match left.clone() {
            Some(left) => branch.abortable(self.summarize_branch(&branch, left, target.clone())).await?,
            None => None,
        };

        let mut locked = branch.lock().await?;
        settle_at(&mut locked, target).await?;
        let entry = left.zip(summary.clone());
        let entry =
            entry.map(|(from_id, summary)| Entry::new(Body::BranchSummary { from_id, summary, extra: Extra::new() }));
        let ((_, pending), leaf_id) = (locked.append(entry.into_iter().collect()), locked.leaf.clone());
        drop(locked);
        pending.await?;
        Ok(MovedLeaf { leaf_id, summary })
    }

    /// An account of what leads to `left` and not to `target`, from whoever writes compactions.
    async fn summarize_branch(
        self: &Arc<Self>,
        branch: &Branch,
        left: EntryId,
        target: Option<EntryId>,
    ) -> Result<Option<String>> {
        let key = &branch.session.key;
        let setting = self.setting(key, self.model_of(key, &branch.row().await?, None)?, 0, None).await?;
        let mut request = self.request(branch, &setting, Reason::Manual, true).await?;
        let (room, leaf) = (request.budget.room(), Some(left.clone()));
        let tail = branch.read(move |tree| tree.abandoned(&left, target.as_deref(), room)).await?;
        request.budget.limits.threshold = request.budget.limits.threshold.min(SUMMARY_SCALE);

        let mut account = None;
        if let Ok(plan) = Plan::new(Arc::new(Live { tail: tail.clone(), leaf, ..Live::default() }), request) {
            let options = CompactOptions { preview: true, ..CompactOptions::default() };
            // Without the record, which would present the abandoned request as still open.
            account = self.run(branch, &setting, plan, Run { options, after: None }).await?.account;
        }
        // A branch that is too short to summarise, or for which every provider failed, is quoted.
        let text = account.filter(|text| !text.is_empty()).unwrap_or_else(|| recount(&tail, MAX_RECOUNT.min(room / 8)));
        Ok(Some(text).filter(|text| !text.trim().is_empty()))
    }
}

fn preview(tree: &TranscriptTree, end: Arc<Entry>) -> String {
    let back = std::iter::successors(Some(end), |entry| tree.entry(entry.parent_id.as_ref()?).ok()?);
    let said = |entry: Arc<Entry>| Some(entry.message()?.text().trim().chars().take(PREVIEW_CHARS).collect::<String>());
    back.take(PREVIEW_DEPTH).filter_map(said).find(|text| !text.is_empty()).unwrap_or_default()
}
