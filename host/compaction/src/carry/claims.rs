//! Finds the instructions and settings that are in force at the end of a history.

use std::collections::HashSet;

use tersely_transcript::{Kind, Passage, Rank, Subject};

/// A passage that stands, or once did.
pub(super) struct Claim<'a> {
    /// The position of its message.
    pub at: usize,
    pub passage: &'a Passage<'a>,
    pub rank: Rank,
    pub is_in_force: bool,
}

/// Where a passage is, which decides what becomes of a harness's text of no known kind.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub at: usize,
    pub in_instruction: bool,
    /// Before the model's first reply, where harnesses say what holds for the whole conversation.
    pub in_opening: bool,
    /// Kept by an earlier compaction, which saw the messages around it.
    pub is_carried: bool,
}

/// The claims among `passages`, which come oldest first. `prompt` is the system prompt's.
pub(super) fn among<'a>(passages: &[(Place, &'a Passage<'a>)], prompt: &[&Passage]) -> Vec<Claim<'a>> {
    let is_tagged = |passage: &Passage| passage.kind == Kind::Unknown && passage.text.starts_with('<');
    let opens_with_tags = passages.iter().any(|(place, passage)| place.in_opening && is_tagged(passage));
    let claim = |&(place, passage): &(Place, &'a Passage<'a>)| {
        let rank = match passage.kind {
            Kind::Standing { rank, .. } => rank,
            Kind::Unknown if place.in_instruction => Rank::Note,
            Kind::Unknown if place.in_opening => Rank::Skill,
            // A later one may take back what an opening one said.
            Kind::Unknown if opens_with_tags && is_tagged(passage) => Rank::Aside,
            // A skill's body, now without the call that showed what it is.
            Kind::Request if place.is_carried => Rank::Skill,
            _ => return None,
        };
        Some(Claim { at: place.at, passage, rank, is_in_force: false })
    };
    let mut claims: Vec<_> = passages.iter().filter_map(claim).collect();
    mark_in_force(&mut claims);
    // A repeat of the system prompt matters only if something came in between.
    let repeats = |claim: &Claim| claim.rank == Rank::Note && prompt.iter().any(|own| own.text == claim.passage.text);
    for claim in claims.iter_mut().filter(|claim| claim.is_in_force).take_while(|claim| repeats(claim)) {
        claim.is_in_force = false;
    }
    claims
}

/// A claim is in force while no later one has settled one of its subjects. What a tool's output could have
/// imitated settles only its like, so that no file or web page can take an instruction away.
fn mark_in_force(claims: &mut [Claim]) {
    let (mut settled, mut settled_for_sure) = (HashSet::new(), HashSet::new());
    for claim in claims.iter_mut().rev() {
        let subjects = match &claim.passage.kind {
            Kind::Standing { subjects, .. } => subjects.clone(),
            _ => vec![Subject::item("note", &*claim.passage.text)],
        };
        let later: &HashSet<Subject> = if claim.passage.is_imitable { &settled } else { &settled_for_sure };
        let is_settled =
            |subject: &Subject| later.contains(subject) || later.contains(&Subject::all(subject.topic.clone()));
        claim.is_in_force = !subjects.iter().all(is_settled);
        if !claim.passage.is_imitable {
            settled_for_sure.extend(subjects.iter().cloned());
        }
        settled.extend(subjects);
    }
}
