//! Reads Responses items and replies.

use serde_json::{Value, json};
use tersely_transcript::{Block, Message, Origin, Role, StopReason, ToolCall};

use super::{API, BARE_NOTE, ITEM_NOTE, PART_NOTE, PAYLOAD_NOTE, REASONED_NOTE};
use crate::wire::fields::{Fields, Flaw, LIST_NOTE, content, inline_image, list_of, role_named, text_of};
use crate::wire::hygiene::is_compaction_type;
use crate::wire::reply::openai_usage;

/// Whose item this is. A tool that the provider runs itself is part of the reply, and so is its output.
pub fn role_of(kind: &str, role: Option<&str>, has_call_id: bool) -> Role {
    match role.and_then(role_named) {
        Some(role) => role,
        None if is_compaction_type(kind) || kind == "configuration_update" => Role::Developer,
        None if kind.ends_with("_call_output") || (kind == "tool_search_output" && has_call_id) => Role::ToolResult,
        None if matches!(kind, "" | "message" | "agent_message" | "mcp_approval_response" | "compaction_trigger") => {
            Role::User
        }
        None => Role::Assistant,
    }
}

/// Adds a message, or extends the reply that `decoded` ends in.
pub fn item(item: Value, decoded: &mut Vec<Message>) -> Result<(), Flaw> {
    if let Value::String(text) = item {
        decoded.push(Message::user(text));
        return Ok(());
    }
    let mut item = Fields::of(item)?;
    let role = role_of(item.kind(), item.get("role").as_str(), item.get("call_id").is_string());
    let is_message = matches!(item.kind(), "" | "message");
    let message = match role {
        Role::Assistant => {
            let mut reply = decoded.pop_if(|last| last.role == role).unwrap_or_else(|| Message::assistant(Vec::new()));
            extend_reply(&mut reply, item)?;
            reply
        }
        Role::ToolResult if is_message => return Err("the role `tool` belongs to Chat Completions".into()),
        Role::ToolResult => result(item)?,
        _ if is_message => {
            let message = Message::new(item.role()?, content(item.take("content"), part)?);
            Message { extra: item.keep(API), ..message }
        }
        _ => Message { written_by: Some(Origin::Harness), ..Message::new(role, vec![Block::Opaque(item.0)]) },
    };
    decoded.push(message);
    Ok(())
}

pub fn reply(mut response: Fields) -> Result<Message, Flaw> {
    if !response.get("output").is_array() {
        return Err("it has no `output`".into());
    }
    let mut reply = Message::assistant(Vec::new());
    for item in list_of(response.take("output")) {
        extend_reply(&mut reply, Fields::of(item)?)?;
    }
    reply.stop_reason = match (response.get("status").as_str(), response.get("incomplete_details")["reason"].as_str()) {
        (None | Some("completed"), _) => None,
        (Some("incomplete"), None | Some("max_output_tokens")) => Some(StopReason::Length),
        (_, Some(reason)) | (Some(reason), None) => Some(StopReason::Other(reason.to_owned())),
    };
    let usage = response.get("usage");
    reply.usage = openai_usage(&usage["input_tokens"], &usage["input_tokens_details"], &usage["output_tokens"]);
    Ok(reply)
}

fn extend_reply(reply: &mut Message, mut item: Fields) -> Result<(), Flaw> {
    match item.kind() {
        "" | "message" => {
            let mut content = content(item.take("content"), part)?;
            let mut notes = Fields::default();
            notes.note(BARE_NOTE, content.as_string().is_some());
            item.take("role");
            notes.note(ITEM_NOTE, item.0);
            if let Some(first) = content.first_mut() {
                add_notes(first, notes);
            }
            reply.content.append(&mut content);
        }
        "reasoning" => {
            let texts = |key| item.get(key).as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
            let thinking = texts("summary").chain(texts("content")).collect::<Vec<_>>().join("\n\n");
            // The whole item is the signature, as in pi's files.
            let signature = Some(Value::from(item.0).to_string());
            reply.content.push(Block::Thinking { thinking, signature, extra: Default::default() });
            reply.extra.insert(API.name().into(), json!({ REASONED_NOTE: true }));
        }
        _ => reply.content.push(call(item)?),
    }
    Ok(())
}

/// A call that awaits a result from the client, or else an opaque item.
fn call(mut item: Fields) -> Result<Block, Flaw> {
    let call = match item.kind() {
        "function_call" => {
            item.take("type");
            ToolCall::from_text(item.id("call_id"), item.require("name")?, &text_of(item.take("arguments")))
        }
        "custom_tool_call" => {
            ToolCall::new(item.id("call_id"), item.require("name")?, json!({ "input": item.require("input")? }))
        }
        kind if kind.ends_with("_call") && item.get("call_id").is_string() => {
            let name = kind.trim_end_matches("_call").to_owned();
            let key = ["action", "actions", "operation", "arguments"].into_iter().find(|key| !item.get(key).is_null());
            item.note(PAYLOAD_NOTE, key);
            ToolCall::new(item.id("call_id"), name, key.map_or(json!({}), |key| item.take(key)))
        }
        _ => return Ok(Block::Opaque(item.0)),
    };
    Ok(Block::ToolCall(ToolCall { extra: item.keep(API), ..call }))
}

fn result(mut item: Fields) -> Result<Message, Flaw> {
    // A local shell's output names its call in `id`.
    let id_key = if item.kind() == "local_shell_call_output" { "id" } else { "call_id" };
    let tool_call_id = Some(item.id(id_key));
    if item.kind() == "function_call_output" {
        item.take("type");
    } else {
        let key = ["output", "tools"].into_iter().find(|key| item.0.contains_key(*key));
        item.note(PAYLOAD_NOTE, key);
    }
    let output = item.take(item.get(PAYLOAD_NOTE).as_str().unwrap_or("output").to_owned().as_str());
    if output["type"].is_string() {
        item.note(BARE_NOTE, true);
    } else if output.is_array() {
        item.note(LIST_NOTE, true);
    }
    let content = content(output, part)?;
    Ok(Message { tool_call_id, extra: item.keep(API), ..Message::new(Role::ToolResult, content) })
}

fn part(mut part: Fields) -> Result<Block, Flaw> {
    if let Some((mime_type, data)) = part.get("image_url").as_str().and_then(inline_image) {
        part.take("image_url");
        return Ok(Block::Image { data, mime_type, extra: part.keep(API) });
    }
    match part.kind() {
        "input_text" | "output_text" | "text" => part.into_text(API),
        "refusal" => Ok(Block::Text { text: part.require("refusal")?, extra: part.keep(API) }),
        _ => {
            part.note(PART_NOTE, true);
            Ok(Block::Opaque(part.0))
        }
    }
}

fn add_notes(block: &mut Block, notes: Fields) {
    match block {
        Block::Text { extra, .. } | Block::Image { extra, .. } => {
            if let Value::Object(native) = extra.entry(API.name()).or_insert(json!({})) {
                native.extend(notes.0);
            }
        }
        Block::Opaque(fields) => fields.extend(notes.0),
        Block::Thinking { .. } | Block::ToolCall(_) => {}
    }
}
