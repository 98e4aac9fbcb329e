//! What clients can subscribe to. An event is sent once its change can be read.

use serde::Serialize;
use tersely_transcript::Reason;
use tokio::sync::broadcast;

use crate::summary::SessionSummary;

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

/// A subscriber that falls this far behind is told to read everything again.
const BACKLOG: usize = 1024;

#[derive(Clone)]
pub struct Events(broadcast::Sender<Event>);

impl Default for Events {
    fn default() -> Self {
        Self(broadcast::channel(BACKLOG).0)
    }
}

impl Events {
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.0.subscribe()
    }

    pub(crate) fn has_subscribers(&self) -> bool {
        self.0.receiver_count() > 0
    }

    pub(crate) fn send(&self, event: Event) {
        // An error only means that no one is listening.
        let _ = self.0.send(event);
    }
}
