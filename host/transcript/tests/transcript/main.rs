//! Behaviour of the transcript model.

mod entries;
mod live;
mod sizes;
mod view;

use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tersely_transcript::{Block, Body, Compaction, Entry, Message, ToolCall, Transcript};

fn seeded() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn entry(id: &str, body: impl Into<Body>) -> Entry {
    Entry::with_id(id.into(), String::new(), body)
}

fn reply(text: &str) -> Message {
    Message::assistant(vec![Block::text(text)])
}

fn calls(ids: &[&str]) -> Message {
    Message::assistant(ids.iter().map(|id| Block::ToolCall(ToolCall::new(*id, "run", json!({})))).collect())
}

fn result(id: &str, text: &str) -> Message {
    Message::tool_result(id, vec![Block::text(text)])
}

fn compaction(summary: &str, first_kept: Option<&str>) -> Body {
    let (summary, first_kept_entry_id) = (summary.into(), first_kept.map(Into::into));
    Body::Compaction(Box::new(Compaction { summary, first_kept_entry_id, ..Compaction::default() }))
}

/// One branch, with the ids `e1`, `e2` and so on.
fn chain(messages: impl IntoIterator<Item = Message>) -> Transcript {
    let mut transcript = Transcript::default();
    messages.into_iter().for_each(|message| transcript.append(entry("", message)));
    transcript
}
