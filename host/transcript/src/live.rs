//! Finds the part of a branch that a model still sees.
//!
//! The walk goes up from the leaf and ends at the first entry that a compaction covers,
//! so its cost follows the live context and not the length of the history.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::{Body, Compaction, Entry, EntryId, Marker, Tree};

#[derive(Debug, Clone, Default)]
pub struct Live {
    /// The compaction in force.
    pub compaction: Option<Arc<Entry>>,
    /// The covered entries that it keeps live, oldest first, each showing the part that stays.
    pub carried: Vec<Arc<Entry>>,
    /// Everything after the covered entries, oldest first, each followed by its side entries.
    pub tail: Vec<Arc<Entry>>,
    pub leaf: Option<EntryId>,
    /// Whether a later compaction than this one was undone.
    pub undone: bool,
}

impl Live {
    pub fn of<T: Tree>(tree: &T, leaf: Option<&str>) -> Result<Self, T::Error> {
        let mut live = Self { leaf: leaf.map(str::to_owned), ..Self::default() };
        let mut seen = HashSet::new();
        let mut last_undo = None;
        let mut reset: Option<KeptByReset> = None;
        let mut next = live.leaf.clone();

        while let Some(id) = next.take().filter(|id| seen.insert(id.clone())) {
            let mut anchored = tree.anchored(&id)?;
            anchored.retain(|entry| required_by(entry).is_none_or(|required| seen.contains(required)));
            let anchored = Anchored::sort(anchored);
            live.tail.extend(anchored.beside.into_iter().rev());
            last_undo = last_undo.max(anchored.last_undo.map(|undo| tree.sequence(&undo)).transpose()?);
            live.compaction = match (anchored.compaction, &reset) {
                (Some(compaction), Some(reset)) if tree.sequence(&compaction)? < reset.sequence => None,
                (compaction, _) => compaction,
            };
            if let Some(compaction) = live.summary() {
                if compaction.first_kept_entry_id.as_ref() == Some(&id) {
                    live.tail.extend(tree.entry(&id)?);
                }
                reset = None;
                break;
            }
            let Some(entry) = tree.entry(&id)? else { break };
            live.tail.push(entry.clone());
            next = entry.parent_id.clone();
            match (&reset, &entry.body) {
                (Some(kept), _) if kept.first == id => (reset, next) = (None, None),
                (None, Body::Reset { first_kept_entry_id: Some(first), .. }) => {
                    let (first, sequence) = (first.clone(), tree.sequence(&entry)?);
                    reset = Some(KeptByReset { first, sequence, later: live.tail.len() });
                }
                (_, Body::Reset { .. }) => next = None,
                _ => {}
            }
        }
        if let Some(never_found) = reset {
            live.tail.truncate(never_found.later);
        }
        live.tail.reverse();
        live.undone = match (last_undo, &live.compaction) {
            (Some(undone_at), Some(in_force)) => undone_at > tree.sequence(in_force)?,
            (last_undo, _) => last_undo.is_some(),
        };

        let mut carried = Vec::new();
        if let Some(made) = live.summary().and_then(|compaction| compaction.provenance.as_ref()) {
            for id in &made.carried {
                let shown =
                    |entry: Arc<Entry>| made.excerpts.get(id).map_or(entry.clone(), |part| entry.showing(part.clone()));
                carried.extend(tree.entry(id)?.map(shown));
            }
        }
        live.carried = carried;
        Ok(live)
    }

    /// Extends the branch by an entry that is no compaction, undo, reset or move of the leaf.
    pub fn push(&mut self, entry: Arc<Entry>) {
        if !entry.is_side() {
            self.leaf = Some(entry.id.clone());
        }
        self.tail.push(entry);
    }

    pub fn summary(&self) -> Option<&Compaction> {
        self.compaction.as_ref()?.compaction()
    }

    /// Carried entries, then the tail.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        self.carried.iter().chain(&self.tail)
    }

    /// The entry past `anchor` that a summary made now would depend on: the last one with a pin or
    /// any of these types of state beside it. Other branches through `anchor` must not see those.
    pub fn last_influence(&self, anchor: &EntryId, state_types: &[String]) -> Option<EntryId> {
        let inherited = self.compaction.as_deref().and_then(required_by);
        let matters = |entry: &&Arc<Entry>| match &entry.body {
            Body::Custom { custom_type, .. } if state_types.contains(custom_type) => true,
            _ => Some(&entry.id) == inherited || matches!(entry.marker(), Some(Marker::Pin { .. })),
        };
        let last = self.tail.iter().rev().take_while(|entry| entry.id != *anchor).find(matters)?;
        if last.is_side() { last.parent_id.clone() } else { Some(last.id.clone()) }
    }

    /// The newest `custom` state of this type.
    pub fn state(&self, wanted: &str) -> Option<&Value> {
        self.entries().rev().find_map(|entry| match &entry.body {
            Body::Custom { custom_type, data, .. } if custom_type == wanted => Some(data),
            _ => None,
        })
    }

    /// The ids that are pinned now, in the order of pinning.
    pub fn pins(&self) -> Vec<EntryId> {
        let (mut pins, mut decided) = (Vec::new(), HashSet::new());
        for marker in self.entries().rev().filter_map(|entry| entry.marker()) {
            if let Marker::Pin { entry_id, pinned } = marker
                && decided.insert(entry_id.clone())
            {
                pins.extend(pinned.then_some(entry_id));
            }
        }
        pins.reverse();
        pins
    }

    pub fn thinking_level(&self) -> Option<&str> {
        self.entries().rev().find_map(|entry| match &entry.body {
            Body::ThinkingLevelChange { thinking_level, .. } => Some(thinking_level.as_str()),
            _ => None,
        })
    }
}

fn required_by(entry: &Entry) -> Option<&EntryId> {
    entry.compaction()?.provenance.as_ref()?.requires.as_ref()
}

/// A reset that keeps a tail, whose first entry the walk has yet to reach.
struct KeptByReset {
    first: EntryId,
    sequence: i64,
    /// How many of the walked entries are the reset and what follows it.
    later: usize,
}

/// What hangs on one entry of the branch.
#[derive(Default)]
struct Anchored {
    /// The newest that was not undone.
    compaction: Option<Arc<Entry>>,
    last_undo: Option<Arc<Entry>>,
    beside: Vec<Arc<Entry>>,
}

impl Anchored {
    fn sort(entries: Vec<Arc<Entry>>) -> Self {
        let mut sorted = Self::default();
        let mut compactions = Vec::new();
        for entry in entries {
            if let Some(Marker::Undo { compaction_id }) = entry.marker() {
                compactions.retain(|compaction: &Arc<Entry>| compaction.id != compaction_id);
                sorted.last_undo = Some(entry);
            } else if entry.compaction().is_some() {
                compactions.push(entry);
                sorted.last_undo = None;
            } else {
                sorted.beside.push(entry);
            }
        }
        sorted.compaction = compactions.pop();
        sorted
    }
}
