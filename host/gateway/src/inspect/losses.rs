//! Which of the user's lines, and which exact names, a summary did not keep.
//!
//! Something survives if the model can still read it: in the summary, in the messages that were kept
//! beside it, or in the instructions. Names count where the user or the agent wrote them; those that
//! only a tool printed would drown the rest.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_compaction::{holds_name, names_in};
use tersely_engine::runtime::blocking;
use tersely_engine::{EngineError, Result};
use tersely_formats::harness;
use tersely_store::{Store, StoreError, TranscriptInfo};
use tersely_transcript::{Entry, EntryId, Origin};

use super::stretch::Stretch;
use crate::tuning::MAX_SEARCHES;

/// More than any window holds.
const MAX_KEPT_TOKENS: u32 = 2_000_000;
const LISTED_NAMES: usize = 300;
const MAX_SUMMARY_BYTES: usize = 1 << 20;

/// A stored compaction, or a preview of one.
#[derive(Debug, Deserialize, utoipa::ToSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum LossQuery {
    /// `sessionId` names one of the key's earlier transcripts.
    #[serde(rename_all = "camelCase")]
    Stored { compaction_id: EntryId, session_id: Option<String> },
    /// Both fields are the preview's.
    #[serde(rename_all = "camelCase")]
    Preview { anchor_id: EntryId, summary: String },
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Losses {
    /// The lines that the user typed or pasted, looked for word for word.
    pub lines: Survival,
    /// Distinct paths, symbols, ids and URLs.
    pub names: Survival,
    /// The 300 that came up most often, in that order.
    pub lost_names: Vec<LostName>,
    /// The entries that lost something, oldest first.
    pub entries: Vec<EntryLosses>,
    /// False if the summary covers older entries than those examined.
    pub whole: bool,
}

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Survival {
    pub total: usize,
    pub kept: usize,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LostName {
    pub name: String,
    /// In how many entries it came up, and the newest of them.
    pub mentions: usize,
    pub entry_id: EntryId,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EntryLosses {
    pub entry_id: EntryId,
    pub lines: Vec<String>,
    pub names: Vec<String>,
}

impl LossQuery {
    pub(super) fn session_id(&self) -> Option<&str> {
        match self {
            Self::Stored { session_id, .. } => session_id.as_deref(),
            Self::Preview { .. } => None,
        }
    }
}

impl Losses {
    pub(super) async fn find(store: &dyn Store, transcript: &TranscriptInfo, query: LossQuery) -> Result<Self> {
        let session_id = &transcript.header.id;
        let (summary, anchor, tip) = match query {
            LossQuery::Preview { summary, .. } if summary.len() > MAX_SUMMARY_BYTES => {
                return Err(EngineError::invalid(
                    "the summary is larger than 1 MiB",
                    "pass the `summary` of a preview",
                ));
            }
            LossQuery::Preview { anchor_id, summary } => (summary, Some(anchor_id), transcript.leaf.clone()),
            LossQuery::Stored { compaction_id, .. } => {
                let entry = store.entries(session_id, std::slice::from_ref(&compaction_id)).await?.pop();
                let stored =
                    entry.and_then(|entry| Some((entry.compaction()?.summary.clone(), entry.anchor_id.clone())));
                let (summary, anchor) = stored.ok_or_else(|| StoreError::NoEntry(compaction_id.clone()))?;
                (summary, anchor, Some(compaction_id))
            }
        };
        let kept = match tip {
            Some(tip) => store.branch_since(session_id, &tip, anchor.as_deref(), MAX_KEPT_TOKENS).await?,
            None => Vec::new(),
        };
        let covered = Stretch::ending_at(store, transcript, anchor).await?;
        blocking(move || Ok(Self::of(&covered, &summary, &kept))).await
    }

    fn of(covered: &Stretch, summary: &str, kept: &[Arc<Entry>]) -> Self {
        let instructions = covered.entries.iter().filter_map(|entry| entry.outgoing()).filter(|m| m.is_instruction());
        let readable = instructions.chain(kept.iter().filter_map(|entry| entry.outgoing()));
        let readable = readable.fold(summary.to_owned(), |all, message| all + "\n" + &message.full_text());
        let readable = single_spaced(&readable);

        let mut losses = Self { whole: covered.is_whole, ..Self::default() };
        // A name that survived has no value.
        let mut names = HashMap::<String, Option<LostName>>::new();
        for (entry_id, message) in covered.entries.iter().rev().filter_map(|e| Some((&e.id, e.outgoing()?))) {
            let (text, is_users) = match harness::origin(message) {
                Origin::Person => (harness::meaning(message).typed(), true),
                Origin::Model => (message.full_text(), false),
                Origin::Harness | Origin::Tool => continue,
            };
            let mut lost = EntryLosses { entry_id: entry_id.clone(), lines: Vec::new(), names: Vec::new() };
            for line in text.lines().map(str::trim).filter(|line| is_users && !line.is_empty()).take(MAX_SEARCHES) {
                losses.lines.total += 1;
                if holds_name(&readable, &single_spaced(line)) {
                    losses.lines.kept += 1
                } else {
                    lost.lines.push(line.into())
                }
            }
            let mut distinct = HashSet::new();
            for name in names_in(&text).filter(|name| distinct.insert(*name)).take(MAX_SEARCHES) {
                let unmet = || LostName { name: name.into(), mentions: 0, entry_id: entry_id.clone() };
                if let Some(name) =
                    names.entry(name.into()).or_insert_with(|| (!holds_name(&readable, name)).then(unmet))
                {
                    name.mentions += 1;
                    lost.names.push(name.name.clone());
                }
            }
            if !lost.lines.is_empty() || !lost.names.is_empty() {
                losses.entries.push(lost);
            }
            if losses.lines.total + names.len() >= MAX_SEARCHES {
                losses.whole = false;
                break;
            }
        }
        losses.entries.reverse();
        losses.names = Survival { total: names.len(), kept: names.values().filter(|lost| lost.is_none()).count() };
        losses.lost_names = names.into_values().flatten().collect();
        losses.lost_names.sort_by(|a, b| b.mentions.cmp(&a.mentions).then_with(|| a.name.cmp(&b.name)));
        losses.lost_names.truncate(LISTED_NAMES);
        losses
    }
}

fn single_spaced(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
