//! Notices from the harness, such as a finished command, that wait for the session's next message.
//!
//! They wait on the row, so they survive a restart, and a reset drops them.

use tersely_store::Row;
use tersely_transcript::{Body, Entry};

use crate::history::refuse_proxy;
use crate::{Gateway, GatewayError, Result, SessionKey, SessionSummary};

const CUSTOM_TYPE: &str = "tersely.system-event";
const MAX_QUEUED: usize = 20;
const MAX_BYTES: usize = 4096;

impl Gateway {
    /// A full queue loses its oldest event. One that repeats the newest is not queued again.
    pub async fn queue_system_event(&self, key: &SessionKey, text: &str) -> Result<SessionSummary> {
        refuse_proxy(key)?;
        let text = text.trim().to_owned();
        if text.is_empty() || text.len() > MAX_BYTES {
            return Err(GatewayError::invalid(
                "the event is empty or too long",
                format!("give 1 to {MAX_BYTES} bytes"),
            ));
        }
        let session = self.session_slot(key)?;
        let mut locked = session.lock_or_create().await?;
        let queue = &mut locked.row.system_events;
        queue.push(text);
        queue.dedup();
        queue.drain(..queue.len().saturating_sub(MAX_QUEUED));
        locked.finish().await
    }
}

/// Empties the queue into an entry, which must be written with the row.
pub(crate) fn take(row: &mut Row) -> Option<Entry> {
    let lines: Vec<_> = row.system_events.drain(..).map(|text| format!("[System event] {text}")).collect();
    (!lines.is_empty()).then(|| Entry::new(Body::custom_message(CUSTOM_TYPE, lines.join("\n"), true)))
}
