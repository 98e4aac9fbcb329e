//! Writes the history out as labelled text, and packs it into chunks. Nothing is left out.

use std::fmt::Write;
use std::sync::Arc;

use tersely_formats::harness;
use tersely_transcript::{Entry, Kind, Meaning, Message, Origin, Role, tokens};

use crate::Brief;
use crate::text::{date_of, plain};

/// A line that starts like one of these could pass for another speaker's.
const LABELS: [&str; 9] =
    ["[user", "[assistant", "[tool", "[harness", "[notes", "[system", "[date", "[attachment", "[report"];
const CONTINUED: &str = "[The same message goes on]\n";

/// One piece for the previous summary, and one for each message with the results of its calls.
pub(super) fn of(brief: &Brief) -> Vec<String> {
    let earlier = brief.previous_summary.iter().map(|text| format!("[Notes on what came before]\n{}", quoted(text)));
    let mut pieces: Vec<String> = earlier.collect();
    for (at, (message, mut text)) in written_out(&brief.entries).into_iter().enumerate() {
        if brief.split_turn == Some(at) {
            text.insert_str(0, "[The turn that starts here was still under way at the end of this material]\n");
        }
        match pieces.last_mut() {
            Some(call) if message.role == Role::ToolResult => *call += &format!("\n{text}"),
            _ => pieces.push(text),
        }
    }
    pieces
}

/// The newest of `entries` that fit in `limit` tokens, as labelled text for a prompt.
pub fn recount(entries: &[Arc<Entry>], limit: u32) -> String {
    let pieces: Vec<_> = written_out(entries).into_iter().map(|(_, text)| text).collect();
    let cap = tokens::fair_cap(pieces.iter().map(|piece| tokens::of_text(piece) + 1), limit).max(limit / 20);
    let clipped: Vec<_> = pieces.iter().map(|piece| tokens::clip(piece, cap.saturating_sub(1), " […] ")).collect();
    tokens::tail(&clipped.join("\n\n"), limit).to_owned()
}

/// Each message as labelled text. The first that a person wrote on each day has the date before it.
fn written_out(entries: &[Arc<Entry>]) -> Vec<(&Message, String)> {
    let (entries, messages): (Vec<_>, Vec<_>) = entries.iter().filter_map(|it| Some((it, &**it.outgoing()?))).unzip();
    let (mut written, mut last_date) = (Vec::with_capacity(messages.len()), None);
    for ((entry, &message), meaning) in entries.into_iter().zip(&messages).zip(harness::read(&messages)) {
        let date = date_of(entry, &meaning)
            .filter(|&date| meaning.origin == Origin::Person && last_date.replace(date) != Some(date));
        let heading = date.map(|date| format!("[Date] {date}\n")).unwrap_or_default();
        written.push((message, heading + &labelled(message, &meaning)));
    }
    written
}

fn labelled(message: &Message, meaning: &Meaning) -> String {
    let own_label = match meaning.origin {
        Origin::Model => "Assistant",
        Origin::Tool if harness::failed(message) => "Tool failure",
        Origin::Tool => "Tool result",
        Origin::Person | Origin::Harness => "Harness",
    };
    let (mut labelled, mut last_label) = (String::new(), "");
    for passage in meaning.passages.iter().filter(|passage| passage.kind != Kind::Reminder) {
        let (label, subject) = match &passage.kind {
            Kind::Request | Kind::Answer => ("User", None),
            Kind::Attachment { label } => ("Attachment", Some(label)),
            Kind::Report { task } => ("Report of a delegated task", Some(task)),
            Kind::Notice | Kind::Unknown if message.role != Role::ToolResult => ("Harness", None),
            _ => (own_label, None),
        };
        if std::mem::replace(&mut last_label, label) != label || subject.is_some() {
            let subject = subject.map(|subject| format!(" {}", quoted(subject))).unwrap_or_default();
            let _ = write!(labelled, "\n[{label}]{subject}");
        }
        let _ = write!(labelled, "\n{}", quoted(&passage.text));
    }
    let mut labelled = if labelled.is_empty() { format!("[{own_label}]\n") } else { labelled.split_off(1) };
    for call in message.calls() {
        let _ = write!(labelled, "\n[Tool call] {}", quoted(&format!("{} {}", call.name, call.raw_arguments())));
    }
    labelled
}

fn quoted(text: &str) -> String {
    let disarm = |line: &str| {
        let start = line.trim_start();
        let is_label = |label: &&str| start.get(..label.len()).is_some_and(|s| s.eq_ignore_ascii_case(label));
        if LABELS.iter().any(is_label) { format!("> ({}", start[1..].replacen(']', ")", 1)) } else { line.to_owned() }
    };
    plain(text).split_inclusive('\n').map(disarm).collect()
}

/// Fills chunks of at most `limit` tokens in order. A piece that is larger runs over several.
pub(super) fn pack(pieces: Vec<String>, limit: u32) -> Vec<String> {
    let mut chunks: Vec<String> = Vec::new();
    let mut room = 0;
    for piece in pieces.iter().flat_map(|piece| split(piece, limit - 1)) {
        let size = tokens::of_text(&piece) + 1;
        match chunks.last_mut() {
            Some(chunk) if size <= room => *chunk += &format!("\n\n{piece}"),
            _ => (room, _) = (limit, chunks.push(piece)),
        }
        room = room.saturating_sub(size);
    }
    chunks
}

fn split(mut piece: &str, limit: u32) -> Vec<String> {
    let mut slices = Vec::new();
    while !piece.is_empty() {
        let mut slice = tokens::head(piece, limit - tokens::of_text(CONTINUED));
        // Ends between words where it can, so that no name is cut in two.
        if slice.len() < piece.len()
            && let Some(gap) = slice.rfind([' ', '\n']).filter(|&gap| gap > slice.len() / 2)
        {
            slice = &slice[..=gap];
        }
        slices.push(if slices.is_empty() { slice.to_owned() } else { format!("{CONTINUED}{slice}") });
        piece = &piece[slice.len()..];
    }
    slices
}
