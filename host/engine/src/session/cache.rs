//! What is kept in memory of a transcript, to spare the store. Dropping any of it costs only time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use tersely_transcript::{Body, Entry, EntryId, Live};

use crate::tuning::{BRANCH_IDLE, CACHED_BRANCHES};

#[derive(Default)]
pub(super) struct Cache {
    /// Most recently used last.
    lives: Vec<(Arc<Live>, Instant)>,
    pub matches: Matches,
}

/// What has been matched of a client's histories, so that old messages are hashed but not decoded.
#[derive(Default)]
pub(crate) struct Matches {
    /// By a hash of the parent's id and the group's bytes.
    pub groups: HashMap<u128, Arc<[EntryId]>>,
    /// The entries that were stored through this memory. Their children are all in it too.
    pub stored: HashSet<EntryId>,
}

impl Cache {
    pub fn take_live(&mut self, tip: Option<&EntryId>) -> Option<Arc<Live>> {
        let at = self.lives.iter().position(|(live, _)| live.leaf.as_ref() == tip)?;
        Some(self.lives.remove(at).0)
    }

    pub fn keep_live(&mut self, live: Arc<Live>) {
        self.lives.retain(|(_, used)| used.elapsed() < BRANCH_IDLE);
        if self.lives.len() >= CACHED_BRANCHES {
            self.lives.remove(0);
        }
        self.lives.push((live, Instant::now()));
    }

    pub fn extend_lives(&mut self, entries: &[Arc<Entry>]) {
        for entry in entries {
            let moves_the_start =
                entry.anchor_id.is_some() || matches!(entry.body, Body::Reset { .. } | Body::Leaf { .. });
            if moves_the_start {
                return self.lives.clear();
            }
            if let Some((live, _)) = self.lives.iter_mut().rfind(|(live, _)| live.leaf == entry.parent_id) {
                Arc::make_mut(live).push(entry.clone());
            }
        }
    }
}
