//! What the APIs themselves define: settings that are blocks or fields, and attachments.

use serde_json::Value;
use tersely_transcript::{Block, Extra, Kind, Message, Passage, Rank, Span, Subject, ToolCall};

const TOOLS: &str = "tools";

pub fn is_for_one_turn(message: &Message) -> bool {
    message.native("clear_at").is_some_and(|at| at == "next_user_message")
}

/// Anthropic's effort, which is a field of a system message.
pub fn own_settings(message: &Message) -> Option<Passage<'static>> {
    let settings = message.native("output_config")?.as_object().filter(|_| message.is_instruction())?;
    let subjects = settings.keys().map(|key| Subject::item("output", key)).collect();
    Some(Passage {
        kind: Kind::Standing { rank: Rank::Setting, subjects },
        text: "".into(),
        spans: Vec::new(),
        is_imitable: false,
    })
}

/// The block at this position, which is not text. `call` is the one that the message answers.
pub fn read(message: &Message, at: usize, call: Option<&ToolCall>) -> Option<Passage<'static>> {
    let block = &message.content[at];
    let label = block.label()?;
    let (mut text, mut spans) = (block.attached_text().unwrap_or_default(), vec![Span::Block(at)]);
    let setting = |subjects| Kind::Standing { rank: Rank::Setting, subjects };
    let Block::Opaque(fields) = block else {
        return Some(Passage { kind: Kind::Attachment { label }, text: text.into(), spans, is_imitable: false });
    };
    let field = |key: &str| fields.get(key).unwrap_or(&Value::Null);
    let kind = match block.opaque_type().unwrap_or_default() {
        "configuration_update" => setting(configuration(fields)),
        "tool_addition" | "tool_removal" => setting(tool(field("tool"))),
        "additional_tools" => setting(tools(field("tools"))),
        "tool_reference" => setting(vec![loaded(&Value::Object(fields.clone()))]),
        _ if call.is_some_and(|call| call.name == "tool_search") => {
            setting(vec![loaded(&Value::Object(fields.clone()))])
        }
        // The provider's own search, whose call is an earlier block of the same reply.
        "tool_search_tool_result" | "tool_search_output" => {
            spans.extend(search_call(message, at, field("tool_use_id")).map(Span::Block));
            let found = field("content")["tool_references"].as_array().or(field("tools").as_array());
            setting(found.into_iter().flatten().map(loaded).collect())
        }
        "compaction" | "compaction_summary" => {
            Kind::standing(Rank::Instruction, Subject::item("compaction", Value::from(fields.clone()).to_string()))
        }
        "agent_message" => agent_message(fields, &mut text),
        _ if message.is_instruction() => Kind::Unknown,
        _ => Kind::Attachment { label },
    };
    Some(Passage { kind, text: text.into(), spans, is_imitable: false })
}

fn search_call(reply: &Message, result: usize, id: &Value) -> Option<usize> {
    reply.content[..result].iter().rposition(|block| match block {
        Block::Opaque(call) if block.opaque_type() == Some("server_tool_use") => call.get("id") == Some(id),
        _ => block.opaque_type() == Some("tool_search_call"),
    })
}

fn configuration(update: &Extra) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for (key, value) in update.iter().filter_map(|(key, value)| Some((key, value.as_object()?))) {
        for (setting, value) in value {
            match (key.as_str(), setting.as_str()) {
                (TOOLS, "replace") => subjects.push(Subject::all(TOOLS)),
                (TOOLS, _) => subjects.extend(tools(value)),
                _ => subjects.push(Subject::item("output", format!("{key}.{setting}"))),
            }
        }
    }
    subjects
}

fn tools(list: &Value) -> Vec<Subject> {
    list.as_array().into_iter().flatten().flat_map(tool).collect()
}

/// A tool that was removed can be offered again by its name, so its definition outlasts the removal.
fn tool(tool: &Value) -> Vec<Subject> {
    let tool = tool.get("definition").unwrap_or(tool);
    let is_definition =
        ["parameters", "input_schema", "description", "server_url"].iter().any(|key| !tool[key].is_null());
    let aspects = ["offered"].into_iter().chain(is_definition.then_some("defined"));
    aspects.map(|aspect| Subject::item(TOOLS, format!("{aspect} {}", name_of(tool)))).collect()
}

fn loaded(tool: &Value) -> Subject {
    Subject::item("loaded tools", name_of(tool))
}

/// A namespace goes by the tools in it, since each search or update can name others.
fn name_of(tool: &Value) -> String {
    let names =
        ["server_label", "server_name", "namespace", "name", "tool_name"].iter().filter_map(|key| tool[key].as_str());
    let members = tool["tools"].as_array().into_iter().flatten().filter_map(|member| member["name"].as_str());
    let name = names.chain(members).collect::<Vec<_>>().join(".");
    if name.is_empty() { tool["type"].to_string() } else { name }
}

/// A message from another agent. It can be quoted as a report unless it sets this agent's task, or
/// only the provider can read it.
fn agent_message(fields: &Extra, text: &mut String) -> Kind {
    let [author, recipient] =
        ["author", "recipient"].map(|key| fields.get(key).and_then(Value::as_str).unwrap_or_default());
    let parts = || fields.get("content").and_then(Value::as_array).into_iter().flatten();
    let subject = || Subject::item("agent message", Value::from_iter(parts().cloned()).to_string());
    let body: Vec<_> = parts().filter_map(|part| part["text"].as_str()).collect();
    let body = body.join("\n");
    *text = body.split_once("\nPayload:\n").map_or(&*body, |(_, payload)| payload).to_owned();
    if recipient.strip_prefix(author).is_some_and(|below| below.starts_with('/')) {
        Kind::standing(Rank::Instruction, subject())
    } else if parts().any(|part| part["type"] == "encrypted_content") {
        Kind::standing(Rank::Note, subject())
    } else {
        Kind::Report { task: author.into() }
    }
}
