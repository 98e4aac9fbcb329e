//! Compactions as entries of a transcript.

use tersely_transcript::{Entry, Marker};

/// Whether a successor or a fork starts from this compaction, and so lacks its originals.
pub(crate) fn opens_transcript(compaction: &Entry) -> bool {
    compaction.anchor_id.as_ref() == Some(&compaction.id)
}

pub(crate) fn undo_of(compaction: &Entry) -> Entry {
    let mut undo = Entry::new(Marker::Undo { compaction_id: compaction.id.clone() });
    undo.anchor_id.clone_from(&compaction.anchor_id);
    undo
}
