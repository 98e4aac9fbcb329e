//! Finds the originals that stand-ins covered, so that a real provider can summarise them after all.

use std::sync::Arc;

use tersely_compaction::{Plan, Redo};
use tersely_store::{StoreError, TranscriptTree};
use tersely_transcript::{Entry, EntryId, Live, Tree};

use crate::Result;
use crate::branch::Branch;

/// At most two windows of them, the newest.
pub(super) async fn originals(branch: &Branch, plan: &Plan) -> Result<Option<Redo>> {
    let Some(mut stand_in) = plan.live().compaction.clone().filter(|entry| is_stand_in(entry)) else { return Ok(None) };
    let mut room = plan.request().budget.room().saturating_mul(2);
    let gather = move |tree: &TranscriptTree| {
        let mut without = Without { tree, compactions: Vec::new() };
        let mut redo = Redo::default();
        loop {
            without.compactions.push(stand_in.id.clone());
            let before = Live::of(&without, stand_in.anchor_id.as_deref())?;
            let is_said = |entry: &&Arc<Entry>| entry.outgoing().is_some_and(|message| !message.is_instruction());
            for entry in before.tail.iter().rev().filter(is_said) {
                let Some(left) = room.checked_sub(entry.tokens()) else {
                    // For what is older still, the stand-in's own account has to do.
                    redo.previous_summary = stand_in.compaction().map(|made| made.account().to_owned());
                    return Ok(redo);
                };
                room = left;
                redo.entries.push(entry.clone());
            }
            match before.compaction.clone().filter(|entry| is_stand_in(entry)) {
                Some(earlier) => stand_in = earlier,
                None => {
                    return Ok(Redo { previous_summary: before.summary().map(|made| made.account().into()), ..redo });
                }
            }
        }
    };
    let mut redo = branch.read(gather).await?;
    redo.entries.reverse();
    Ok(Some(redo))
}

/// One that opens a transcript is anchored at itself, and has no originals there.
fn is_stand_in(entry: &Entry) -> bool {
    let provenance = entry.compaction().and_then(|made| made.provenance.as_ref());
    provenance.is_some_and(|made| made.stand_in) && entry.anchor_id.as_ref() != Some(&entry.id)
}

/// The tree as it would be without some compactions.
struct Without<'a> {
    tree: &'a TranscriptTree<'a>,
    compactions: Vec<EntryId>,
}

impl Tree for Without<'_> {
    type Error = StoreError;

    fn entry(&self, id: &str) -> tersely_store::Result<Option<Arc<Entry>>> {
        self.tree.entry(id)
    }

    fn anchored(&self, id: &str) -> tersely_store::Result<Vec<Arc<Entry>>> {
        Ok(self.tree.anchored(id)?.into_iter().filter(|entry| !self.compactions.contains(&entry.id)).collect())
    }
}
