//! Puts a streamed reply together.
//!
//! Each API's stream is folded into the JSON of an unstreamed reply and then decoded like one,
//! so the two cannot disagree.

use serde_json::Value;
use tersely_transcript::{Block, Message, StopReason, Usage};

use super::fields::count;
use super::{Api, ReplyError, anthropic, chat, classify, parse_json, responses};

/// A piece of the reply that can be shown at once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Delta {
    Text(String),
    Thinking(String),
}

#[derive(Debug)]
pub struct Assembler {
    api: Api,
    stream: Stream,
    failure: Option<ReplyError>,
}

#[derive(Debug)]
enum Stream {
    Chat(chat::Stream),
    Anthropic(anthropic::Stream),
    Responses(responses::Stream),
}

impl Assembler {
    pub(super) fn new(api: Api) -> Self {
        let stream = match api {
            Api::OpenAiCompletions => Stream::Chat(Default::default()),
            Api::AnthropicMessages => Stream::Anthropic(Default::default()),
            Api::OpenAiResponses => Stream::Responses(Default::default()),
        };
        Self { api, stream, failure: None }
    }

    /// Takes the `data` of one server-sent event. After an error, [`finish`](Self::finish) fails too.
    pub fn feed(&mut self, sse_data: &str) -> Result<Vec<Delta>, ReplyError> {
        let data = sse_data.trim();
        if data == "[DONE]"
            && let Stream::Chat(stream) = &mut self.stream
        {
            stream.done = true;
        }
        if data.is_empty() || data == "[DONE]" {
            return Ok(Vec::new());
        }
        let deltas = event(data).and_then(|event| match &mut self.stream {
            Stream::Chat(stream) => stream.feed(event),
            Stream::Anthropic(stream) => stream.feed(event),
            Stream::Responses(stream) => Ok(stream.feed(event)),
        });
        let mut deltas = deltas.inspect_err(|error| self.failure = Some(error.clone()))?;
        deltas.retain(|(Delta::Text(text) | Delta::Thinking(text))| !text.is_empty());
        Ok(deltas)
    }

    /// Whether the stream's last event has come, so that nothing is gained by waiting for it to close.
    pub fn is_done(&self) -> bool {
        match &self.stream {
            Stream::Chat(stream) => stream.done,
            Stream::Anthropic(stream) => stream.done,
            Stream::Responses(stream) => stream.response.is_some(),
        }
    }

    pub fn finish(self) -> Result<Message, ReplyError> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let reply = match self.stream {
            Stream::Chat(stream) => stream.finish(),
            Stream::Anthropic(stream) => stream.finish(),
            Stream::Responses(stream) => stream.finish(),
        };
        self.api.reply(reply.ok_or(ReplyError::Cut)?)
    }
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
