//! Generated from the WIT, with the one conversion that imports and exports share.

use tersely_transcript::{Entry, Origin, Role};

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
    entries.iter().filter_map(|one| entry(one.as_ref())).collect()
}

fn entry(entry: &Entry) -> Option<types::Entry> {
    let message = entry.outgoing()?;
    let (origin, text) = match message.origin() {
        Origin::Person => (types::Origin::Person, message.typed().join("\n")),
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
    Some(types::Entry {
        id: entry.id.clone(),
        role,
        origin,
        text,
        tool_calls: calls.collect(),
        tool_call_id: message.tool_call_id.clone(),
        is_error: message.failed(),
        timestamp: entry.timestamp.clone(),
        tokens: entry.tokens(),
    })
}
