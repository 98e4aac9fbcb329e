//! Links entries that were read from outside into a sound tree, one at a time.
//!
//! Afterwards ids are unique and every parent comes before its child, so no walk can loop.

use std::collections::HashMap;
use std::fmt;

use crate::{Body, Entry, EntryId};

/// A fault in the source's links, and what was done about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Repair {
    MissingParent { parent: EntryId },
    RepeatedId { id: EntryId },
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MissingParent { parent } => {
                write!(f, "its parent {parent:?} is not among the earlier entries; it follows the entry before it")
            }
            Self::RepeatedId { id } => write!(f, "the id {id:?} is already taken; this entry got a new one"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Linker {
    parents: HashMap<EntryId, Option<EntryId>>,
    /// The latest holder of each id that was repeated.
    renamed: HashMap<EntryId, EntryId>,
    leaf: Option<EntryId>,
}

impl Linker {
    /// Links `entry` under its own parent. One without an id follows the leaf, and gets an id from
    /// its position, so that reading a file twice gives the same ids.
    pub fn link(&mut self, entry: &mut Entry) -> Option<Repair> {
        let mut repair = None;
        if entry.id.is_empty() {
            entry.id = self.unused_id();
            entry.parent_id = self.leaf.clone();
        } else if let Some(parent) = entry.parent_id.take() {
            entry.parent_id = self.resolve(&parent).or_else(|| {
                repair = Some(Repair::MissingParent { parent });
                self.leaf.clone()
            });
        }
        if self.parents.contains_key(&entry.id) {
            let id = std::mem::replace(&mut entry.id, self.unused_id());
            self.renamed.insert(id.clone(), entry.id.clone());
            repair = Some(Repair::RepeatedId { id });
        }
        self.anchor_compaction(entry);
        self.parents.insert(entry.id.clone(), entry.parent_id.clone());
        self.move_leaf(entry);
        repair
    }

    /// The id of the entry at this position, counted from 1, in a source that has no ids.
    pub fn id_at(position: usize) -> EntryId {
        format!("e{position}")
    }

    /// The end of the active branch so far.
    pub fn leaf(&self) -> Option<&EntryId> {
        self.leaf.as_ref()
    }

    fn resolve(&self, id: &EntryId) -> Option<EntryId> {
        self.renamed.get(id).or_else(|| self.parents.contains_key(id).then_some(id)).cloned()
    }

    fn unused_id(&self) -> EntryId {
        let mut ids = (self.parents.len() + 1..).map(Self::id_at);
        ids.find(|id| !self.parents.contains_key(id)).unwrap_or_default()
    }

    /// Another program's compaction names the first entry kept; ours also the last one covered.
    fn anchor_compaction(&self, entry: &mut Entry) {
        let Some(compaction) = entry.compaction().filter(|_| entry.anchor_id.is_none()) else {
            return;
        };
        let kept = compaction.first_kept_entry_id.as_ref().and_then(|id| self.parents.get_key_value(id));
        let (first_kept, before) = kept.unwrap_or((&entry.id, &entry.parent_id));
        // Where the covered entries have been cut from the file, the root has to serve.
        entry.anchor_id = Some(before.as_ref().unwrap_or(first_kept).clone());
    }

    fn move_leaf(&mut self, entry: &Entry) {
        match &entry.body {
            Body::Leaf { target_id: None, .. } => self.leaf = None,
            Body::Leaf { target_id: Some(target), .. } => self.leaf = self.resolve(target).or(self.leaf.take()),
            Body::Unknown(_) => {}
            _ if entry.is_side() => {}
            _ => self.leaf = Some(entry.id.clone()),
        }
    }
}
