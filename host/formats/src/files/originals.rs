//! Takes the compactions out of a conversation.

use std::sync::Arc;

use tersely_transcript::{Body, Entry, EntryId, Marker, Message, Origin, Role, Transcript, Tree};

use crate::harness;

/// The active branch since its last reset, as if nothing had ever been compacted, as one chain.
///
/// A summary whose originals are not in the file is the only record of them, so it stays,
/// as a `compactionSummary` message.
pub fn originals(transcript: &Transcript) -> Vec<Entry> {
    let mut branch = since_reset(transcript.branch());
    restore_first_summary(&mut branch);

    let mut chain: Vec<Entry> = Vec::with_capacity(branch.len());
    let mut has_begun = false;
    for on_branch in &branch {
        let Ok(mut beside) = transcript.anchored(&on_branch.id);
        beside.retain(|entry| entry.is_side());
        for entry in std::iter::once(on_branch).chain(&beside) {
            let is_summary = entry.message().is_some_and(|message| message.role == Role::CompactionSummary);
            if (is_summary && has_begun)
                || matches!(entry.body, Body::Compaction(_) | Body::Reset { .. } | Body::Leaf { .. })
                || matches!(entry.marker(), Some(Marker::Undo { .. } | Marker::Rewrite { .. }))
            {
                continue;
            }
            has_begun = has_begun || is_conversation(entry);
            let mut original = Entry::with_id(entry.id.clone(), entry.timestamp.clone(), entry.body.clone());
            original.parent_id = chain.last().map(|parent| parent.id.clone());
            chain.push(original);
        }
    }
    chain
}

fn since_reset(mut branch: Vec<Arc<Entry>>) -> Vec<Arc<Entry>> {
    let reset = branch.iter().enumerate().rev().find_map(|(at, entry)| match &entry.body {
        Body::Reset { first_kept_entry_id, .. } => Some(first_kept(&branch[..at], first_kept_entry_id)),
        _ => None,
    });
    branch.split_off(reset.unwrap_or(0))
}

/// Turns the first compaction into a message, if no conversation comes before what it keeps.
fn restore_first_summary(branch: &mut Vec<Arc<Entry>>) {
    let Some((at, compaction)) = branch.iter().enumerate().find_map(|(at, entry)| Some((at, entry.compaction()?)))
    else {
        return;
    };
    let cut = first_kept(&branch[..at], &compaction.first_kept_entry_id);
    if !branch[..cut].iter().any(|entry| is_conversation(entry)) {
        let extra = [("summary".to_owned(), compaction.summary.clone().into())].into_iter().collect();
        let summary = Message { role: Role::CompactionSummary, extra, ..Message::default() };
        let entry = branch.remove(at);
        branch.insert(cut, Arc::new(Entry::with_id(entry.id.clone(), entry.timestamp.clone(), summary)));
    }
}

fn first_kept(before: &[Arc<Entry>], id: &Option<EntryId>) -> usize {
    before.iter().position(|entry| Some(&entry.id) == id.as_ref()).unwrap_or(before.len())
}

fn is_conversation(entry: &Entry) -> bool {
    entry.message().is_some_and(|message| harness::origin(message) != Origin::Harness)
}
