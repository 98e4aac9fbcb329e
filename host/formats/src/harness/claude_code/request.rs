//! How Claude Code marks its requests.

use crate::harness::client::{Client, Headers, RequestPurpose};
use crate::wire::Inbound;

/// The key of an MCP call's `_meta` that holds the id of the model's call.
pub const CALL_KEY: &str = "claudecode/toolUseId";

/// With the quote that opens its JSON string, so that it matches only where a text starts.
const COMPACTION_PROMPT: &str = "\"CRITICAL: Respond with TEXT ONLY.";
/// It takes these to hold 200,000 tokens unless it asks for more, and any other model a million.
const SMALLER_MODELS: [&str; 8] = [
    "claude-3",
    "claude-haiku-4",
    "claude-sonnet-4",
    "claude-opus-4-0",
    "claude-opus-4-1",
    "claude-opus-4-2025",
    "claude-opus-4-5",
    "claude-opus-4-6",
];

pub fn read<'a>(headers: Headers<'a>, request: &Inbound) -> Option<Client<'a>> {
    let conversation = headers("x-claude-code-session-id")?;
    // The class is sent only with CLAUDE_CODE_GATEWAY_HINT_HEADERS.
    let purpose = match headers("x-claude-code-request-class") {
        Some("compaction") => RequestPurpose::Compaction,
        Some("auxiliary") => RequestPurpose::Side,
        Some(_) => RequestPurpose::Turn,
        None if request.groups() == 1 && !request.has_tools() => RequestPurpose::Side,
        None if request.raw(request.groups() - 1).contains(COMPACTION_PROMPT) => RequestPurpose::Compaction,
        None => RequestPurpose::Turn,
    };
    let is_smaller = SMALLER_MODELS.iter().any(|name| request.model().contains(name))
        && !headers("anthropic-beta").is_some_and(|betas| betas.contains("context-1m"));
    Some(Client {
        name: "Claude Code",
        conversation,
        subagent: headers("x-claude-code-agent-id"),
        purpose,
        compacts_at: Some(if is_smaller { 167_000 } else { 367_000 }),
        folder_lead: "Primary working directory: ",
    })
}
