//! Divides the covered entries into what stays live and what a provider is told.
//!
//! Instructions and settings stay word for word and in their own role, so that a tool's output never
//! gains the authority of a user's message. Pins and extensions' state stay too. What has been replaced
//! or has expired goes to neither side: no summary can bring it back.

mod allot;
mod claims;
mod covered;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tersely_formats::harness;
use tersely_transcript::{Body, Entry, EntryId, Kind, Live, Marker, Meaning, Message, Origin, Trim};

use claims::{Claim, Place};
use covered::Covered;
pub(crate) use covered::retold;

/// How a conversation began, in messages from its start. Once it is compacted, that no longer shows.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Opening {
    /// The system prompt, which stays whole whatever its size.
    pub prompt: usize,
    /// That, and all else before the model's first reply.
    pub all: usize,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Carried {
    /// Oldest first.
    pub entries: Vec<Arc<Entry>>,
    /// Among the messages of `entries`.
    pub opening: Opening,
    /// The rest of the covered messages.
    pub told: Vec<Arc<Entry>>,
    /// The newest of Tersely's summaries that came as a message, which stands for a history that is not here.
    pub inherited_summary: Option<String>,
    /// The start of each instruction that is in force, and for which there is no room.
    pub left_out: Vec<(EntryId, String)>,
}

impl Carried {
    /// `opening` is the last compaction's, if there was one.
    pub fn of(live: &Live, cut: usize, opening: Option<Opening>, room: u32) -> Self {
        let wholes: Vec<_> = live.carried.iter().map(Entry::whole).collect();
        let earlier = wholes.iter().zip(&live.carried).filter_map(|(whole, kept)| Covered::new(whole, Some(kept)));
        let newly = live.tail[..cut].iter().filter_map(|entry| Covered::new(entry, None));
        let mut covered: Vec<_> = earlier.chain(newly).collect();
        let messages: Vec<_> = covered.iter().map(|it| it.message).collect();
        let meanings = harness::read(&messages);
        let opening = Opening::of(&messages, &meanings, opening);

        let prompt_tokens = covered[..opening.prompt].iter().map(|it| it.entry.tokens()).fold(0, u32::saturating_add);
        let claims = claims_in(&covered, &meanings, opening, &unreadable(live));
        let left_out = allot::allot(claims, &mut covered, room.saturating_sub(prompt_tokens));
        covered::keep_calls(&mut covered);

        let mut carried = Self { opening: Opening { all: 0, ..opening }, left_out, ..Self::default() };
        let mut staying = newest_states(live, cut);
        for (at, (covered, meaning)) in covered.iter().zip(&meanings).enumerate() {
            let is_prompt = at < opening.prompt;
            let stays = if is_prompt { Some(covered.entry.clone()) } else { covered.staying(meaning) };
            carried.opening.all += usize::from(at < opening.all && stays.is_some());
            staying.extend(stays.map(|entry| (entry.id.clone(), entry)));
            carried.told.extend(covered.told(meaning).filter(|_| !is_prompt));
            let summary =
                meaning.passages.iter().rfind(|passage| passage.kind == Kind::Summary && covered.shows(passage));
            carried.inherited_summary = summary.map(|passage| passage.text.to_string()).or(carried.inherited_summary);
        }
        let in_order = live.carried.iter().chain(&live.tail[..cut]);
        Self { entries: in_order.filter_map(|entry| staying.remove(&entry.id)).collect(), ..carried }
    }

    pub fn tokens(&self) -> u32 {
        self.entries.iter().map(|entry| entry.tokens()).sum()
    }
}

impl Opening {
    fn of(messages: &[&Message], meanings: &[Meaning], known: Option<Self>) -> Self {
        let before_reply = || meanings.iter().take_while(|meaning| meaning.origin != Origin::Model).count();
        let leading = messages.iter().take_while(|message| message.is_instruction()).count();
        let Self { prompt, all } = known.unwrap_or_else(|| Self { prompt: leading, all: before_reply() });
        Self { prompt: prompt.min(leading), all }
    }
}

fn claims_in<'a>(
    covered: &[Covered],
    meanings: &'a [Meaning<'a>],
    opening: Opening,
    unreadable: &HashSet<EntryId>,
) -> Vec<Claim<'a>> {
    let mut passages = Vec::new();
    for (at, (covered, meaning)) in covered.iter().zip(meanings).enumerate().skip(opening.prompt) {
        let in_instruction = covered.message.is_instruction();
        let place = Place { at, in_instruction, in_opening: at < opening.all, is_carried: covered.is_carried() };
        if !unreadable.contains(&covered.entry.id) {
            passages.extend(meaning.passages.iter().filter(|it| covered.shows(it)).map(|passage| (place, passage)));
        }
    }
    let prompt: Vec<_> = meanings[..opening.prompt].iter().flat_map(|meaning| &meaning.passages).collect();
    claims::among(&passages, &prompt)
}

/// The entries that the provider has said that it cannot read.
fn unreadable(live: &Live) -> HashSet<EntryId> {
    let trims = live.tail.iter().filter_map(|entry| match entry.marker()? {
        Marker::Rewrite { trims, .. } => Some(trims),
        _ => None,
    });
    trims.flatten().filter(|(_, trim)| *trim == Trim::Unreadable).map(|(id, _)| id).collect()
}

/// The newest covered entry for each pin that holds, each extension's state, and the thinking level.
fn newest_states(live: &Live, cut: usize) -> HashMap<EntryId, Arc<Entry>> {
    let (pins, mut seen) = (live.pins(), HashSet::new());
    let is_newest = |entry: &&Arc<Entry>| {
        seen.insert(match (entry.marker(), &entry.body) {
            (Some(Marker::Pin { entry_id, .. }), _) if pins.contains(&entry_id) => ("pin", entry_id),
            (None, Body::Custom { custom_type, .. }) => ("custom", custom_type.clone()),
            (_, Body::ThinkingLevelChange { .. }) => ("thinking", String::new()),
            _ => return false,
        })
    };
    let newest = live.carried.iter().chain(&live.tail[..cut]).rev().filter(is_newest);
    newest.map(|entry| (entry.id.clone(), entry.clone())).collect()
}
