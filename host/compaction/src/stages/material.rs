//! Writes the history out as labelled text, and packs it into chunks. Nothing is left out.

use std::fmt::Write;
use std::sync::Arc;

use tersely_transcript::{Entry, Message, Origin, Role, tokens};

use crate::{Brief, secrets};

/// A line that starts like one of these could pass for another speaker's.
const LABELS: [&str; 6] = ["[user", "[assistant", "[tool", "[harness", "[notes", "[system"];
const CONTINUED: &str = "[The same message goes on]\n";

/// One piece for the previous summary, and one for each message with the results of its calls.
pub(super) fn of(brief: &Brief) -> Vec<String> {
    let earlier = brief.previous_summary.iter().map(|text| format!("[Notes on what came before]\n{}", quoted(text)));
    let mut pieces: Vec<String> = earlier.collect();
    for (at, entry) in brief.entries.iter().enumerate() {
        let Some(message) = entry.outgoing() else { continue };
        let mut text = labelled(message);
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
    let pieces: Vec<_> = entries.iter().filter_map(|entry| entry.outgoing()).map(|message| labelled(message)).collect();
    let cap = tokens::fair_cap(pieces.iter().map(|piece| tokens::of_text(piece) + 1), limit).max(limit / 20);
    let clipped: Vec<_> = pieces.iter().map(|piece| tokens::clip(piece, cap.saturating_sub(1), " […] ")).collect();
    tokens::tail(&clipped.join("\n\n"), limit).to_owned()
}

fn labelled(message: &Message) -> String {
    let (label, text) = match message.origin() {
        Origin::Person => ("User", message.typed().join("\n").into()),
        Origin::Model => ("Assistant", message.text()),
        Origin::Harness => ("Harness", message.text()),
        Origin::Tool if message.looks_failed() => ("Tool failure", message.text()),
        Origin::Tool => ("Tool result", message.text()),
    };
    let mut labelled = format!("[{label}]\n{}", quoted(&text));
    if message.origin() == Origin::Person {
        let around = message.typed().iter().fold(message.text().into_owned(), |rest, own| rest.replacen(own, "", 1));
        labelled.extend((!around.trim().is_empty()).then(|| format!("\n[Harness]\n{}", quoted(around.trim()))));
    }
    if message.content.iter().any(|block| block.is_media()) {
        labelled += "\n(with an image or file)";
    }
    for call in message.calls() {
        let _ = write!(labelled, "\n[Tool call] {}", quoted(&format!("{} {}", call.name, call.arguments)));
    }
    labelled
}

fn quoted(text: &str) -> String {
    let disarm = |line: &str| {
        let start = line.trim_start();
        let is_label = |label: &&str| start.get(..label.len()).is_some_and(|s| s.eq_ignore_ascii_case(label));
        if LABELS.iter().any(is_label) { format!("> ({}", start[1..].replacen(']', ")", 1)) } else { line.to_owned() }
    };
    secrets::mask(text).split_inclusive('\n').map(disarm).collect()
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
