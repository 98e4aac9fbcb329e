//! Reads what `opencode export` prints: one document, whose messages are lists of parts.
//!
//! A tool's part holds both the call and its result.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tersely_transcript::{Block, Body, Extra, Message, Origin, Role, StopReason, ToolCall, Transcript, Usage};

use super::Warnings;
use super::records::Record;
use super::thread::Thread;
use crate::wire::{count, inline_image};

#[derive(Deserialize)]
struct Export<'a> {
    #[serde(default)]
    info: Value,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Exported {
    info: Value,
    #[serde(default)]
    parts: Vec<Value>,
}

pub(super) fn is_export(record: &Record) -> bool {
    let export = serde_json::from_str::<Export>(record.json);
    let has_parts = |message: &&RawValue| serde_json::from_str::<Exported>(message.get()).is_ok();
    export.is_ok_and(|export| export.info.is_object() && export.messages.iter().any(has_parts))
}

pub(super) fn read(record: &Record, warnings: &mut Warnings) -> Transcript {
    let mut thread = Thread::default();
    let Some(Export { info: session, messages }) = record.parse(warnings) else { return thread.finish() };
    (thread.header.id, thread.header.cwd) = (text(&session["id"]), text(&session["directory"]));
    thread.header.timestamp = created(&session);
    let mut reverted = None;
    for (at, message) in messages.into_iter().enumerate() {
        let Ok(Exported { info, parts }) = serde_json::from_str(message.get()) else {
            warnings.add(None, format_args!("message {} left out: it is not `info` and a list of `parts`", at + 1));
            continue;
        };
        if info["id"].is_string() && info["id"] == session["revert"]["messageID"] {
            reverted = Some(thread.leaf);
        }
        let time = created(&info);
        if info["summary"] == true {
            let summary = reply(&info, &parts).text().into_owned();
            if info["error"].is_null() && !summary.is_empty() {
                thread.add_compaction(&time, summary, count(&info["tokens"]["input"]));
            }
            continue;
        }
        let messages = match info["role"].as_str() {
            Some("user") => prompts(&parts),
            Some("assistant") => [reply(&info, &parts)].into_iter().chain(parts.iter().filter_map(result)).collect(),
            _ => {
                warnings.add(None, format_args!("message {} left out: its role is neither user nor assistant", at + 1));
                Vec::new()
            }
        };
        messages.into_iter().filter(|it| !it.content.is_empty()).for_each(|message| _ = thread.add(&time, message));
    }
    thread.leaf = reverted.unwrap_or(thread.leaf);
    if let Some(name) = session["title"].as_str() {
        thread.add("", Body::SessionInfo { name: name.into(), extra: Extra::new() });
    }
    thread.finish()
}

/// What the person wrote, and apart from it what opencode added.
fn prompts(parts: &[Value]) -> Vec<Message> {
    let sent: Vec<_> = parts.iter().filter(|part| part["ignored"] != true).collect();
    let message = |parts: &[&Value]| Message {
        written_by: (parts[0]["synthetic"] == true).then_some(Origin::Harness),
        ..Message::new(Role::User, parts.iter().copied().filter_map(block).collect::<Vec<_>>())
    };
    sent.chunk_by(|a, b| (a["synthetic"] == true) == (b["synthetic"] == true)).map(message).collect()
}

fn reply(info: &Value, parts: &[Value]) -> Message {
    let tokens = &info["tokens"];
    let usage = tokens.is_object().then(|| Usage {
        input: count(&tokens["input"]),
        output: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
        cache_read: count(&tokens["cache"]["read"]),
        cache_write: count(&tokens["cache"]["write"]),
        ..Usage::default()
    });
    let stop_reason = match (info["error"]["name"].as_str(), info["finish"].as_str()) {
        (Some("MessageAbortedError"), _) => Some(StopReason::Aborted),
        (Some(_), _) => Some(StopReason::Error),
        (None, Some("length")) => Some(StopReason::Length),
        (None, Some("tool-calls")) => Some(StopReason::ToolUse),
        (None, finish) => finish.map(|_| StopReason::Stop),
    };
    let [provider, model] = ["providerID", "modelID"].map(|key| info[key].as_str().map(str::to_owned));
    Message { provider, model, usage, stop_reason, ..Message::assistant(parts.iter().filter_map(block).collect()) }
}

fn result(part: &Value) -> Option<Message> {
    let state = &part["state"];
    let (output, is_error) = match state["status"].as_str().filter(|_| part["type"] == "tool")? {
        "completed" => (&state["output"], false),
        "error" => (&state["error"], true),
        _ => return None,
    };
    let attachments = state["attachments"].as_array().into_iter().flatten().filter_map(block);
    let blocks = [Block::text(text(output))].into_iter().chain(attachments).collect();
    Some(Message { is_error: Some(is_error), ..Message::tool_result(text(&part["callID"]), blocks) })
}

/// The other parts are bookkeeping, which no model is sent.
fn block(part: &Value) -> Option<Block> {
    Some(match part["type"].as_str()? {
        "text" => Block::text(text(&part["text"])),
        "reasoning" => Block::Thinking { thinking: text(&part["text"]), signature: None, extra: Extra::new() },
        "tool" => {
            Block::ToolCall(ToolCall::new(text(&part["callID"]), text(&part["tool"]), part["state"]["input"].clone()))
        }
        // The text of a file or a folder is in parts of its own.
        "file" if ["text/plain", "application/x-directory"].iter().any(|mime| part["mime"] == *mime) => return None,
        "file" => match part["url"].as_str().and_then(inline_image).filter(|(mime, _)| mime.starts_with("image/")) {
            Some((mime_type, data)) => Block::Image { data, mime_type, extra: Extra::new() },
            None => Block::Opaque(
                ["type", "filename", "url"].map(|key| (key.into(), part[key].clone())).into_iter().collect(),
            ),
        },
        _ => return None,
    })
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn created(info: &Value) -> String {
    let time = info["time"]["created"].as_i64().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    time.map(|time| format!("{time:.3}")).unwrap_or_default()
}
