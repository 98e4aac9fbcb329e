//! One covered message, and the fate of each of its parts.

use std::sync::Arc;

use tersely_formats::harness;
use tersely_transcript::{Block, Entry, Excerpt, Kind, Meaning, Message, Pairs, Passage, Rank, Role, Span};

pub(super) struct Covered<'a> {
    /// Whole, as it is stored.
    pub entry: &'a Arc<Entry>,
    pub message: &'a Message,
    /// As an earlier compaction kept it, if one did.
    carried: Option<&'a Entry>,
    /// None if nothing stays. It can be empty, since a setting can be a field of the message.
    stays: Option<Vec<Span>>,
    expired: Vec<Span>,
    /// What stood, and is summarised after all.
    yielded: Vec<Span>,
}

/// What becomes of a passage that stands, or once did.
pub(super) enum Fate {
    Stays,
    Yields,
    Expires,
}

impl<'a> Covered<'a> {
    /// None for an entry that is no message.
    pub fn new(entry: &'a Arc<Entry>, carried: Option<&'a Entry>) -> Option<Self> {
        Some(Self { entry, message: entry.outgoing()?, carried, stays: None, expired: Vec::new(), yielded: Vec::new() })
    }

    pub fn is_carried(&self) -> bool {
        self.carried.is_some()
    }

    /// Whether the model still saw this passage, which an earlier compaction may have left out.
    pub fn shows(&self, passage: &Passage) -> bool {
        self.carried.and_then(Entry::excerpt).is_none_or(|kept| passage.spans.iter().all(|span| kept.contains(span)))
    }

    pub fn decide(&mut self, spans: &[Span], fate: Fate) {
        match fate {
            Fate::Stays => self.stays.get_or_insert_default(),
            Fate::Yields => &mut self.yielded,
            Fate::Expires => &mut self.expired,
        }
        .extend_from_slice(spans);
    }

    /// The entry as it stays live, if it does.
    pub fn staying(&self, meaning: &Meaning) -> Option<Arc<Entry>> {
        let stays = self.stays.as_ref()?;
        let excerpt: Excerpt = stays.iter().cloned().collect();
        let (kept, gone): (Vec<_>, Vec<_>) =
            meaning.passages.iter().partition(|passage| passage.spans.iter().all(|span| excerpt.contains(span)));
        let is_invoked = |it: &&Passage| matches!(it.kind, Kind::Standing { rank: Rank::Skill, .. } | Kind::Request);
        let note = match self.message.role {
            Role::ToolResult if gone.iter().any(|passage| passage.kind == Kind::Output) => Some(Span::Gap),
            Role::User if kept.iter().any(is_invoked) => Some(Span::Earlier),
            _ => None,
        };
        let is_shortened = stays.iter().any(|span| matches!(span, Span::Short(_)));
        if note.is_none() && !is_shortened && excerpt.rest_of(self.message).is_empty() {
            return Some(self.entry.clone());
        }
        Some(self.entry.showing(stays.iter().cloned().chain(note).collect()))
    }

    /// The entry as a provider is told it, if anything is left to tell.
    pub fn told(&self, meaning: &Meaning) -> Option<Arc<Entry>> {
        if self.is_carried() {
            return (!self.yielded.is_empty()).then(|| self.entry.showing(self.yielded.iter().cloned().collect()));
        }
        let is_untold = |passage: &&Passage| matches!(passage.kind, Kind::Reminder | Kind::Summary);
        let untold = meaning.passages.iter().filter(is_untold).flat_map(|passage| &passage.spans);
        let staying = self.stays.iter().flatten().filter(|span| !matches!(span, Span::Short(_)));
        let hidden: Excerpt = untold.chain(staying).chain(&self.expired).cloned().collect();
        match hidden.rest_of(self.message) {
            rest if rest.is_empty() && self.message.is_instruction() => None,
            _ if hidden.is_empty() => Some(self.entry.clone()),
            rest if !rest.is_empty() => Some(self.entry.showing(rest)),
            _ => (self.message.role == Role::ToolResult).then(|| self.entry.showing(Excerpt::from_iter([Span::Gap]))),
        }
    }
}

/// Has the call stay for each result that does, since no provider takes a result without one.
pub(super) fn keep_calls(covered: &mut [Covered]) {
    let pairs = Pairs::of(covered.iter().map(|it| Some(it.message)));
    for (at, results) in pairs.results.iter().enumerate() {
        let blocks = covered[at].message.content.iter().enumerate();
        let calls = blocks.clone().filter(|(_, block)| matches!(block, Block::ToolCall(_))).zip(results);
        let stays = |result: &Option<usize>| result.is_some_and(|result| covered[result].stays.is_some());
        let needed: Vec<_> = calls.filter(|(_, result)| stays(result)).map(|((block, _), _)| block).collect();
        if !needed.is_empty() {
            // Some servers refuse a call without its thinking. Signed thinking holds only where it was written.
            let unsigned = blocks.filter(|(_, block)| matches!(block, Block::Thinking { signature: None, .. }));
            let spans: Vec<_> = unsigned.map(|(block, _)| block).chain(needed).map(Span::Short).collect();
            covered[at].decide(&spans, Fate::Stays);
        }
    }
}

/// Entries that an earlier compaction has already divided, as a provider is told them.
pub(crate) fn retold(entries: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
    let mut covered: Vec<_> = entries.iter().filter_map(|entry| Covered::new(entry, None)).collect();
    let meanings = harness::read(&covered.iter().map(|it| it.message).collect::<Vec<_>>());
    for (covered, meaning) in covered.iter_mut().zip(&meanings) {
        for passage in &meaning.passages {
            if matches!(passage.kind, Kind::Standing { rank, .. } if rank < Rank::File) {
                covered.decide(&passage.spans, Fate::Expires);
            }
        }
    }
    covered.iter().zip(&meanings).filter_map(|(covered, meaning)| covered.told(meaning)).collect()
}
