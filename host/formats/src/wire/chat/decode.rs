//! Reads Chat Completions messages and replies.

use serde_json::{Value, json};
use tersely_transcript::{Block, Message, Role, StopReason, ToolCall};

use super::{API, FIELD_NOTE, SIGNED_THINKING, THINKING_FIELDS};
use crate::wire::fields::{Fields, Flaw, LIST_NOTE, content, inline_image, list_of, text_of};
use crate::wire::reply::openai_usage;

pub fn message(message: Value) -> Result<Message, Flaw> {
    let mut fields = Fields::of(message)?;
    if fields.get("content").is_array() {
        fields.note(LIST_NOTE, true);
    }
    let mut message = Message::new(fields.role()?, content(fields.take("content"), part)?);
    match message.role {
        Role::Assistant => read_assistant(&mut fields, &mut message)?,
        Role::ToolResult => {
            // SWE-agent writes a list of one id. The legacy `function` role has none, nor has its call.
            let listed = fields.list("tool_call_ids")?.into_iter().next().map(text_of);
            let id = fields.id("tool_call_id");
            message.tool_call_id = Some(listed.filter(|_| id.is_empty()).unwrap_or(id));
            message.tool_name = fields.get("name").as_str().map(str::to_owned);
        }
        _ => {}
    }
    Ok(Message { extra: fields.keep(API), ..message })
}

pub fn reply(mut reply: Fields) -> Result<Message, Flaw> {
    let mut choice = Fields::of(list_of(reply.take("choices")).into_iter().next().ok_or("it has no `choices`")?)?;
    let mut fields = Fields::of(choice.take("message"))?;
    // Strict servers refuse their own `"tool_calls": []` and `"annotations": []` when they come back.
    fields.0.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
    fields.0.insert("role".into(), "assistant".into());
    let stop_reason = choice.text("finish_reason").map(|reason| match reason.as_str() {
        "stop" => StopReason::Stop,
        "length" | "model_length" => StopReason::Length,
        "tool_calls" | "function_call" => StopReason::ToolUse,
        _ => StopReason::Other(reason),
    });
    let usage = reply.get("usage");
    let usage = openai_usage(&usage["prompt_tokens"], &usage["prompt_tokens_details"], &usage["completion_tokens"]);
    Ok(Message { usage, stop_reason, ..message(fields.0.into())? })
}

fn read_assistant(fields: &mut Fields, message: &mut Message) -> Result<(), Flaw> {
    if let Some(refusal) = fields.get("refusal").as_str().filter(|_| message.content.is_empty()) {
        message.content = refusal.to_owned().into();
    }
    if let Some(thinking) = thinking(fields) {
        message.content.insert(0, thinking);
    }
    let mut calls = fields.list("tool_calls")?;
    if fields.get("function_call").is_object() {
        calls.push(json!({ "function": fields.take("function_call") }));
    }
    for (at, listed) in calls.into_iter().enumerate() {
        let call = Fields::of(listed).and_then(call).map_err(|flaw| format!("tool_calls[{at}]: {}", flaw.0))?;
        message.content.push(Block::ToolCall(call));
    }
    Ok(())
}

fn thinking(fields: &mut Fields) -> Option<Block> {
    let is_signed = fields.get(SIGNED_THINKING).as_array().is_some_and(|details| !details.is_empty());
    let signature = is_signed.then(|| fields.take(SIGNED_THINKING).to_string());
    let field = THINKING_FIELDS.into_iter().find(|field| fields.get(field).is_string());
    if field.is_none() && !is_signed {
        return None;
    }
    let mut notes = Fields::default();
    notes.note(FIELD_NOTE, field);
    let thinking = field.and_then(|field| fields.text(field)).unwrap_or_default();
    Some(Block::Thinking { thinking, signature, extra: notes.keep(API) })
}

fn call(mut fields: Fields) -> Result<ToolCall, Flaw> {
    let id = fields.id("id");
    let call = if fields.kind() == "custom" {
        fields.within("custom", |custom| {
            Ok(ToolCall::new(id, custom.require("name")?, json!({ "input": custom.require("input")? })))
        })?
    } else {
        fields.take("type");
        fields.within("function", |function| {
            Ok(ToolCall::from_text(id, function.require("name")?, &text_of(function.take("arguments"))))
        })?
    };
    Ok(ToolCall { extra: fields.keep(API), ..call })
}

fn part(mut part: Fields) -> Result<Block, Flaw> {
    let image = part.get("image_url")["url"].as_str().and_then(inline_image);
    match (part.kind(), image) {
        ("text" | "input_text" | "output_text", _) => part.into_text(API),
        ("image_url", Some((mime_type, data))) => {
            part.take("type");
            part.within("image_url", |image| image.require("url"))?;
            Ok(Block::Image { data, mime_type, extra: part.keep(API) })
        }
        _ => Ok(Block::Opaque(part.0)),
    }
}
