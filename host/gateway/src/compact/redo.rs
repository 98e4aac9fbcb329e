//! Finds the originals behind a stand-in or another program's compaction, for the next one to use.

use std::sync::Arc;

use tersely_compaction::{Plan, Redo};
use tersely_store::{StoreError, TranscriptTree};
use tersely_transcript::{Entry, EntryId, Live, Tree};

use crate::Result;
use crate::branch::Branch;

/// The newest of them: two windows for a model to read, or more for the record, which costs little.
pub(super) async fn originals(branch: &Branch, plan: &Plan) -> Result<Option<Redo>> {
    let Some(mut last) = plan.live().compaction.clone() else { return Ok(None) };
    let Some(lack) = lack_of(&last) else { return Ok(None) };
    let mut room = plan.request().budget.room().saturating_mul(if lack == Lack::Account { 2 } else { 16 });
    let gather = move |tree: &TranscriptTree| {
        let mut without = Without { tree, compactions: Vec::new() };
        let mut redo = Redo::default();
        loop {
            without.compactions.push(last.id.clone());
            let before = Live::of(&without, last.anchor_id.as_deref())?;
            let is_said = |entry: &&Arc<Entry>| entry.outgoing().is_some_and(|message| !message.is_instruction());
            for entry in before.tail.iter().rev().filter(is_said) {
                let Some(left) = room.checked_sub(entry.tokens()) else {
                    // For what is older still, the stand-in's own account has to do.
                    redo.previous_summary = last.compaction().map(|made| made.account().to_owned());
                    return Ok(redo);
                };
                room = left;
                redo.entries.push(entry.clone());
            }
            match before.compaction.clone().filter(|entry| lack_of(entry) == Some(lack)) {
                Some(earlier) => last = earlier,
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

#[derive(Clone, Copy, PartialEq)]
enum Lack {
    Account,
    Record,
}

fn lack_of(entry: &Entry) -> Option<Lack> {
    match &entry.compaction()?.provenance {
        // It opens its transcript, and has no originals there.
        _ if entry.anchor_id.as_ref() == Some(&entry.id) => None,
        Some(made) => made.stand_in.then_some(Lack::Account),
        None => Some(Lack::Record),
    }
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
