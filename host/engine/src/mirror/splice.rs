//! Expresses a prepared context in terms of the client's own request, so that what is kept
//! keeps its original JSON.
//!
//! A stored message can hold more than the client's: thinking that it did not send back, or a
//! result that it has cleared. So the client's is used unless Tersely changed what it says.

use std::collections::HashMap;
use std::sync::Arc;

use tersely_formats::wire::Piece;
use tersely_transcript::{Block, EntryId, Message, Part, View};

use super::ids::{hashed_id, message_id};

pub(super) fn pieces(view: &View, groups: &[Arc<[EntryId]>]) -> Vec<Piece> {
    let group_of: HashMap<&str, usize> =
        groups.iter().enumerate().flat_map(|(at, ids)| ids.iter().map(move |id| (id.as_str(), at))).collect();
    let group = |part: &Part| group_of.get(hashed_id(&part.source.as_ref()?.id)).copied();
    let piece = |run: &[Part]| match group(&run[0]) {
        Some(at) if run.len() != groups[at].len() || !run.iter().all(says_the_same) => {
            Piece::Edited(at, run.iter().map(|part| part.message.clone()).collect())
        }
        Some(at) if run.iter().any(lost_thinking) => Piece::WithoutThinking(at),
        Some(at) => Piece::Kept(at),
        None => Piece::New(run[0].message.clone()),
    };
    view.parts.chunk_by(|a, b| group(a).is_some() && group(a) == group(b)).map(piece).collect()
}

fn stored(part: &Part) -> Option<&Message> {
    part.source.as_ref()?.message().map(Arc::as_ref)
}

fn says_the_same(part: &Part) -> bool {
    let is_excerpt = part.source.as_ref().is_some_and(|entry| entry.excerpt().is_some());
    part.is_original()
        || (!is_excerpt
            && stored(part).is_some_and(|stored| message_id(None, stored) == message_id(None, &part.message)))
}

fn lost_thinking(part: &Part) -> bool {
    let thoughts = |message: &Message| message.content.iter().filter(|b| matches!(b, Block::Thinking { .. })).count();
    stored(part).is_some_and(|stored| thoughts(stored) > thoughts(&part.message))
}
