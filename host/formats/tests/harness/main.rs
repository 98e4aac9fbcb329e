//! How each harness's history is read.

mod claude_code;
mod codex;
mod general;
mod others;

use serde_json::{Value, json};
use tersely_formats::harness;
use tersely_formats::wire::Api;
use tersely_transcript::{Act, Block, Kind, Meaning, Message, ToolCall};

/// Each passage as its kind and its text. Notices and reminders go by their kind alone.
fn outline(meaning: &Meaning) -> Vec<String> {
    let line = |passage: &tersely_transcript::Passage| match &passage.kind {
        Kind::Notice | Kind::Reminder | Kind::Unknown => format!("{:?}", passage.kind),
        Kind::Standing { rank, subjects } => format!("{rank:?} {}", subjects[0].topic),
        Kind::Report { task } => format!("Report {task}: {}", passage.text),
        Kind::Attachment { label } => format!("{label}: {}", passage.text),
        kind => format!("{kind:?}: {}", passage.text),
    };
    meaning.passages.iter().map(line).collect()
}

/// The outline of the last of these messages.
fn last_of(messages: &[Message]) -> Vec<String> {
    outline(harness::read(&messages.iter().collect::<Vec<_>>()).last().unwrap())
}

fn in_users_role(texts: &[&str]) -> Vec<String> {
    last_of(&[Message::new(Default::default(), texts.iter().map(|text| Block::text(*text)).collect::<Vec<_>>())])
}

fn exchange(tool: &str, arguments: Value, result: &str) -> Vec<Message> {
    let call = Message::assistant(vec![Block::ToolCall(ToolCall::new("c1", tool, arguments))]);
    vec![call, Message::tool_result("c1", vec![Block::text(result)])]
}

fn in_result(tool: &str, result: &str) -> Vec<String> {
    last_of(&exchange(tool, json!({}), result))
}

fn decoded(api: Api, messages: Value) -> Vec<String> {
    last_of(&api.decode_messages(&messages).unwrap())
}

fn acts(tool: &str, arguments: Value, result: &str) -> Vec<Act> {
    harness::acts(&ToolCall::new("c1", tool, arguments), result)
}

fn reminder(text: &str) -> String {
    format!("<system-reminder>\n{text}\n</system-reminder>")
}
