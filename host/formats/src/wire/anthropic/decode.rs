//! Reads Anthropic messages and replies.

use serde_json::Value;
use tersely_transcript::{Block, Message, Role, StopReason, ToolCall, Usage};

use super::{API, INPUT_NOTE, MESSAGE_NOTE, REDACTED};
use crate::wire::fields::{Fields, Flaw, content, count};
use crate::wire::hygiene::is_compaction_type;

/// Adds at least one message: each tool result and each compaction block becomes one of its own.
pub fn messages(message: Value, decoded: &mut Vec<Message>) -> Result<(), Flaw> {
    let mut fields = Fields::of(message)?;
    let role = fields.role()?;
    if role == Role::ToolResult {
        return Err("the role `tool` belongs to OpenAI's format, not to Anthropic's".into());
    }
    let mut content = content(fields.take("content"), block)?;
    let stands_alone = |block: &Block| block.opaque_type().is_some_and(|t| t == "tool_result" || is_compaction_type(t));
    if !content.iter().any(stands_alone) {
        decoded.push(Message { extra: fields.keep(API), ..Message::new(role, content) });
        return Ok(());
    }
    let mut in_run = false;
    for (at, block) in content.drain(..).enumerate() {
        let alone = stands_alone(&block);
        match (block, decoded.last_mut()) {
            (block, Some(last)) if in_run && !alone => last.content.push(block),
            (Block::Opaque(result), _) if alone && result["type"] == "tool_result" => {
                let result = tool_result(Fields(result), std::mem::take(&mut fields));
                decoded.push(result.map_err(|flaw| format!("content[{at}]: {}", flaw.0))?);
            }
            (block, _) => {
                let message = Message::new(if alone { Role::Developer } else { role }, vec![block]);
                decoded.push(Message { extra: std::mem::take(&mut fields).keep(API), ..message });
            }
        }
        in_run = !alone;
    }
    Ok(())
}

pub fn reply(mut reply: Fields) -> Result<Message, Flaw> {
    if reply.get("content").is_null() && reply.kind() != "message" {
        return Err("it has no `content`".into());
    }
    let stop_reason = reply.text("stop_reason").map(|reason| match reason.as_str() {
        "end_turn" | "stop_sequence" => StopReason::Stop,
        "max_tokens" | "model_context_window_exceeded" => StopReason::Length,
        "tool_use" => StopReason::ToolUse,
        _ => StopReason::Other(reason),
    });
    let usage = reply.take("usage");
    let usage = usage.is_object().then(|| Usage {
        input: count(&usage["input_tokens"]),
        output: count(&usage["output_tokens"]),
        cache_read: count(&usage["cache_read_input_tokens"]),
        cache_write: count(&usage["cache_creation_input_tokens"]),
        ..Usage::default()
    });
    Ok(Message { usage, stop_reason, ..Message::new(Role::Assistant, content(reply.take("content"), block)?) })
}

pub fn block(mut block: Fields) -> Result<Block, Flaw> {
    match block.kind() {
        "text" => block.into_text(API),
        "image" if block.get("source")["type"] == "base64" => {
            block.take("type");
            let (mime_type, data) = block.within("source", |source| {
                source.take("type");
                Ok((source.require("media_type")?, source.require("data")?))
            })?;
            Ok(Block::Image { data, mime_type, extra: block.keep(API) })
        }
        "thinking" => {
            block.take("type");
            let signature = block.text("signature").filter(|signature| !signature.is_empty());
            Ok(Block::Thinking {
                thinking: block.text("thinking").unwrap_or_default(),
                signature,
                extra: block.keep(API),
            })
        }
        "redacted_thinking" => {
            block.take("type");
            let signature = Some(block.require("data")?);
            let mut extra = block.keep(API);
            extra.insert(REDACTED.into(), true.into());
            Ok(Block::Thinking { thinking: String::new(), signature, extra })
        }
        "tool_use" => {
            block.take("type");
            let call = ToolCall::new(block.id("id"), block.require("name")?, block.take("input"));
            Ok(Block::ToolCall(ToolCall { arguments_text: block.text(INPUT_NOTE), extra: block.keep(API), ..call }))
        }
        _ => Ok(Block::Opaque(block.0)),
    }
}

fn tool_result(mut result: Fields, holder: Fields) -> Result<Message, Flaw> {
    result.take("type");
    if !holder.0.is_empty() {
        result.note(MESSAGE_NOTE, holder.0);
    }
    let message = Message::new(Role::ToolResult, content(result.take("content"), block)?);
    let (tool_call_id, is_error) = (Some(result.id("tool_use_id")), result.take("is_error").as_bool());
    Ok(Message { tool_call_id, is_error, extra: result.keep(API), ..message })
}
