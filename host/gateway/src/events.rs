//! What clients can subscribe to. An event is sent once its change can be read.

use serde::Serialize;
use tersely_transcript::Reason;

use crate::SessionSummary;

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum Event {
    /// The row changed, or entries were appended.
    #[serde(rename = "session.changed")]
    SessionChanged { session: Box<SessionSummary>, appended: usize },
    #[serde(rename = "session.deleted")]
    SessionDeleted { key: String },
    #[serde(rename = "compaction.start")]
    CompactionStart { key: String, reason: Reason, tokens_before: u32 },
    #[serde(rename = "compaction.complete")]
    CompactionComplete { key: String, compacted: bool, provider: Option<String>, tokens_before: u32, tokens_after: u32 },
}
