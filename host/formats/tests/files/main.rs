//! Reading and writing transcript files.

mod claude_code;
mod codex;
mod corpus;
mod damage;
mod export;
mod lists;
mod opencode;
mod pi;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tersely_formats::files::{self, PiWriter, Reading};
use tersely_formats::harness;
use tersely_transcript::{Block, Entry, Message, Origin, Role, Transcript};

fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn read(text: impl AsRef<[u8]>) -> Reading {
    files::read(text.as_ref()).unwrap()
}

fn written(transcript: &Transcript) -> String {
    let mut file = Vec::new();
    let mut writer = PiWriter::new(&transcript.header, &transcript.live(), &mut file).unwrap();
    transcript.entries().iter().for_each(|entry| writer.write(entry).unwrap());
    writer.finish().unwrap();
    String::from_utf8(file).unwrap()
}

fn messages(reading: &Reading) -> Vec<&Message> {
    reading.transcript.entries().iter().filter_map(|entry| Some(&**entry.message()?)).collect()
}

fn warned_lines(reading: &Reading) -> Vec<usize> {
    reading.warnings.iter().filter_map(|warning| warning.line).collect()
}

/// Who says what in each entry that says something.
fn outline<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<String> {
    let block = |block: &Block| match block {
        Block::Text { text, .. } => text.clone(),
        Block::Thinking { thinking, .. } => format!("({thinking})"),
        Block::ToolCall(call) => format!("{}()", call.name),
        _ => block.opaque_type().unwrap_or("image").to_owned(),
    };
    let line = |entry: &Entry| {
        if let Some(compaction) = entry.compaction() {
            return Some(format!("compaction: {}", compaction.summary));
        }
        let message = entry.message()?;
        let who = match (message.role, harness::origin(message)) {
            (Role::User, Origin::Person) => "person".to_owned(),
            (Role::User, _) => "harness".to_owned(),
            (Role::ToolResult, _) => {
                format!(
                    "{}{}",
                    message.tool_name.as_deref().unwrap_or("?"),
                    if message.is_error == Some(true) { " failed" } else { "" }
                )
            }
            (Role::CompactionSummary, _) => return Some(format!("summary: {}", message.field("summary"))),
            (role, _) => format!("{role:?}").to_lowercase(),
        };
        Some(format!("{who}: {}", message.content.iter().map(block).collect::<Vec<_>>().join(" ")))
    };
    entries.into_iter().filter_map(line).collect()
}

fn branch(reading: &Reading) -> Vec<String> {
    outline(reading.transcript.branch().iter().map(|entry| &**entry))
}

fn originals(reading: &Reading) -> Vec<String> {
    outline(&files::originals(&reading.transcript))
}
