//! How Codex marks its requests.

use serde::Deserialize;

use crate::harness::client::{Client, Headers, RequestPurpose};
use crate::wire::Inbound;

/// The key of an MCP call's `_meta` that holds the id of the calling thread.
pub const THREAD_KEY: &str = "threadId";
/// The sources of the threads that it starts for one answer, such as a title.
const HIDDEN_THREADS: [&str; 2] = ["thread_title", "system"];

#[derive(Default, Deserialize)]
struct TurnMetadata<'a> {
    request_kind: Option<&'a str>,
    thread_source: Option<&'a str>,
}

pub fn read<'a>(headers: Headers<'a>, _: &Inbound) -> Option<Client<'a>> {
    let (conversation, thread) = (headers("session-id")?, headers("thread-id")?);
    let metadata: TurnMetadata = serde_json::from_str(headers("x-codex-turn-metadata")?).unwrap_or_default();
    Some(Client {
        name: "Codex",
        conversation,
        subagent: Some(thread).filter(|&thread| thread != conversation),
        purpose: match metadata.request_kind {
            _ if metadata.thread_source.is_some_and(|source| HIDDEN_THREADS.contains(&source)) => {
                RequestPurpose::Detached
            }
            None | Some("turn") => RequestPurpose::Turn,
            Some("compaction") => RequestPurpose::Compaction,
            Some(_) => RequestPurpose::Side,
        },
        // Nine tenths of 272,000, the window that it uses for most models.
        compacts_at: Some(244_800),
        folder_lead: "<cwd>",
    })
}
