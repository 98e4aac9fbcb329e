//! The ids of a client's messages. Stored summaries hang on them, so the bytes that are hashed must never change.

use tersely_transcript::{Block, Entry, EntryId, Message, Role};

const ID_ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
/// Between a prompt's id and what sets a repeat of it apart. No id has it.
const REPEAT_MARK: char = '-';

/// A hash of the parent's id and the message.
///
/// It leaves out what clients drop or respell when they send a reply back: thinking, the spacing of
/// text and arguments, and a provider's own blocks in a reply.
pub fn message_id(parent: Option<&str>, message: &Message) -> EntryId {
    let mut hasher = blake3::Hasher::new();
    let mut add = |field: &str| _ = hasher.update(&(field.len() as u64).to_le_bytes()).update(field.as_bytes());
    add(parent.unwrap_or_default());
    add(role_bytes(message.role));
    add(message.tool_call_id.as_deref().unwrap_or_default());
    for block in message.content.iter().filter(|block| !block.is_blank()) {
        match block {
            Block::Text { text, .. } => add(text.trim()),
            Block::Image { data, .. } => add(data),
            Block::ToolCall(call) => {
                [&call.id, &call.name, &call.arguments.to_string()].into_iter().for_each(|field| add(field))
            }
            Block::Opaque(fields) if message.role != Role::Assistant => add(&serde_json::json!(fields).to_string()),
            Block::Opaque(_) | Block::Thinking { .. } => {}
        }
    }
    short_id(&hasher.finalize())
}

/// Sixty bits, in letters that are cheap to cite.
pub fn short_id(hash: &blake3::Hash) -> String {
    hash.as_bytes()[..12].iter().map(|byte| char::from(ID_ALPHABET[usize::from(byte % 32)])).collect()
}

fn role_bytes(role: Role) -> &'static str {
    match role {
        Role::System => "System",
        Role::Developer => "Developer",
        Role::User => "User",
        Role::Assistant => "Assistant",
        Role::ToolResult => "ToolResult",
        Role::BashExecution => "BashExecution",
        Role::Custom => "Custom",
        Role::BranchSummary => "BranchSummary",
        Role::CompactionSummary => "CompactionSummary",
    }
}

/// A new id for another conversation's copy of a prompt.
pub(super) fn repeat_of(id: &str) -> EntryId {
    format!("{id}{REPEAT_MARK}{:.8}", Entry::random_id())
}

/// The id that the client's message hashes to, whether this is that message or a repeat of it.
pub(super) fn hashed_id(id: &str) -> &str {
    id.split_once(REPEAT_MARK).map_or(id, |(hashed, _)| hashed)
}
