//! Recognises a request that is sent again with its idempotency key. Other content under the same key is refused.

use std::sync::Arc;

use serde_json::json;
use tersely_transcript::{Entry, Message};

use crate::error::{EngineError, Result};
use crate::session::Locked;

const MAX_KEY_BYTES: usize = 256;

pub fn check_idempotency_key(key: Option<&str>) -> Result<()> {
    if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
        let hint = format!("give 1 to {MAX_KEY_BYTES} bytes that are new for each request, such as a UUID");
        return Err(EngineError::invalid("the idempotency key is empty or too long", hint));
    }
    Ok(())
}

pub fn reused_key() -> EngineError {
    EngineError::conflict("that idempotency key was used for another message", "give each request a key of its own")
}

/// The messages that earlier tries stored, oldest first.
pub async fn stored_under(locked: &Locked, key: Option<&str>) -> Result<Vec<Arc<Entry>>> {
    let Some(key) = key.filter(|_| locked.exists()) else { return Ok(Vec::new()) };
    Ok(locked.settled_store().await.entries_of_request(&locked.row().session_id, key).await?)
}

/// Whether a stored message says all that a sent one does, and no more.
pub fn is_same_message(stored: &Message, sent: &Message) -> bool {
    // As JSON, which is all that the store keeps of a message.
    let said = |message: &Message| {
        json!([message.role, message.content, message.written_by, message.tool_call_id, message.is_error])
    };
    said(stored) == said(sent)
}
