//! Other lines of a conversation: branches, forks, checkpoints and successor transcripts.
//!
//! None of this removes an entry. What a session moves away from stays a branch or an earlier transcript.

mod branches;
mod checkpoints;
mod copy;
mod fork;

pub use branches::{BranchEnd, LeafMove, MovedLeaf};
pub use checkpoints::Checkpoint;
pub use fork::ForkOptions;

use tersely_store::TranscriptTree;
use tersely_transcript::{EntryId, View};

use crate::Result;
use crate::session::Locked;

/// Moves the leaf, and counts the context that ends there.
async fn settle_at(locked: &mut Locked<'_>, leaf: Option<EntryId>) -> Result<()> {
    let live = locked.live(leaf.clone()).await?;
    (locked.leaf, locked.row.context_tokens) = (leaf, Some(View::of(&live).tokens()));
    Ok(())
}

/// The entry at which a branch can end: this one or, if it hangs beside another, that one.
fn on_chain(tree: &TranscriptTree, id: &str) -> tersely_store::Result<Option<EntryId>> {
    let entry = tree.require(id)?;
    Ok(if entry.is_side() { entry.parent_id.clone() } else { Some(entry.id.clone()) })
}
