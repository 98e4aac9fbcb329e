//! Finds the stored original of a message that a client has since cleared, or taken a reminder off.

use tersely_formats::harness;
use tersely_store::Store;
use tersely_transcript::{Entry, EntryId, Message, Role};

use super::ids::{hashed_id, message_id};
use crate::error::Result;
use crate::session::Locked;
use crate::tuning::{MAX_PLACEHOLDER_BYTES, MAX_SIBLINGS};

const CLEARED_WORDS: [&str; 7] = ["cleared", "pruned", "elided", "omitted", "removed", "compacted", "truncated"];
const CLEARED_THINGS: [&str; 4] = ["result", "output", "content", "observation"];

pub(super) fn may_be_altered(message: &Message) -> bool {
    message.role == Role::User || looks_cleared(message)
}

/// The only child of `parent` that `sent` can have been, and that the same reply followed.
/// Call ids alone can be equal in two conversations.
pub(super) async fn original_of(
    locked: &Locked,
    parent: Option<&str>,
    sent: &Message,
    reply: &Message,
) -> Result<Option<EntryId>> {
    let (store, session_id, reply) = (locked.settled_store().await, &locked.row().session_id, message_id(None, reply));
    let was = |stored: &Message| match sent.role {
        Role::ToolResult => stored.tool_call_id == sent.tool_call_id,
        _ => harness::only_lacks_reminders(sent, stored),
    };
    let mut originals = Vec::new();
    for entry in store.children(session_id, parent, MAX_SIBLINGS).await? {
        if entry.message().is_some_and(|message| was(message)) && leads_to(store, session_id, &entry, &reply).await? {
            originals.push(hashed_id(&entry.id).to_owned());
        }
    }
    Ok(originals.pop().filter(|_| originals.is_empty()))
}

/// Whether the next reply after `entry`, on any branch, has this hash.
async fn leads_to(store: &dyn Store, session_id: &str, entry: &Entry, reply: &str) -> Result<bool> {
    let mut below = store.children(session_id, Some(&entry.id), MAX_SIBLINGS).await?;
    while let Some(entry) = below.pop() {
        match entry.message() {
            Some(message) if message.role != Role::Assistant => {
                below.extend(store.children(session_id, Some(&entry.id), MAX_SIBLINGS).await?);
            }
            Some(message) if message_id(None, message) == reply => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}

/// Whether a result is a placeholder, and not a tool's own short answer such as "removed 3 files".
fn looks_cleared(message: &Message) -> bool {
    let text = message.text();
    if message.role != Role::ToolResult || text.len() > MAX_PLACEHOLDER_BYTES {
        return false;
    }
    let text = text.trim().to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_bracketed = matches!(text.as_bytes(), [b'[' | b'<' | b'(', .., b']' | b'>' | b')']);
    has(&CLEARED_WORDS) && (is_bracketed || has(&CLEARED_THINGS))
}
