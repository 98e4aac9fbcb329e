//! Recognises a request that is sent again with its idempotency key.

use tersely_transcript::{Message, Role};

use super::{Input, Turn};
use crate::branch::Branch;
use crate::{GatewayError, Result};

const MAX_KEY_BYTES: usize = 256;

/// How far an earlier try got.
pub(super) enum Progress {
    New,
    Stored,
    Answered(Box<Message>),
}

pub(crate) fn check_key(key: Option<&str>) -> Result<()> {
    if key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
        let hint = format!("give 1 to {MAX_KEY_BYTES} bytes that are new for each request, such as a UUID");
        return Err(GatewayError::invalid("the idempotency key is empty or too long", hint));
    }
    Ok(())
}

pub(crate) fn reused_key() -> GatewayError {
    GatewayError::conflict("that idempotency key was used for another message", "give each request a key of its own")
}

pub(super) async fn progress(branch: &Branch, turn: &Turn) -> Result<Progress> {
    let Some(key) = turn.idempotency_key.clone() else { return Ok(Progress::New) };
    let stored = branch.read(move |tree| tree.of_request(&key)).await?;
    let stored: Vec<_> = stored.iter().filter_map(|entry| entry.message()).collect();
    let (Some(first), Some(last)) = (stored.first(), stored.last()) else { return Ok(Progress::New) };
    let is_same = match &turn.input {
        // Of `/new hello`, only the message was stored.
        Input::Message(sent) => first.role == Role::User && sent.text().trim_end().ends_with(first.text().trim_end()),
        Input::ToolResults(sent) => {
            first.role == Role::Assistant || sent.iter().any(|result| result.tool_call_id == first.tool_call_id)
        }
    };
    match last.role {
        _ if !is_same => Err(reused_key()),
        Role::Assistant => Ok(Progress::Answered(Box::new(Message::clone(last)))),
        _ => Ok(Progress::Stored),
    }
}
