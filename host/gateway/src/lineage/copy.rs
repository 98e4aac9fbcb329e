//! Starts a transcript from the live context of another.
//!
//! Such a transcript holds the carried and pinned entries, then the compaction anchored at itself,
//! then the live tail. Entries keep their ids, so the summary's citations and the pins still hold.

use std::sync::Arc;

use tersely_store::TranscriptTree;
use tersely_transcript::{Body, Entry, EntryId, Live, Marker, Tree};

use crate::branch::Branch;
use crate::session::Parent;
use crate::{Gateway, Result, Role};

pub(super) fn of_live(tree: &TranscriptTree, live: &Live) -> tersely_store::Result<Vec<Arc<Entry>>> {
    let mut entries = live.carried.clone();
    if let Some(compaction) = &live.compaction {
        for id in live.pins().iter().filter(|&id| live.entries().all(|entry| entry.id != *id)) {
            entries.extend(tree.entry(id)?);
        }
        entries.push(compaction.clone());
    }
    entries.extend(live.tail.iter().filter(|entry| !moves_the_start(entry)).cloned());

    let mut last = None;
    let link = |entry: Arc<Entry>| {
        let mut entry = Arc::unwrap_or_clone(entry);
        (entry.parent_id, entry.append_mode) = (last.replace(entry.id.clone()), None);
        entry.anchor_id = entry.compaction().map(|_| entry.id.clone());
        if let Body::Compaction(made) = &mut entry.body {
            made.provenance.iter_mut().for_each(|by| by.requires = None);
        }
        Arc::new(entry)
    };
    Ok(entries.into_iter().map(link).collect())
}

/// The last entry that [`of_live`] leaves behind.
pub(super) fn last_covered(live: &Live) -> Option<EntryId> {
    live.compaction.as_ref()?.anchor_id.clone()
}

/// The live context already shows what these did, and what they point at is left behind.
fn moves_the_start(entry: &Entry) -> bool {
    matches!(entry.body, Body::Compaction(_) | Body::Reset { .. } | Body::Leaf { .. })
        || matches!(entry.marker(), Some(Marker::Undo { .. }))
}

impl Gateway {
    /// Goes on in a successor that starts from the compacted state. The context stays the same,
    /// so a turn that is running does not notice.
    pub(crate) async fn start_successor(&self, branch: &Branch) -> Result<()> {
        if !branch.follows_leaf() || matches!(self.role, Role::Scratch) {
            return Ok(());
        }
        let mut locked = branch.lock().await?;
        let (live, session_id) = (branch.live_in(&mut locked).await?, locked.row.session_id.clone());
        let parent = Parent { session_id, entry_id: last_covered(&live), numbered: locked.numbered };
        let entries = locked.read(move |tree| of_live(tree, &live)).await?;
        let pending = locked.start_transcript(Some(parent), entries);
        drop(locked);
        Ok(pending.await?)
    }
}
