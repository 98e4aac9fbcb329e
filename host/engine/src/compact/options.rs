//! How a caller can steer one compaction.

use serde::{Deserialize, Serialize};
use tersely_compaction::Plan;
use tersely_transcript::{EntryId, tokens};

use crate::error::{EngineError, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CompactOptions {
    /// What the summary should dwell on.
    pub instructions: Option<String>,
    /// In place of the configured one: a plugin's id, a `.wasm` file or `summarizeInStages`.
    pub provider: Option<String>,
    /// The caller's own text, in place of any provider's. To commit a preview, give its `account` here
    /// and its `provider`, which is then named as the author and not called again.
    pub summary: Option<String>,
    /// Work it out, and store nothing.
    pub preview: bool,
    /// The last entry to cover. Give a preview's, so that its summary covers nothing that came since.
    #[serde(rename = "anchorId")]
    pub anchor_id: Option<EntryId>,
}

impl CompactOptions {
    /// The plan with the caller's cut. The caller's own text has no fallback, so it is checked first.
    pub(super) fn apply_to(&self, mut plan: Plan) -> Result<Plan> {
        if let Some(anchor) = &self.anchor_id {
            let moved = || {
                EngineError::conflict(format!("the context can no longer be cut after {anchor:?}"), "preview it again")
            };
            plan = plan.covering(anchor).ok_or_else(moved)?;
        }
        let (size, most) = (self.summary.as_ref().map(|text| tokens::of_text(text.trim())), plan.account_tokens());
        match size.filter(|size| !(1..=most).contains(size)) {
            Some(size) => {
                Err(EngineError::invalid(format!("the summary takes {size} tokens"), format!("give 1 to {most}")))
            }
            None => Ok(plan),
        }
    }
}
