//! Finds the originals behind a stand-in or another program's compaction, for the next one to use.

use std::sync::Arc;

use tersely_compaction::{Plan, Redo};
use tersely_store::Hidden;
use tersely_transcript::Entry;

use super::entries::opens_transcript;
use crate::error::Result;
use crate::session::Branch;
use crate::tuning::{REDO_WINDOWS_FOR_MODEL, REDO_WINDOWS_FOR_RECORD};

/// The newest of them, as many as are worth reading.
pub(super) async fn originals_to_redo(branch: &Branch, plan: &Plan) -> Result<Option<Redo>> {
    let Some(mut last) = plan.live().compaction.clone() else { return Ok(None) };
    let Some(lack) = lack_of(&last) else { return Ok(None) };
    let windows = if lack == Lack::Account { REDO_WINDOWS_FOR_MODEL } else { REDO_WINDOWS_FOR_RECORD };
    let mut room = plan.request().budget.room().saturating_mul(windows);
    let (store, session_id) = branch.transcript().await?;
    let (mut hidden, mut entries) = (Vec::new(), Vec::new());
    let account = |entry: &Entry| entry.compaction().map(|made| made.account().to_owned());
    let previous_summary = 'gather: loop {
        hidden.push(last.id.clone());
        let before = store.live(&session_id, last.anchor_id.as_deref(), Hidden::These(hidden.clone())).await?;
        let is_said = |entry: &Arc<Entry>| entry.outgoing().is_some_and(|message| !message.is_instruction());
        for entry in before.tail.into_iter().rev().filter(is_said) {
            // For what is older still, the stand-in's own account has to do.
            let Some(left) = room.checked_sub(entry.tokens()) else { break 'gather account(&last) };
            room = left;
            entries.push(entry);
        }
        match before.compaction {
            Some(earlier) if lack_of(&earlier) == Some(lack) => last = earlier,
            earlier => break earlier.as_deref().and_then(account),
        }
    };
    entries.reverse();
    Ok(Some(Redo { entries, previous_summary }))
}

#[derive(Clone, Copy, PartialEq)]
enum Lack {
    Account,
    Record,
}

fn lack_of(entry: &Entry) -> Option<Lack> {
    match &entry.compaction()?.provenance {
        _ if opens_transcript(entry) => None,
        Some(made) => made.stand_in.then_some(Lack::Account),
        None => Some(Lack::Record),
    }
}
