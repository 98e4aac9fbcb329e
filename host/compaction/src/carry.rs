//! Chooses the covered entries that stay live: instructions, pins and extensions' state.

use std::collections::HashSet;
use std::sync::Arc;

use tersely_transcript::{Body, Entry, Live, Marker, Origin, Role};

use crate::cut::is;

/// The percentage of the room past which instructions that may yield are summarised after all.
/// Without it, a harness that sends a new note each turn would fill the window for good.
const MAX_SHARE: u64 = 60;

#[derive(Debug, Clone, Default)]
pub(crate) struct Carried {
    /// Oldest first.
    pub entries: Vec<Arc<Entry>>,
    /// How many of its messages came before the conversation began.
    pub leading: usize,
}

impl Carried {
    /// `leading` is the last compaction's count, if there was one.
    pub fn of(live: &Live, cut: usize, leading: Option<usize>, room: u32) -> Self {
        let covered: Vec<_> = live.carried.iter().chain(&live.tail[..cut]).collect();
        let messages: Vec<_> = covered.iter().copied().filter(|entry| entry.outgoing().is_some()).collect();
        let opening = || messages.iter().take_while(|entry| is_preamble(entry)).count();
        let (first, later) = messages.split_at(leading.unwrap_or_else(opening).min(messages.len()));

        let is_instruction = |entry: &&Arc<Entry>| is(entry, |message| message.is_instruction());
        let (firm, preamble): (Vec<_>, Vec<_>) = first.iter().copied().partition(is_instruction);
        let mut spent: u64 = firm.iter().map(|entry| u64::from(entry.tokens())).sum();
        let mut kept: HashSet<_> = firm.iter().map(|entry| &entry.id).collect();
        // Of a repeated instruction the newest stays, since it may undo one that came in between.
        let mut said = HashSet::new();
        let mut newest: Vec<_> =
            later.iter().copied().rev().filter(is_instruction).filter(|entry| said.insert(content(entry))).collect();
        while newest.pop_if(|oldest| firm.iter().any(|entry| content(entry) == content(oldest))).is_some() {}
        for entry in preamble.into_iter().chain(newest) {
            if (spent + u64::from(entry.tokens())) * 100 <= u64::from(room) * MAX_SHARE {
                spent += u64::from(entry.tokens());
                kept.insert(&entry.id);
            }
        }

        let pins = live.pins();
        let mut states = HashSet::new();
        for entry in covered.iter().rev() {
            let state = match (entry.marker(), &entry.body) {
                (Some(Marker::Pin { entry_id, .. }), _) if pins.contains(&entry_id) => ("pin", entry_id),
                (None, Body::Custom { custom_type, .. }) => ("custom", custom_type.clone()),
                (_, Body::ThinkingLevelChange { .. }) => ("thinking", String::new()),
                _ => continue,
            };
            if states.insert(state) {
                kept.insert(&entry.id);
            }
        }
        Self {
            leading: first.iter().filter(|entry| kept.contains(&entry.id)).count(),
            entries: covered.into_iter().filter(|entry| kept.contains(&entry.id)).cloned().collect(),
        }
    }

    pub fn tokens(&self) -> u32 {
        self.entries.iter().map(|entry| entry.tokens()).sum()
    }
}

/// A summary that a transcript opens with is history, though a harness wrote it.
fn is_preamble(entry: &Entry) -> bool {
    is(entry, |message| message.origin() == Origin::Harness) && inherited_summary(entry).is_none()
}

pub(crate) fn inherited_summary(entry: &Entry) -> Option<&str> {
    entry.message().filter(|message| message.role == Role::CompactionSummary).map(|message| message.field("summary"))
}

fn content(entry: &Entry) -> String {
    entry.outgoing().and_then(|message| serde_json::to_string(&message.content).ok()).unwrap_or_default()
}
