//! Rewrites a transcript so that pi builds the same context from it as Tersely does.
//!
//! pi takes the last line for the leaf, follows `parentId` and obeys the last compaction that it
//! passes. So the live entries are relinked into one chain, and those that it must not act on get a
//! type that it does not know. A changed line keeps its true fields under [`STORED`], from where
//! [`restore`] puts them back: no entry is dropped or repeated, on the way out or on the way in.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::{Value, json};
use tersely_transcript::{Body, Entry, EntryId, Extra, Header, Live, Message};

use super::write::{completed, write_header, write_line};

const STORED: &str = "terselyStored";
const HIDDEN_TYPE: &str = "tersely_hidden";

/// Writes a transcript's entries, given one at a time in the order in which they were stored.
pub struct PiWriter<W> {
    out: W,
    changes: HashMap<EntryId, Extra>,
    /// The end of pi's chain, and Tersely's leaf.
    ends: (Option<EntryId>, Option<EntryId>),
    last: Option<(EntryId, String)>,
}

impl<W: Write> PiWriter<W> {
    pub fn new(header: &Header, live: &Live, mut out: W) -> io::Result<Self> {
        write_header(header, &mut out)?;
        let chain = chain(live);
        let ends = (chain.last().map(|entry| entry.id.clone()), live.leaf.clone());
        Ok(Self { out, changes: changes(live, &chain), ends, last: None })
    }

    pub fn write(&mut self, entry: &Entry) -> io::Result<()> {
        self.last = Some((entry.id.clone(), entry.timestamp.clone()));
        let entry = completed(entry);
        let Some(changes) = self.changes.remove(&entry.id) else { return write_line(&entry, &mut self.out) };
        let mut line = json!(entry);
        for (field, value) in changes {
            line[STORED][&field] = std::mem::replace(&mut line[&field], value);
        }
        write_line(&line, &mut self.out)
    }

    /// Adds a line that says nothing, if the last one is not where pi has to start.
    pub fn finish(mut self) -> io::Result<()> {
        let (end, leaf) = std::mem::take(&mut self.ends);
        if let Some((last, timestamp)) = self.last.take().filter(|(last, _)| Some(last) != end.as_ref()) {
            let mut closing =
                Entry::with_id(format!("{last}-end"), timestamp, Body::custom("tersely-leaf", Value::Null));
            closing.parent_id = leaf;
            if closing.parent_id != end {
                self.changes.entry(closing.id.clone()).or_default().insert("parentId".into(), json!(end));
            }
            self.write(&closing)?;
        }
        self.out.flush()
    }
}

/// The entries that pi's walk has to pass, oldest first. pi has no system role, so instructions that
/// a compaction carried are not among them.
fn chain(live: &Live) -> Vec<&Arc<Entry>> {
    let carried = live.carried.iter().filter(|entry| entry.outgoing().is_some_and(|said| !said.is_instruction()));
    let elsewhere = live.compaction.iter().filter(|compaction| live.tail.iter().all(|entry| entry.id != compaction.id));
    carried.chain(&live.tail).chain(elsewhere).collect()
}

/// For each entry that pi has to see differently, the fields that differ.
fn changes(live: &Live, chain: &[&Arc<Entry>]) -> HashMap<EntryId, Extra> {
    let mut changes: HashMap<EntryId, Extra> = HashMap::new();
    let mut set = |entry: &Entry, field: &str, value| {
        changes.entry(entry.id.clone()).or_default().insert(field.into(), value);
    };
    let in_force = live.compaction.as_ref().map(|entry| &entry.id);
    // Without a compaction to stop pi at the start of the chain, the chain needs a root of its own.
    let mut parent = in_force.and(chain.first()).and_then(|first| first.parent_id.as_ref());
    for (at, entry) in chain.iter().enumerate() {
        if entry.parent_id.as_ref() != parent {
            set(entry, "parentId", json!(parent));
        }
        parent = Some(&entry.id);
        match entry.compaction() {
            Some(compaction) if in_force == parent => {
                let is_named = |kept: &Entry| compaction.first_kept_entry_id.as_ref() == Some(&kept.id);
                let first = chain[..=at].iter().find(|kept| is_named(kept) || kept.outgoing().is_some());
                // pi requires the field; naming the compaction itself keeps nothing.
                let first = first.unwrap_or(entry);
                if !is_named(first) {
                    set(entry, "firstKeptEntryId", json!(first.id));
                }
            }
            Some(_) => set(entry, "type", json!(HIDDEN_TYPE)),
            None if entry.message().is_some() && entry.outgoing().is_none() => set(entry, "type", json!(HIDDEN_TYPE)),
            None => {}
        }
        if let Some(part) = entry.outgoing().filter(|_| entry.excerpt().is_some() && entry.message().is_some()) {
            set(entry, "message", json!(completed(&Entry::new(Message::clone(part))).message()));
        }
    }
    changes
}

/// The line as it was stored, if a [`PiWriter`] changed it.
pub(super) fn restore(line: &str) -> Option<String> {
    memchr::memmem::find(line.as_bytes(), STORED.as_bytes())?;
    let mut fields: Extra = serde_json::from_str(line).ok()?;
    let Value::Object(stored) = fields.shift_remove(STORED)? else { return None };
    fields.extend(stored);
    Some(Value::Object(fields).to_string())
}
