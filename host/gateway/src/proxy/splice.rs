//! Expresses a prepared context in terms of the client's own request, so that what is kept
//! keeps its original JSON.

use std::collections::HashMap;
use std::sync::Arc;

use tersely_formats::wire::Piece;
use tersely_transcript::{EntryId, Part, View};

pub(super) fn pieces(view: &View, groups: &[Arc<[EntryId]>]) -> Vec<Piece> {
    let group_of: HashMap<&EntryId, usize> =
        groups.iter().enumerate().flat_map(|(at, ids)| ids.iter().map(move |id| (id, at))).collect();
    let group = |part: &Part| group_of.get(&part.source.as_ref()?.id).copied();
    let piece = |run: &[Part]| match group(&run[0]) {
        Some(at) if run.len() == groups[at].len() && run.iter().all(Part::is_original) => Piece::Kept(at),
        Some(at) => Piece::Edited(at, run.iter().map(|part| part.message.clone()).collect()),
        None => Piece::New(run[0].message.clone()),
    };
    view.parts.chunk_by(|a, b| group(a).is_some() && group(a) == group(b)).map(piece).collect()
}
