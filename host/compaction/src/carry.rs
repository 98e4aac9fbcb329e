//! Divides the covered entries into what stays live and what a provider is told.
//!
//! Instructions and settings stay word for word and in their own role, so that a tool's output never
//! gains the authority of a user's message. Pins and extensions' state stay too. What has been replaced
//! or has expired goes to neither side: no summary can bring it back.

use std::collections::HashSet;
use std::sync::Arc;

use tersely_formats::harness;
use tersely_transcript::{
    Block, Body, Entry, EntryId, Excerpt, Kind, Live, Marker, Meaning, Message, Pairs, Passage, Rank, Role,
    SHORT_TOKENS, Span, Trim, tokens,
};

use crate::standing::{self, Claim, Place};

/// The percentage of the room up to which passages of a rank stay, with those of earlier ranks. The rest
/// are summarised after all, or a harness that sends a new note each turn would fill the window for good.
fn max_share(rank: Rank) -> u64 {
    match rank {
        Rank::Setting | Rank::Instruction => 80,
        Rank::Skill | Rank::File | Rank::Note => 60,
    }
}

/// The percentage of the room for files that the agent read, which may as well be what it works on.
const FILES_SHARE: u64 = 15;

#[derive(Debug, Clone, Default)]
pub(crate) struct Carried {
    /// Oldest first.
    pub entries: Vec<Arc<Entry>>,
    /// How many of its messages are the system prompt, which stays whatever its size.
    pub leading: usize,
    /// The rest of the covered messages.
    pub told: Vec<Arc<Entry>>,
    /// The start of each instruction that is in force, and for which there is no room.
    pub left_out: Vec<(EntryId, String)>,
}

/// A covered message, and the fate of its parts.
struct Covered<'a> {
    entry: &'a Arc<Entry>,
    message: &'a Message,
    /// What an earlier compaction kept of it, if one did.
    carried: Option<&'a Arc<Entry>>,
    stays: Vec<Span>,
    /// A setting can be a field of the message, and have no span.
    is_needed: bool,
    expired: Vec<Span>,
    /// What stood, and is summarised after all.
    yielded: Vec<Span>,
}

impl Carried {
    /// `leading` is the last compaction's count, if there was one.
    pub fn of(live: &Live, cut: usize, leading: Option<usize>, room: u32) -> Self {
        let wholes: Vec<_> = live.carried.iter().map(Entry::whole).collect();
        let earlier = wholes.iter().zip(live.carried.iter().map(Some));
        let mut covered: Vec<_> =
            earlier.chain(live.tail[..cut].iter().map(|it| (it, None))).filter_map(Covered::new).collect();
        let messages: Vec<_> = covered.iter().map(|it| it.message).collect();
        let meanings = harness::read(&messages);
        let opening = if leading.is_none() { standing::opening(&meanings) } else { 0 };
        let leading = messages.iter().take(leading.unwrap_or(usize::MAX)).take_while(|it| it.is_instruction()).count();

        let unreadable = unreadable(live);
        let candidates = covered.iter().zip(&meanings).enumerate().skip(leading);
        let candidates = candidates
            .filter(|(_, (it, _))| inherited_summary(it.entry).is_none() && !unreadable.contains(&it.entry.id));
        let mut claims = standing::claims(candidates.flat_map(|(at, (it, meaning))| {
            let (place, kept) = (it.place(at < opening), it.carried.and_then(|entry| entry.excerpt()));
            let is_left = move |spans: &[Span]| kept.is_none_or(|kept| spans.iter().all(|span| kept.contains(span)));
            meaning
                .passages
                .iter()
                .filter(move |passage| is_left(&passage.spans))
                .map(move |passage| (at, place, passage))
        }));
        // A repeat of the system prompt matters only if something came in between.
        let prompt: Vec<_> =
            meanings[..leading].iter().flat_map(|meaning| &meaning.passages).map(|it| &it.text).collect();
        let oldest = claims.iter_mut().filter(|claim| claim.is_in_force);
        for claim in oldest.take_while(|claim| claim.rank == Rank::Note && prompt.contains(&&claim.passage.text)) {
            claim.is_in_force = false;
        }

        let prompt_tokens = covered[..leading].iter().map(|it| u64::from(it.entry.tokens())).sum();
        let left_out = allot(claims, &mut covered, prompt_tokens, room.into());
        keep_calls(&mut covered);
        let (prompt, rest) = covered.split_at(leading);
        let mut staying = prompt
            .iter()
            .map(|it| it.entry.clone())
            .chain(rest.iter().zip(&meanings[leading..]).filter_map(|(it, meaning)| it.staying(meaning)))
            .peekable();
        let states = newest_states(live, cut);
        let stays = |entry: &Arc<Entry>| {
            staying.next_if(|next| next.id == entry.id).or_else(|| states.contains(&entry.id).then(|| entry.clone()))
        };
        Self {
            entries: live.carried.iter().chain(&live.tail[..cut]).filter_map(stays).collect(),
            leading,
            told: rest.iter().zip(&meanings[leading..]).filter_map(|(it, meaning)| it.told(meaning)).collect(),
            left_out,
        }
    }

    pub fn tokens(&self) -> u32 {
        self.entries.iter().map(|entry| entry.tokens()).sum()
    }
}

impl<'a> Covered<'a> {
    fn new((entry, carried): (&'a Arc<Entry>, Option<&'a Arc<Entry>>)) -> Option<Self> {
        let (stays, expired, yielded) = Default::default();
        Some(Self { entry, message: entry.outgoing()?, carried, stays, is_needed: false, expired, yielded })
    }

    fn place(&self, is_opening: bool) -> Place {
        match self.carried {
            _ if self.message.is_instruction() => Place::Instruction,
            Some(_) => Place::Carried,
            None if is_opening => Place::Opening,
            None => Place::Conversation,
        }
    }

    fn staying(&self, meaning: &Meaning) -> Option<Arc<Entry>> {
        let excerpt: Excerpt = self.is_needed.then(|| self.stays.iter().cloned().collect())?;
        let (kept, gone): (Vec<_>, Vec<_>) =
            meaning.passages.iter().partition(|passage| passage.spans.iter().all(|span| excerpt.contains(span)));
        // A skill's body may have lost the call that showed what it is, and read as a request.
        let is_invoked = |it: &&Passage| matches!(it.kind, Kind::Standing { rank: Rank::Skill, .. } | Kind::Request);
        let note = match self.message.role {
            Role::ToolResult if gone.iter().any(|passage| passage.kind == Kind::Output) => Some(Span::Gap),
            Role::User if kept.iter().any(is_invoked) => Some(Span::Earlier),
            _ => None,
        };
        let is_shortened = self.stays.iter().any(|span| matches!(span, Span::Short(_)));
        if note.is_none() && !is_shortened && excerpt.rest_of(self.message).is_empty() {
            return Some(self.entry.clone());
        }
        Some(self.entry.showing(self.stays.iter().cloned().chain(note).collect()))
    }

    fn told(&self, meaning: &Meaning) -> Option<Arc<Entry>> {
        if self.carried.is_some() {
            return (!self.yielded.is_empty()).then(|| self.entry.showing(self.yielded.iter().cloned().collect()));
        }
        let own = self.stays.iter().filter(|span| !matches!(span, Span::Short(_)));
        without(self.entry, meaning, own.chain(&self.expired).cloned())
    }
}

/// Gives room to the claims in force, by rank and then newest first. Returns the instructions that got none.
fn allot(mut claims: Vec<Claim>, covered: &mut [Covered], mut spent: u64, room: u64) -> Vec<(EntryId, String)> {
    claims.reverse();
    claims.sort_by_key(|claim| claim.rank);
    let (mut left_out, mut on_files) = (Vec::new(), 0);
    for Claim { at, passage, rank, is_in_force } in claims {
        let holder = &mut covered[at];
        let size = u64::from(size_of(&passage.spans, holder.message));
        let files = on_files + if rank == Rank::File { size } else { 0 };
        let fits = (spent + size) * 100 <= room * max_share(rank) && files * 100 <= room * FILES_SHARE;
        let fate = if is_in_force && fits {
            (spent, on_files, holder.is_needed) = (spent + size, files, true);
            &mut holder.stays
        } else if is_in_force || rank >= Rank::File {
            let start = (is_in_force && rank != Rank::Note).then(|| tokens::head(&passage.text, 40).to_owned());
            left_out.extend(start.map(|start| (holder.entry.id.clone(), start)));
            &mut holder.yielded
        } else {
            &mut holder.expired
        };
        fate.extend(passage.spans.iter().cloned());
    }
    left_out
}

/// With the message around them and, for a result, its call.
fn size_of(spans: &[Span], message: &Message) -> u32 {
    let of_span = |span: &Span| match span {
        Span::Text(block, bytes) => {
            tokens::of_text(&message.content[*block].as_text().unwrap_or_default()[bytes.clone()])
        }
        Span::Block(block) | Span::Short(block) => tokens::of_block(&message.content[*block]),
        Span::Gap | Span::Earlier => 0,
    };
    let call = if message.role == Role::ToolResult { SHORT_TOKENS } else { 0 };
    spans.iter().map(of_span).fold(tokens::PER_MESSAGE + 1 + call, u32::saturating_add)
}

/// No provider takes a result without its call.
fn keep_calls(covered: &mut [Covered]) {
    let pairs = Pairs::of(covered.iter().map(|it| Some(it.message)));
    for (at, results) in pairs.results.iter().enumerate() {
        let blocks = || covered[at].message.content.iter().enumerate();
        let calls = blocks().filter(|(_, block)| matches!(block, Block::ToolCall(_))).zip(results);
        let is_needed = |result: &Option<usize>| result.is_some_and(|result| covered[result].is_needed);
        let needed: Vec<_> = calls.filter(|(_, result)| is_needed(result)).map(|((block, _), _)| block).collect();
        if !needed.is_empty() {
            // Some servers refuse a call without its thinking. Signed thinking holds only where it was written.
            let unsigned = blocks().filter(|(_, block)| matches!(block, Block::Thinking { signature: None, .. }));
            let spans: Vec<_> = unsigned.map(|(block, _)| block).chain(needed).map(Span::Short).collect();
            covered[at].stays.extend(spans);
            covered[at].is_needed = true;
        }
    }
}

/// The entry without its reminders and these spans, unless that leaves nothing.
fn without(entry: &Arc<Entry>, meaning: &Meaning, spans: impl Iterator<Item = Span>) -> Option<Arc<Entry>> {
    let reminders = meaning.passages.iter().filter(|passage| passage.kind == Kind::Reminder);
    let hidden: Excerpt = reminders.flat_map(|passage| passage.spans.iter().cloned()).chain(spans).collect();
    let message = entry.outgoing()?;
    match hidden.rest_of(message) {
        rest if rest.is_empty() && message.is_instruction() => None,
        _ if hidden.is_empty() => Some(entry.clone()),
        rest if !rest.is_empty() => Some(entry.showing(rest)),
        _ => (message.role == Role::ToolResult).then(|| entry.showing([Span::Gap].into_iter().collect())),
    }
}

/// Entries that an earlier compaction has already divided, as a provider is told them.
pub(crate) fn retold(entries: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
    let (entries, messages): (Vec<_>, Vec<_>) = entries.iter().filter_map(|it| Some((it, &**it.outgoing()?))).unzip();
    let retell = |(entry, meaning): (&Arc<Entry>, Meaning)| {
        let standing =
            meaning.passages.iter().filter(|it| matches!(it.kind, Kind::Standing { rank, .. } if rank < Rank::File));
        without(entry, &meaning, standing.flat_map(|passage| passage.spans.iter().cloned()))
    };
    entries.into_iter().zip(harness::read(&messages)).filter_map(retell).collect()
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
fn newest_states(live: &Live, cut: usize) -> HashSet<&EntryId> {
    let (pins, mut seen) = (live.pins(), HashSet::new());
    let is_newest = |entry: &&Arc<Entry>| {
        seen.insert(match (entry.marker(), &entry.body) {
            (Some(Marker::Pin { entry_id, .. }), _) if pins.contains(&entry_id) => ("pin", entry_id),
            (None, Body::Custom { custom_type, .. }) => ("custom", custom_type.clone()),
            (_, Body::ThinkingLevelChange { .. }) => ("thinking", String::new()),
            _ => return false,
        })
    };
    live.carried.iter().chain(&live.tail[..cut]).rev().filter(is_newest).map(|entry| &entry.id).collect()
}

/// A summary that a transcript opens with is history, though a harness wrote it.
pub(crate) fn inherited_summary(entry: &Entry) -> Option<&str> {
    entry.message().filter(|message| message.role == Role::CompactionSummary).map(|message| message.field("summary"))
}
