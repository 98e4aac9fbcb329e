//! How pi marks its requests. It names no session in most APIs, so Tersely's extension adds a header.

use crate::harness::client::{Client, Headers, RequestPurpose};
use crate::wire::Inbound;

pub fn read<'a>(headers: Headers<'a>, request: &Inbound) -> Option<Client<'a>> {
    let conversation = headers("x-tersely-pi-session")?;
    // It asks for a summary in one message, which quotes the history.
    let is_summary = request.groups() == 1 && !request.has_tools() && request.raw(0).contains("\"<conversation>");
    Some(Client {
        name: "pi",
        conversation,
        subagent: None,
        purpose: if is_summary { RequestPurpose::Compaction } else { RequestPurpose::Turn },
        compacts_at: None,
        folder_lead: "Current working directory: ",
    })
}
