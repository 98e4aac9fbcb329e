//! The text by which an entry is found.
//!
//! A search and its hits repeat the query's words in little text, and would outrank the original. So neither is indexed.

use tersely_transcript::{Block, Entry, Role, ToolCall};

/// Ends the hits that a model is given, which are known by it in whatever a harness wraps them.
pub const AFTER_HITS: &str = "To read one in full, expand its id.";

pub(crate) fn searchable(entry: &Entry) -> String {
    let Some(message) = entry.outgoing() else { return String::new() };
    if message.role == Role::ToolResult && message.text().contains(AFTER_HITS) {
        return String::new();
    }
    if !message.calls().any(is_search) {
        return message.full_text();
    }
    let mut rest = (**message).clone();
    rest.content.retain(|block| !matches!(block, Block::ToolCall(call) if is_search(call)));
    rest.full_text()
}

/// Harnesses put their own prefix before the tool's name, and some call it from a script.
fn is_search(call: &ToolCall) -> bool {
    let has_only_a_query = call.arguments.as_object().is_some_and(|fields| fields.keys().eq(["query"]));
    (call.name.ends_with("search") && has_only_a_query)
        || call.strings().iter().any(|script| script.contains("tersely__search("))
}
