//! The tree of a file, held in memory.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use crate::{Entry, EntryId, Header, Linker, Live, Repair, Tree};

#[derive(Debug, Default)]
pub struct Transcript {
    pub header: Header,
    entries: Vec<Arc<Entry>>,
    positions: HashMap<EntryId, usize>,
    by_anchor: HashMap<EntryId, Vec<Arc<Entry>>>,
    linker: Linker,
}

impl Transcript {
    pub fn new(header: Header) -> Self {
        Self { header, ..Self::default() }
    }

    /// Adds an entry under the parent that it names; see [`Linker::link`].
    pub fn push(&mut self, mut entry: Entry) -> Option<Repair> {
        let repair = self.linker.link(&mut entry);
        let entry = Arc::new(entry);
        if let Some(anchor) = &entry.anchor_id {
            self.by_anchor.entry(anchor.clone()).or_default().push(entry.clone());
        }
        self.positions.insert(entry.id.clone(), self.entries.len());
        self.entries.push(entry);
        repair
    }

    /// Adds an entry after the leaf.
    pub fn append(&mut self, mut entry: Entry) {
        entry.parent_id = self.leaf().cloned();
        self.push(entry);
    }

    /// Every entry, in the order written.
    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }

    pub fn leaf(&self) -> Option<&EntryId> {
        self.linker.leaf()
    }

    /// The active branch, root first.
    pub fn branch(&self) -> Vec<Arc<Entry>> {
        let find = |id: Option<&EntryId>| self.get(id?);
        let mut branch: Vec<_> =
            std::iter::successors(find(self.leaf()), |entry| find(entry.parent_id.as_ref())).collect();
        branch.reverse();
        branch
    }

    pub fn live(&self) -> Live {
        let Ok(live) = Live::of(self, self.leaf().map(String::as_str));
        live
    }

    fn get(&self, id: &str) -> Option<Arc<Entry>> {
        self.positions.get(id).map(|&at| self.entries[at].clone())
    }
}

impl Tree for Transcript {
    type Error = Infallible;

    fn entry(&self, id: &str) -> Result<Option<Arc<Entry>>, Infallible> {
        Ok(self.get(id))
    }

    fn anchored(&self, id: &str) -> Result<Vec<Arc<Entry>>, Infallible> {
        Ok(self.by_anchor.get(id).cloned().unwrap_or_default())
    }

    fn sequence(&self, entry: &Entry) -> Result<i64, Infallible> {
        Ok(self.positions[&entry.id] as i64)
    }
}
