//! How opencode marks its requests. A subagent has a session of its own, which names its parent.

use crate::harness::client::{Client, Headers, RequestPurpose};
use crate::wire::Inbound;

pub fn read<'a>(headers: Headers<'a>, request: &Inbound) -> Option<Client<'a>> {
    let (session, parent) = (headers("x-opencode-session-id")?, headers("x-opencode-parent-session-id"));
    // Tersely's plugin adds this header.
    let purpose = match headers("x-tersely-opencode-agent") {
        Some("compaction") => RequestPurpose::Compaction,
        Some("title" | "summary") => RequestPurpose::Side,
        None if !request.has_tools() => RequestPurpose::Side,
        _ => RequestPurpose::Turn,
    };
    Some(Client {
        name: "opencode",
        conversation: parent.unwrap_or(session),
        subagent: parent.and(Some(session)),
        purpose,
        compacts_at: None,
        folder_lead: "Working directory: ",
    })
}
