//! Starts a transcript from the live context of another.
//!
//! Such a transcript holds the carried and pinned entries, then the compaction anchored at itself,
//! then the live tail. Entries keep their ids, so the summary's citations and the pins still hold.

use std::sync::Arc;

use tersely_store::{Store, StoreError};
use tersely_transcript::{Body, Entry, EntryId, Live, Marker};

use crate::error::Result;
use crate::session::{Branch, Change};

pub(super) async fn copy_live(store: &dyn Store, session_id: &str, live: &Live) -> Result<Vec<Arc<Entry>>> {
    let mut entries = live.carried.clone();
    if let Some(compaction) = &live.compaction {
        let mut pins = live.pins();
        pins.retain(|id| live.entries().all(|entry| entry.id != *id));
        entries.extend(store.entries(session_id, &pins).await?);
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

/// The last entry that [`copy_live`] leaves behind.
pub(super) fn last_covered(live: &Live) -> Option<EntryId> {
    live.compaction.as_ref()?.anchor_id.clone()
}

/// The live context already shows what these did, and what they point at is left behind.
fn moves_the_start(entry: &Entry) -> bool {
    matches!(entry.body, Body::Compaction(_) | Body::Reset { .. } | Body::Leaf { .. })
        || matches!(entry.marker(), Some(Marker::Undo { .. }))
}

/// Goes on in a successor that starts from the compacted state.
pub(crate) async fn start_successor(branch: &Branch) -> Result<()> {
    let mut locked = branch.lock().await?;
    let live = branch.live_in(&mut locked).await?;
    let parent = locked.as_parent(last_covered(&live));
    let entries = copy_live(locked.settled_store().await, &parent.session_id, &live).await?;
    locked.finish(Change::Succeed { parent, entries }).await.map(drop)
}

/// The entry at which a branch can end: this one or, if it hangs beside another, that one.
pub(super) async fn on_chain(store: &dyn Store, session_id: &str, id: EntryId) -> Result<Option<EntryId>> {
    let entry = store.entries(session_id, std::slice::from_ref(&id)).await?.pop().ok_or(StoreError::NoEntry(id))?;
    Ok(if entry.is_side() { entry.parent_id.clone() } else { Some(entry.id.clone()) })
}
