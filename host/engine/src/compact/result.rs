//! How a compaction ended.

use serde::{Deserialize, Serialize};
use tersely_compaction::{Halt, Outcome, Skip};
use tersely_transcript::{Attempt, AttemptOutcome, EntryId};

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompactionResult {
    /// Whether a compaction was stored. False for a preview.
    pub compacted: bool,
    pub preview: bool,
    /// Who wrote the summary.
    pub provider: Option<String>,
    /// The text that the model gets: the provider's account, then the record.
    pub summary: Option<String>,
    /// The provider's account alone.
    pub account: Option<String>,
    /// Written in place of a provider that failed or was late.
    pub stand_in: bool,
    pub tokens_before: u32,
    pub tokens_after: u32,
    /// Each hook and provider that was asked, in order, and why any failed.
    #[schema(value_type = Vec<Object>)]
    pub attempts: Vec<Attempt>,
    /// The compaction's own entry, and the last entry that it covers.
    pub entry_id: Option<EntryId>,
    pub anchor_id: Option<EntryId>,
    /// Why there is no summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip)]
    pub(crate) ending: Ending,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Compacted,
    Skipped(Skip),
    Halted(Halt),
    /// The branch changed while the summary was being written.
    Superseded,
}

impl CompactionResult {
    /// For a context that already fitted.
    pub fn not_needed(tokens: u32) -> Self {
        Self {
            reason: Some("the context already fits".into()),
            ..Self::unchanged(tokens, Ending::Skipped(Skip::TooShort))
        }
    }

    pub(crate) fn unchanged(tokens: u32, ending: Ending) -> Self {
        let reason = match &ending {
            Ending::Compacted => None,
            Ending::Skipped(skip) => Some(skip.to_string()),
            Ending::Halted(halt) => Some(halt.to_string()),
            Ending::Superseded => Some("the session was compacted or rewound meanwhile".into()),
        };
        Self {
            compacted: false,
            preview: false,
            provider: None,
            summary: None,
            account: None,
            stand_in: false,
            tokens_before: tokens,
            tokens_after: tokens,
            attempts: Vec::new(),
            entry_id: None,
            anchor_id: None,
            reason,
            ending,
        }
    }

    pub(super) fn of(outcome: &Outcome, tokens_before: u32, preview: bool) -> Self {
        let ending = outcome.draft.as_ref().map_or_else(|halt| Ending::Halted(halt.clone()), |_| Ending::Compacted);
        let mut result = Self { preview, attempts: outcome.attempts.clone(), ..Self::unchanged(tokens_before, ending) };
        if let Ok(draft) = &outcome.draft
            && let Some(made) = draft.entry.compaction()
        {
            result.compacted = !preview;
            result.provider = made.provenance.as_ref().map(|by| by.provider.clone());
            result.stand_in = made.provenance.as_ref().is_some_and(|by| by.stand_in);
            (result.summary, result.account) = (Some(made.summary.clone()), Some(made.account().into()));
            result.tokens_after = made.tokens_after.unwrap_or(tokens_before);
            (result.entry_id, result.anchor_id) =
                ((!preview).then(|| draft.entry.id.clone()), draft.entry.anchor_id.clone());
        }
        result
    }

    /// Whether it went wrong, as opposed to finding nothing to do.
    pub fn failed(&self) -> bool {
        self.summary.is_none() && self.attempts.iter().any(|attempt| attempt.outcome != AttemptOutcome::Ok)
    }

    pub(super) fn as_event(&self) -> tersely_sandbox::Event {
        tersely_sandbox::Event::AfterCompaction {
            summary: self.summary.clone().unwrap_or_default(),
            provider: self.provider.clone().unwrap_or_default(),
            tokens_before: self.tokens_before,
            tokens_after: self.tokens_after,
        }
    }
}
