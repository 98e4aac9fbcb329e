//! The text by which an entry is found.
//!
//! A search and its hits repeat the query's words in little text, and would outrank the original. So neither is indexed.

use std::sync::LazyLock;

use regex::Regex;
use tersely_transcript::{Block, Entry, Message, Role, ToolCall};

/// Ends the hits that a model is given, which are known by it in whatever a harness wraps them.
pub const AFTER_HITS: &str = "To read one in full, expand its id.";

static HITS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(r"(?s)\[[a-z0-9-]+\] [A-Z][A-Za-z]+: .*?{}", regex::escape(AFTER_HITS));
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Some harnesses call tools from a script, which can do other work too.
static SCRIPTED_SEARCH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"tersely__search\([^)]*\)").expect("the pattern is valid"));

pub(crate) fn searchable(entry: &Entry) -> String {
    let Some(message) = entry.outgoing() else { return String::new() };
    let text = if message.calls().any(is_search) { without_searches(message).full_text() } else { message.full_text() };
    match message.role {
        Role::ToolResult if text.contains(AFTER_HITS) => HITS.replace_all(&text, "").into_owned(),
        Role::Assistant if text.contains("tersely__search(") => SCRIPTED_SEARCH.replace_all(&text, "").into_owned(),
        _ => text,
    }
}

fn without_searches(message: &Message) -> Message {
    let mut rest = message.clone();
    rest.content.retain(|block| !matches!(block, Block::ToolCall(call) if is_search(call)));
    rest
}

/// Harnesses put their own prefix before the tool's name.
fn is_search(call: &ToolCall) -> bool {
    call.name.ends_with("search") && call.arguments.as_object().is_some_and(|fields| fields.keys().eq(["query"]))
}
