//! Every way in which a session's row can change. Pure.

use serde_json::json;
use tersely_models::Target;
use tersely_store::{CompactionCycle, EarlierBranch, Labels, Row};
use tersely_transcript::Calibration;

use super::patch::{SessionPatch, archive};
use crate::error::Result;
use crate::tuning::MAX_FLUSH_FAILURES;

/// A full queue of system events loses its oldest.
const MAX_SYSTEM_EVENTS: usize = 20;
/// How many of an agent's own compactions recall reaches back through, in one session.
const MAX_EARLIER_BRANCHES: usize = 64;

#[derive(Debug, Clone)]
pub enum RowEdit {
    Patch(Box<SessionPatch>),
    Labels(Box<Labels>),
    /// In place of the agent's model, or none.
    ChooseModel(Option<ModelName>),
    Archive {
        reason: String,
    },

    /// `resumed` if the session was due for a reset, and is kept for this one message.
    PersonSpoke {
        resumed: bool,
    },
    HasSetup(bool),
    /// One that repeats the newest is not queued again.
    QueueSystemEvent(String),
    SystemEventsDelivered,

    ContextGrew(u32),
    ContextCounted {
        tokens: u32,
        window: Option<u32>,
    },
    RequestSent,
    /// What a provider's count has taught of this model's tokenizer.
    Calibrated {
        model: Option<ModelName>,
        window: Option<u32>,
        calibration: Calibration,
    },
    ForgetCalibration,
    Answered {
        input: u32,
        output: u32,
        context_tokens: u32,
        is_activity: bool,
    },

    Compacted {
        tokens_after: u32,
    },
    FlushSkipped {
        reason: &'static str,
    },
    FlushStarted,
    FlushEnded {
        cycle: u32,
        failure: Option<String>,
    },

    ClientThreshold(Option<u32>),
    KeepReachable(EarlierBranch),
}

/// A model as the row names it.
#[derive(Debug, Clone)]
pub struct ModelName {
    pub provider: String,
    pub id: String,
}

impl From<&Target> for ModelName {
    fn from(model: &Target) -> Self {
        Self { provider: model.provider().into(), id: model.id().into() }
    }
}

impl RowEdit {
    pub(super) fn check(&self, row: &Row) -> Result<()> {
        match self {
            Self::Patch(patch) => patch.check(row),
            _ => Ok(()),
        }
    }

    pub(super) fn apply(self, row: &mut Row, now: i64) {
        let Row { marks, preferences, inbox, usage, compactions, client, .. } = row;
        let parts = |model: Option<ModelName>| model.map(|model| (model.provider, model.id)).unzip();
        match self {
            Self::Patch(patch) => patch.apply(row, now),
            Self::Labels(labels) => row.labels = *labels,
            Self::ChooseModel(model) => {
                (preferences.provider_override, preferences.model_override) = parts(model);
                row.extra.shift_remove("modelOverrideSource");
            }
            Self::Archive { reason } => archive(marks, &reason, now),

            Self::PersonSpoke { resumed } => {
                (marks.archived_at, marks.archive_reason) = (None, None);
                (inbox.last_interaction_at, inbox.resumed) = (Some(now), resumed.then_some(true));
            }
            Self::HasSetup(has) => inbox.has_setup = has.then_some(true),
            Self::QueueSystemEvent(text) => push_bounded(&mut inbox.system_events, text, MAX_SYSTEM_EVENTS),
            Self::SystemEventsDelivered => inbox.system_events.clear(),

            Self::ContextGrew(tokens) => {
                usage.context_tokens = Some(usage.context_tokens.unwrap_or(0).saturating_add(tokens))
            }
            Self::ContextCounted { tokens, window } => {
                (usage.context_tokens, usage.context_window) = (Some(tokens), window)
            }
            Self::RequestSent => usage.last_request_at = Some(now),
            Self::Calibrated { model, window, calibration } => {
                (usage.model_provider, usage.model) = parts(model);
                (usage.context_window, usage.calibration) = (window, Some(calibration));
            }
            Self::ForgetCalibration => usage.calibration = None,
            Self::Answered { input, output, context_tokens, is_activity } => {
                *usage.input_tokens.get_or_insert(0) += u64::from(input);
                *usage.output_tokens.get_or_insert(0) += u64::from(output);
                *usage.total_tokens.get_or_insert(0) += u64::from(input) + u64::from(output);
                usage.context_tokens = Some(context_tokens);
                usage.last_activity_at = is_activity.then_some(now).or(usage.last_activity_at);
            }

            Self::Compacted { tokens_after } => {
                compactions.compaction_count += 1;
                usage.context_tokens = Some(tokens_after);
            }
            Self::FlushSkipped { reason } => {
                let cycle = compactions.compaction_count;
                compactions.memory_flush =
                    Some(json!({ "kind": "skipped", "compactionCount": cycle, "reason": reason }));
            }
            Self::FlushStarted => compactions.memory_flush_compaction_count = Some(compactions.compaction_count),
            Self::FlushEnded { cycle, failure: None } => {
                compactions.memory_flush_at = Some(now);
                compactions.memory_flush = Some(json!({ "kind": "succeeded", "compactionCount": cycle }));
            }
            Self::FlushEnded { cycle, failure: Some(reason) } => note_failed_flush(compactions, cycle, &reason),

            Self::ClientThreshold(tokens) => client.client_threshold = tokens,
            Self::KeepReachable(branch) => push_bounded(&mut client.earlier_branches, branch, MAX_EARLIER_BRANCHES),
        }
    }
}

fn push_bounded<T: PartialEq>(queue: &mut Vec<T>, item: T, most: usize) {
    queue.push(item);
    queue.dedup();
    queue.drain(..queue.len().saturating_sub(most));
}

/// Lets the cycle's flush be tried again, a few times.
fn note_failed_flush(noted: &mut CompactionCycle, cycle: u32, reason: &str) {
    let last = noted.memory_flush.as_ref().filter(|last| last["compactionCount"] == cycle);
    let failures = last.and_then(|last| last["failureCount"].as_u64()).unwrap_or(0) + 1;
    noted.memory_flush =
        Some(json!({ "kind": "failed", "compactionCount": cycle, "failureCount": failures, "reason": reason }));
    if failures < MAX_FLUSH_FAILURES && noted.memory_flush_compaction_count == Some(cycle) {
        noted.memory_flush_compaction_count = None;
    }
}
