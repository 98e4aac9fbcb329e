//! Finds the instructions and settings that are in force at the end of a history.

use std::collections::HashSet;

use tersely_transcript::{Kind, Meaning, Origin, Passage, Rank, Subject};

/// A passage that stands, or once did.
pub(crate) struct Claim<'a> {
    /// The position of its message.
    pub at: usize,
    pub passage: &'a Passage<'a>,
    pub rank: Rank,
    pub is_in_force: bool,
}

/// Where a message is, which decides what becomes of a harness's text of no known kind.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// In a system or developer message.
    Instruction,
    /// Before the model's first reply, where harnesses say what holds for the whole conversation.
    Opening,
    /// Kept by an earlier compaction, which saw the messages around it.
    Carried,
    Conversation,
}

/// The claims among `passages`, which come oldest first, with their messages' positions.
pub(crate) fn claims<'a>(passages: impl Iterator<Item = (usize, Place, &'a Passage<'a>)>) -> Vec<Claim<'a>> {
    let mut claims: Vec<_> = passages
        .filter_map(|(at, place, passage)| Some(Claim { at, passage, rank: rank(passage, place)?, is_in_force: false }))
        .collect();
    let mut settled = HashSet::new();
    for claim in claims.iter_mut().rev() {
        let subjects = match &claim.passage.kind {
            Kind::Standing { subjects, .. } => subjects.clone(),
            _ => vec![Subject::item("note", &*claim.passage.text)],
        };
        let is_open =
            |subject: &Subject| !settled.contains(subject) && !settled.contains(&Subject::all(subject.topic.clone()));
        claim.is_in_force = subjects.iter().any(is_open);
        settled.extend(subjects);
    }
    claims
}

fn rank(passage: &Passage, place: Place) -> Option<Rank> {
    match (&passage.kind, place) {
        (Kind::Standing { rank, .. }, _) => Some(*rank),
        (Kind::Unknown, Place::Instruction) => Some(Rank::Note),
        (Kind::Unknown, Place::Opening) | (Kind::Unknown | Kind::Request, Place::Carried) => Some(Rank::Skill),
        _ => None,
    }
}

/// How many messages come before the model's first reply.
pub(crate) fn opening(meanings: &[Meaning]) -> usize {
    meanings.iter().take_while(|meaning| meaning.origin != Origin::Model).count()
}
