//! Reads an agent's history as its harness means it.
//!
//! Each harness has one module, which alone knows its wording and its tools. A message is not
//! labelled with its harness, so every module is asked in turn, and `general` last. Reading is pure
//! and stores nothing: a history from any way in, and of any age, is read alike.

mod claude_code;
mod client;
mod cline;
mod codex;
mod general;
mod opencode;
mod pi;
mod reader;
pub mod request;
mod wording;

use std::borrow::Cow;

use tersely_transcript::{Act, Kind, Meaning, Message, Origin, Pairs, Passage, Rank, Role, ToolCall};

use reader::Reader;
use wording::Harness;

const HARNESSES: [&dyn Harness; 6] =
    [&claude_code::ClaudeCode, &codex::Codex, &pi::Pi, &opencode::Opencode, &cline::Cline, &general::General];

/// The meaning of each message, in the light of those before it.
pub fn read<'a>(messages: &[&'a Message]) -> Vec<Meaning<'a>> {
    let mut answered = vec![None; messages.len()];
    let pairs = Pairs::of(messages.iter().copied().map(Some));
    for (caller, results) in messages.iter().zip(&pairs.results) {
        for (call, result) in caller.calls().zip(results) {
            if let Some(at) = *result {
                answered[at] = Some(call);
            }
        }
    }
    let mut reader = Reader::new(&HARNESSES);
    let mut meanings: Vec<_> =
        messages.iter().zip(answered).map(|(message, call)| reader.read(message, call)).collect();
    // Output that is sent in the user's role answers the reply just before it.
    for (pair, meaning) in messages.windows(2).zip(meanings.iter_mut().skip(1)) {
        if pair[1].role == Role::User && pair[1].written_by.is_none() && meaning.origin == Origin::Tool {
            meaning.call = calls(pair[0]).into_iter().next();
        }
    }
    meanings
}

/// The meaning of a message on its own.
pub fn meaning(message: &Message) -> Meaning<'_> {
    Reader::new(&HARNESSES).read(message, None)
}

/// As [`meaning`] has it, but reading only a message whose role leaves it open.
pub fn origin(message: &Message) -> Origin {
    reader::evident_origin(message).unwrap_or_else(|| meaning(message).origin)
}

/// Whether `sent` is `stored` less some reminders or settings, which some harnesses put on the newest message only.
pub fn only_lacks_reminders(sent: &Message, stored: &Message) -> bool {
    let is_text =
        |message: &Message| message.role == Role::User && message.content.iter().all(|it| it.as_text().is_some());
    let mut left = meaning(sent).passages.into_iter().peekable();
    let is_accounted_for = |passage: &Passage| {
        left.next_if(|next| next.text == passage.text).is_some()
            || matches!(passage.kind, Kind::Reminder | Kind::Standing { rank: Rank::Setting, .. })
    };
    is_text(sent) && is_text(stored) && meaning(stored).passages.iter().all(is_accounted_for) && left.next().is_none()
}

/// The calls by which a reply goes on with its work, with those that it spells out in its text.
pub fn calls(reply: &Message) -> Vec<Cow<'_, ToolCall>> {
    let spelt_out = || HARNESSES.iter().find_map(|harness| harness.call_in_text(&reply.text()));
    let mut calls: Vec<_> = reply.calls().map(Cow::Borrowed).collect();
    if calls.is_empty() && reply.role == Role::Assistant {
        calls.extend(spelt_out().map(Cow::Owned));
    }
    calls.retain(|call| !HARNESSES.iter().any(|harness| harness.ends_turn(call)));
    calls
}

/// What a call did, given the text of its result.
pub fn acts(call: &ToolCall, result: &str) -> Vec<Act> {
    Reader::new(&HARNESSES).acts(call, result)
}

/// Whether a tool result reports a failure: by its flag or, where it has none, by its words.
pub fn failed(message: &Message) -> bool {
    Reader::new(&HARNESSES).failed(message)
}
