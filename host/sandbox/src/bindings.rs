//! Generated from the WIT, with the one conversion that imports and exports share.

use tersely_formats::harness;
use tersely_transcript::{Entry, Meaning, Message, Origin, Role};

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: {
        "tersely:plugin/host.set-state": trappable,
        "tersely:plugin/model.complete": async,
        "tersely:plugin/model.complete-all": async,
        "tersely:plugin/history": async,
        "tersely:plugin/workspace": async,
        "tersely:plugin/http": async,
    },
    exports: { default: async },
});

pub use exports::tersely::plugin::{about, extension, hook, provider};
pub use tersely::plugin::{history, host, http, model, types, workspace};

/// The entries as a guest sees them. Those that say nothing to a model are left out.
pub fn entries(entries: &[impl AsRef<Entry>]) -> Vec<types::Entry> {
    let (entries, messages): (Vec<_>, Vec<_>) =
        entries.iter().map(AsRef::as_ref).filter_map(|one| Some((one, &**one.outgoing()?))).unzip();
    let meanings = harness::read(&messages);
    entries
        .into_iter()
        .zip(messages)
        .zip(&meanings)
        .map(|((one, message), meaning)| entry(one, message, meaning))
        .collect()
}

fn entry(entry: &Entry, message: &Message, meaning: &Meaning) -> types::Entry {
    let (origin, text) = match meaning.origin {
        Origin::Person => (types::Origin::Person, meaning.typed()),
        Origin::Harness => (types::Origin::Harness, message.text().into_owned()),
        Origin::Model => (types::Origin::Model, message.text().into_owned()),
        Origin::Tool => (types::Origin::Tool, message.text().into_owned()),
    };
    let role = match message.role {
        Role::System => types::Role::System,
        Role::Developer => types::Role::Developer,
        Role::Assistant => types::Role::Assistant,
        Role::ToolResult => types::Role::Tool,
        _ => types::Role::User,
    };
    let calls = message.calls().map(|call| types::ToolCall {
        id: call.id.clone(),
        name: call.name.clone(),
        arguments: call.arguments_json().into_owned(),
    });
    types::Entry {
        id: entry.id.clone(),
        role,
        origin,
        text,
        tool_calls: calls.collect(),
        tool_call_id: message.tool_call_id.clone(),
        is_error: harness::failed(message),
        timestamp: entry.timestamp.clone(),
        tokens: entry.tokens(),
    }
}
