//! Reads Codex's rollout files.
//!
//! The conversation is the `response_item` lines, which are items of the Responses API. Events
//! repeat them for the screen; only usage, rollbacks and who typed what are taken from those.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tersely_transcript::{Block, Message, Origin, Role, Transcript, Usage};

use super::records::{Record, Shape};
use super::thread::Thread;
use super::{Warnings, lists};
use crate::harness;
use crate::wire::{Api, count};

/// In the few lines of status that come before a command's output.
static EXIT_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\A(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:) (-?[0-9]+)\n").unwrap()
});

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    timestamp: String,
    #[serde(borrow)]
    payload: &'a RawValue,
}

#[derive(Default)]
struct Reader {
    thread: Thread,
    provider: Option<String>,
    model: Option<String>,
    /// The items of the reply in progress, with their lines, and when it began.
    reply: Vec<(usize, Value)>,
    reply_time: String,
    last_reply: Option<usize>,
    last_user: Option<usize>,
    /// Where each of the person's turns on the branch starts.
    turns: Vec<usize>,
    /// The session's usage so far; an event that leaves it unchanged repeats the one before.
    total_usage: Value,
    /// Usage whose reply has yet to be added.
    usage: Option<Usage>,
    context_tokens: u32,
}

pub(super) fn read(records: &[Record], warnings: &mut Warnings) -> Transcript {
    let mut reader = Reader::default();
    for record in records {
        let Some(line) = record.parse::<Line>(warnings) else { continue };
        let payload = record.inner(line.payload);
        match &*line.kind {
            "session_meta" if reader.thread.header.id.is_empty() => reader.start(&Shape::of(&payload), &line.timestamp),
            "turn_context" => {
                reader.end_reply(warnings);
                reader.model = Shape::of(&payload).get("model");
            }
            "event_msg" => reader.take_event(&Shape::of(&payload), warnings),
            "compacted" => reader.take_compaction(&payload, &line.timestamp, warnings),
            "response_item" => {
                if let Some(item) = payload.parse(warnings) {
                    reader.take_item(record.line, item, &line.timestamp, warnings);
                }
            }
            _ => {}
        }
    }
    reader.end_reply(warnings);
    reader.thread.finish()
}

impl Reader {
    fn start(&mut self, meta: &Shape, time: &str) {
        let header = &mut self.thread.header;
        header.id = meta.get("id").unwrap_or_default();
        header.cwd = meta.get("cwd").unwrap_or_default();
        header.timestamp = time.to_owned();
        self.provider = meta.get("model_provider");
        let base: Value = meta.get("base_instructions").unwrap_or_default();
        if let Some(text) = base["text"].as_str().or(base.as_str()) {
            self.thread.add(time, Message::new(Role::System, text.to_owned()));
        }
    }

    fn take_item(&mut self, line: usize, item: Value, time: &str, warnings: &mut Warnings) {
        let kind = item["type"].as_str().unwrap_or_default();
        if kind == "ghost_snapshot" {
            return;
        }
        if kind == "reasoning" || kind.ends_with("_call") || item["role"] == "assistant" {
            if self.reply.is_empty() {
                time.clone_into(&mut self.reply_time);
            }
            return self.reply.push((line, item));
        }
        self.end_reply(warnings);
        for mut message in lists::decode(Api::OpenAiResponses, vec![(line, item)], warnings) {
            let (role, origin) = (message.role, harness::origin(&message));
            match role {
                Role::ToolResult => read_outcome(&mut message),
                Role::User if origin == Origin::Harness => message.written_by = Some(origin),
                _ => {}
            }
            let at = self.thread.add(time, message);
            if role == Role::User {
                self.last_user = Some(at);
                self.turns.extend((origin == Origin::Person).then_some(at));
            }
        }
    }

    fn end_reply(&mut self, warnings: &mut Warnings) {
        if self.reply.is_empty() {
            return;
        }
        for reply in lists::decode(Api::OpenAiResponses, std::mem::take(&mut self.reply), warnings) {
            let (provider, model, usage) = (self.provider.clone(), self.model.clone(), self.usage.take());
            self.last_reply = Some(self.thread.add(&self.reply_time, Message { provider, model, usage, ..reply }));
        }
    }

    fn take_event(&mut self, event: &Shape, warnings: &mut Warnings) {
        match event.kind().as_deref() {
            Some("token_count") => self.take_usage(event.get("info").unwrap_or_default()),
            // Sent for what the person typed, even if that looks like Codex's own text.
            Some("user_message") => {
                if let Some(at) = self.last_user.take()
                    && let Some(message) = self.thread.message(at).filter(|message| message.written_by.is_some())
                    && event.get::<String>("message").is_some_and(|typed| typed == message.text())
                {
                    message.written_by = Some(Origin::Person);
                    self.turns.push(at);
                }
            }
            Some("thread_rolled_back") => {
                self.end_reply(warnings);
                let kept = self.turns.len().saturating_sub(event.get("num_turns").unwrap_or_default());
                if let Some(&first_dropped) = self.turns.split_off(kept).first() {
                    self.thread.rewind(first_dropped);
                }
            }
            _ => {}
        }
    }

    /// Depending on the release, usage comes before its reply, after it, or after the tools' output.
    fn take_usage(&mut self, info: Value) {
        let (last, total) = (&info["last_token_usage"], &info["total_token_usage"]);
        if !last.is_object() || *total == self.total_usage {
            return;
        }
        self.total_usage = total.clone();
        let (cache_read, output) = (count(&last["cached_input_tokens"]), count(&last["output_tokens"]));
        self.context_tokens = count(&last["input_tokens"]);
        let input = self.context_tokens.saturating_sub(cache_read);
        let usage = Some(Usage { input, output, cache_read, ..Usage::default() });
        let ended = self.last_reply.filter(|&at| self.reply.is_empty() && self.turns.last() < Some(&at));
        match ended.and_then(|at| self.thread.message(at)).filter(|reply| reply.usage.is_none()) {
            Some(reply) => reply.usage = usage,
            None => self.usage = usage,
        }
    }

    fn take_compaction(&mut self, payload: &Record, time: &str, warnings: &mut Warnings) {
        self.end_reply(warnings);
        let compacted = Shape::of(payload);
        let summary: String = compacted.get("message").unwrap_or_default();
        // A fork can start at a compaction, and then nothing else tells what came before.
        if let Some(history) =
            self.last_reply.is_none().then(|| compacted.get::<Vec<_>>("replacement_history")).flatten()
        {
            history.into_iter().for_each(|item| self.take_item(payload.line, item, time, warnings));
        } else if summary.trim().is_empty() {
            warnings.left_out(payload.line, "a compaction with no readable summary; the messages before it stay");
        } else {
            self.thread.add_compaction(time, summary, self.context_tokens);
        }
    }
}

/// Codex reports how a command ended in the output itself: in JSON around it, or in lines before it.
fn read_outcome(result: &mut Message) {
    #[derive(Deserialize)]
    struct Wrapped {
        output: String,
        metadata: Value,
    }
    let wrapped = serde_json::from_str::<Wrapped>(&result.text());
    let code = match wrapped {
        Ok(Wrapped { mut output, metadata }) => {
            let code = metadata["exit_code"].as_i64();
            if let Some(code) = code.filter(|&code| code != 0) {
                output += &format!("\n[exit code {code}]");
            }
            *result.content = vec![Block::text(output)];
            code
        }
        Err(_) => EXIT_CODE.captures(&result.text()).and_then(|found| found[1].parse().ok()),
    };
    result.is_error = code.map(|code| code != 0).or(result.is_error);
}
