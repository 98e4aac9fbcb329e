//! What the replies of the three APIs have in common, streamed or not.

use serde_json::Value;
use tersely_transcript::{Block, Message, StopReason, Usage};

use super::fields::count;
use super::{ReplyError, classify, parse_json};

/// A piece of the reply that can be shown at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Delta {
    Text(String),
    Thinking(String),
}

/// Parses a reply or an event, unless it is an error sent with status 200.
pub(super) fn event(text: &str) -> Result<Value, ReplyError> {
    let event: Value = parse_json(text).map_err(|error| ReplyError::Malformed(format!("it is not JSON: {error}")))?;
    let failed = |part: &&Value| {
        part["error"].is_object()
            || part["error"].as_str().is_some_and(|message| !message.is_empty())
            || [&part["type"], &part["object"], &part["finish_reason"]].into_iter().any(|kind| kind == "error")
            || part["status"] == "failed"
    };
    let refusal =
        [&event, &event["response"], &event["choices"][0]].into_iter().find(failed).map(classify::after_success);
    refusal.map_or(Ok(event), |refusal| Err(ReplyError::Refused(refusal)))
}

/// Several servers say "stop" after making calls.
pub(super) fn settle(mut reply: Message) -> Message {
    if reply.stop_reason.as_ref().is_none_or(|reason| *reason == StopReason::Stop) {
        reply.stop_reason = Some(if reply.calls().next().is_some() { StopReason::ToolUse } else { StopReason::Stop });
    }
    reply
}

/// Why a reply is not what was asked for, if the model declined or the provider stopped it.
pub fn interruption(reply: &Message) -> Option<&str> {
    /// Servers have many names for a normal end too, so only these stems count.
    const STEMS: [&str; 11] = [
        "refus",
        "filter",
        "safety",
        "recitation",
        "prohibit",
        "block",
        "guardrail",
        "sensitive",
        "abort",
        "cancel",
        "insufficient",
    ];
    if let Some(StopReason::Other(reason)) = &reply.stop_reason
        && STEMS.iter().any(|stem| reason.to_ascii_lowercase().contains(stem))
    {
        return Some(reason);
    }
    // OpenAI ends a refusal like any reply, and marks its text instead.
    let api = reply.api.as_deref()?;
    let is_refusal = |block: &Block| matches!(block, Block::Text { extra, .. } if extra.get(api).is_some_and(|part| part["type"] == "refusal"));
    let words = reply.extra.get(api).and_then(|fields| fields["refusal"].as_str());
    (words.is_some_and(|words| !words.is_empty()) || reply.content.iter().any(is_refusal)).then_some("refusal")
}

/// OpenAI counts cached tokens within the input; the transcript counts them apart.
pub(super) fn openai_usage(input: &Value, details: &Value, output: &Value) -> Option<Usage> {
    let total = input.is_number().then(|| count(input))?;
    let cache_read = count(&details["cached_tokens"]).min(total);
    let cache_write = count(&details["cache_write_tokens"]).min(total - cache_read);
    Some(Usage {
        input: total - cache_read - cache_write,
        output: count(output),
        cache_read,
        cache_write,
        ..Usage::default()
    })
}

/// Adds a streamed piece to the string or list in `whole`. Anything else replaces it, except null.
pub(super) fn append(whole: &mut Value, piece: Value) {
    match (whole, piece) {
        (Value::String(whole), Value::String(piece)) => whole.push_str(&piece),
        (Value::Array(whole), Value::Array(piece)) => whole.extend(piece),
        (_, Value::Null) => {}
        (whole, piece) => *whole = piece,
    }
}
