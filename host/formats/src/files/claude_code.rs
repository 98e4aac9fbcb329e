//! Reads Claude Code's session files.
//!
//! The order of the lines is the conversation. Their parent links fork at every parallel call and
//! progress record, and may dangle at a compaction, so they serve only to find where a person went
//! back and asked again: two prompts with one parent.

use std::collections::HashMap;
use std::error::Error;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tersely_transcript::{Body, Extra, Kind, Message, Origin, Role, StopReason, Transcript};

use super::Warnings;
use super::records::Record;
use super::thread::Thread;
use crate::harness;
use crate::wire::{Api, count};

/// The fields that matter. The bulk of a file, `toolUseResult` and progress data, is never built.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    session_id: Option<String>,
    cwd: Option<String>,
    timestamp: Option<String>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    is_api_error_message: Option<bool>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    compact_metadata: Value,
    operation: String,
    content: Value,
    attachment: Value,
    /// An attachment as the model got it.
    rendered: Value,
    origin: Value,
    summary: Option<String>,
    custom_title: Option<String>,
}

impl Line<'_> {
    fn time(&self) -> &str {
        self.timestamp.as_deref().unwrap_or_default()
    }

    fn is_message(&self) -> bool {
        matches!(&*self.kind, "user" | "assistant")
    }

    fn is_subagent(&self) -> bool {
        self.is_sidechain == Some(true)
    }
}

#[derive(Default)]
struct Reader {
    thread: Thread,
    /// For each line, the last entry made from it or from its nearest ancestor.
    reached: HashMap<String, Option<usize>>,
    /// The prompt that followed each entry.
    prompts: HashMap<usize, usize>,
    /// The id and position of the reply that further lines may add to.
    reply: Option<(String, usize)>,
    /// What the person typed while the agent worked, and it has yet to get.
    queued: Vec<String>,
    /// The text and position of the queued prompt that was delivered last.
    delivered: Option<(String, usize)>,
    tokens_before: u32,
}

pub(super) fn read(records: &[Record], warnings: &mut Warnings) -> Transcript {
    let mut lines: Vec<(&Record, Line)> =
        records.iter().filter_map(|record| Some((record, record.parse(warnings)?))).collect();
    // A subagent's own file is all sidechain.
    if lines.iter().any(|(_, line)| line.is_message() && !line.is_subagent()) {
        let all = lines.len();
        lines.retain(|(_, line)| !line.is_subagent());
        if lines.len() < all {
            let left_out = all - lines.len();
            warnings.add(None, format_args!("{left_out} lines of subagents' work were left out; their reports stay"));
        }
    }
    let mut reader = Reader::default();
    for (record, line) in &lines {
        reader.take(record, line, warnings);
    }
    let titles = || lines.iter().rev().map(|(_, line)| line);
    let title =
        titles().find_map(|line| line.custom_title.clone()).or_else(|| titles().find_map(|l| l.summary.clone()));
    if let Some(name) = title {
        reader.thread.add("", Body::SessionInfo { name, extra: Extra::new() });
    }
    reader.thread.finish()
}

impl Reader {
    fn take(&mut self, record: &Record, line: &Line, warnings: &mut Warnings) {
        // A resumed session can repeat earlier lines.
        if line.uuid.as_ref().is_some_and(|uuid| self.reached.contains_key(uuid)) {
            return;
        }
        let header = &mut self.thread.header;
        if let (true, Some(id), Some(cwd)) = (header.id.is_empty(), &line.session_id, &line.cwd) {
            (header.id, header.cwd, header.timestamp) = (id.clone(), cwd.clone(), line.time().to_owned());
        }
        let parent = line.parent_uuid.as_ref().and_then(|uuid| *self.reached.get(uuid)?);
        match &*line.kind {
            _ if line.is_message() => {
                let sent = line.message.and_then(|message| record.inner(message).parse(warnings));
                match sent.map(|sent| self.take_message(line, sent, parent)) {
                    Some(Err(error)) => warnings.left_out(record.line, error),
                    None if line.message.is_none() => warnings.left_out(record.line, "it has no message"),
                    _ => {}
                }
            }
            "system" if line.compact_metadata.is_object() => {
                self.tokens_before = count(&line.compact_metadata["preTokens"]);
            }
            "queue-operation" => self.follow_queue(line),
            "attachment" if line.attachment["type"] == "queued_command" => {
                let prompt = text_of(&line.attachment["prompt"]);
                let logged = self.delivered.take().filter(|(text, _)| *text == prompt);
                let at = logged.map_or_else(|| self.deliver(line, &prompt), |(_, at)| at);
                if let Some(message) = self.thread.message(at).filter(|_| is_automatic(&line.attachment["origin"])) {
                    message.written_by = Some(Origin::Harness);
                }
            }
            "attachment" => self.take_attachment(line),
            _ => {}
        }
        if let Some(uuid) = &line.uuid {
            self.reached.insert(uuid.clone(), if line.is_message() { self.thread.leaf } else { parent });
        }
    }

    fn take_message(&mut self, line: &Line, sent: Value, parent: Option<usize>) -> Result<(), Box<dyn Error>> {
        if line.kind == "assistant" {
            let [id, model] = ["id", "model"].map(|field| sent[field].as_str().map(str::to_owned));
            let part = Api::AnthropicMessages.reply(sent)?;
            self.take_reply(line, id, Message { model, provider: Some("anthropic".into()), ..part });
            return Ok(());
        }
        for message in Api::AnthropicMessages.decode_messages(&Value::Array(vec![sent]))? {
            match message.role {
                Role::User => self.take_prompt(line, message, parent),
                _ => _ = self.thread.add(line.time(), message),
            }
        }
        Ok(())
    }

    /// One reply comes as a line for each block, and each line repeats its usage so far.
    fn take_reply(&mut self, line: &Line, id: Option<String>, mut part: Message) {
        if line.is_api_error_message == Some(true) {
            part.stop_reason = Some(StopReason::Error);
        }
        if part.model.as_deref() == Some("<synthetic>") {
            part.written_by = Some(Origin::Harness);
        }
        let open = self.reply.as_ref().filter(|(open, _)| Some(open) == id.as_ref());
        match open.and_then(|&(_, at)| self.thread.message(at)) {
            Some(reply) => {
                reply.content.append(&mut part.content);
                reply.usage = part.usage.or(reply.usage.take());
                if part.stop_reason != Some(StopReason::Stop) {
                    reply.stop_reason = part.stop_reason;
                }
            }
            None => self.reply = id.zip(Some(self.thread.add(line.time(), part))),
        }
    }

    fn take_prompt(&mut self, line: &Line, mut prompt: Message, parent: Option<usize>) {
        self.reply = None;
        if line.is_compact_summary == Some(true) {
            let tokens_before = std::mem::take(&mut self.tokens_before);
            return self.thread.add_compaction(line.time(), prompt.text().into_owned(), tokens_before);
        }
        let text = prompt.text();
        self.queued.retain(|queued| *queued != text);
        // A subagent's prompts are written by the agent that started it.
        let is_injected = line.is_meta == Some(true) || line.is_subagent() || is_automatic(&line.origin);
        if is_injected || harness::origin(&prompt) == Origin::Harness {
            prompt.written_by = Some(Origin::Harness);
            self.thread.add(line.time(), prompt);
            return;
        }
        if let Some(&replaced) = parent.and_then(|parent| self.prompts.get(&parent)) {
            self.thread.rewind(replaced);
        }
        let at = self.thread.add(line.time(), prompt);
        self.prompts.extend(parent.map(|parent| (parent, at)));
    }

    /// Keeps instructions and settings. The other attachments are for the moment.
    fn take_attachment(&mut self, line: &Line) {
        for rendered in line.rendered.as_array().into_iter().flatten() {
            let message = Message::harness(text_of(&rendered["content"]));
            if harness::meaning(&message).passages.iter().any(|passage| matches!(passage.kind, Kind::Standing { .. })) {
                self.thread.add(line.time(), message);
            }
        }
    }

    /// A prompt that is removed from the queue reaches the model mid-turn, and gets no `user` line.
    fn follow_queue(&mut self, line: &Line) {
        let text = text_of(&line.content);
        match &*line.operation {
            "enqueue" if !harness::meaning(&Message::user(&text)).typed().is_empty() => self.queued.push(text),
            "remove" => {
                let prompt = self.queued.iter().find(|queued| text.is_empty() || **queued == text).cloned();
                self.delivered = prompt.map(|prompt| (prompt.clone(), self.deliver(line, &prompt)));
            }
            // Its `user` line follows, but a command or several prompts read differently there.
            "dequeue" if !self.queued.is_empty() => _ = self.queued.remove(0),
            "popAll" => self.queued.clear(),
            _ => {}
        }
    }

    fn deliver(&mut self, line: &Line, prompt: &str) -> usize {
        self.queued.retain(|queued| queued != prompt);
        self.thread.add(line.time(), Message::user(prompt))
    }
}

fn is_automatic(origin: &Value) -> bool {
    origin["kind"].as_str().is_some_and(|kind| kind != "human")
}

/// A string, or the text in a list of blocks.
fn text_of(content: &Value) -> String {
    match content {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n"),
        _ => content.as_str().unwrap_or_default().to_owned(),
    }
}
