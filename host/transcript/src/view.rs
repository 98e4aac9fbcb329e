//! Turns a live context into the messages of a request.
//!
//! Whatever is stored, the result is well formed: each call is followed directly by one result,
//! no message is empty, and the conversation opens with a user message. It is a pure function
//! of the entries, so a longer branch gives the same messages and then more.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::framing::{BRANCH_LEAD, SHELL_LEAD, SUMMARY_LEAD, fence, framed};
use crate::{Block, Entry, EntryId, Live, Marker, Message, Origin, Pairs, Role, Trim, tokens};

const NO_RESULT: &str = "No result was recorded for this call.";
const NO_OPENING: &str = "[The conversation starts here]";
const STRAY_LEAD: &str = "[Output of an earlier tool call]";

/// How the texts start that Tersely itself sends in the user's role, but for its summary.
pub const OWN_OPENINGS: [&str; 4] = [BRANCH_LEAD.trim_ascii(), NO_OPENING, STRAY_LEAD, SHELL_LEAD];

/// One outgoing message.
#[derive(Debug, Clone)]
pub struct Part {
    pub message: Arc<Message>,
    /// The entry that it came from; none for a filler that Tersely made up.
    pub source: Option<Arc<Entry>>,
    pub tokens: u32,
}

impl Part {
    pub fn made_up(message: Message) -> Self {
        Self { tokens: tokens::of_message(&message), message: Arc::new(message), source: None }
    }

    /// Whether the message is exactly the stored one.
    pub fn is_original(&self) -> bool {
        self.source.as_ref().and_then(|entry| entry.message()).is_some_and(|stored| Arc::ptr_eq(stored, &self.message))
    }

    fn of(entry: &Arc<Entry>) -> Option<Self> {
        Some(Self { message: entry.outgoing()?.clone(), source: Some(entry.clone()), tokens: entry.tokens() })
    }

    fn edit(&mut self, change: impl FnOnce(&mut Message)) {
        change(Arc::make_mut(&mut self.message));
        self.tokens = tokens::of_message(&self.message);
    }

    fn remove_blocks(&mut self, unwanted: impl Fn(&Block) -> bool) {
        if self.message.content.iter().any(&unwanted) {
            self.edit(|message| message.content.retain(|block| !unwanted(block)));
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct View {
    pub parts: Vec<Part>,
    /// Whether a summary, a trim, an injection or the pairing of calls makes this differ from the
    /// stored messages. Leaving out blank text does not count.
    pub rewritten: bool,
    /// Whether signed thinking in it was produced before the compaction now in force.
    /// A [`Marker::Rewrite`] leaves that thinking out for good.
    pub has_stale_thinking: bool,
    /// The entries that were clipped for room, with the tokens that each is short of its whole.
    pub clipped: Vec<(EntryId, u32)>,
}

impl View {
    pub fn of(live: &Live) -> Self {
        let mut view = Self::default();
        let rewrites = Rewrites::of(live);
        // Other trims were made for a whole entry, and would cut into the instructions that stay of it.
        let is_readable = |entry: &&Arc<Entry>| !rewrites.trims_of(entry).contains(&Trim::Unreadable);
        view.parts.extend(live.carried.iter().filter(is_readable).filter_map(Part::of));
        if let Some(summary) = live.summary() {
            view.parts.push(Part { source: live.compaction.clone(), ..Self::summary_part(&summary.summary) });
            view.rewritten = true;
        }
        let tail = view.rewrite(live, &rewrites);
        view.pair(tail);
        view.open_with_user();
        view
    }

    /// The message that carries a summary to the model.
    pub fn summary_part(summary: &str) -> Part {
        Part::made_up(framed(SUMMARY_LEAD, summary))
    }

    pub fn tokens(&self) -> u32 {
        self.parts.iter().map(|part| part.tokens).fold(0, u32::saturating_add)
    }

    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.parts.iter().map(|part| part.message.clone()).collect()
    }

    /// The tail's messages, with the stored rewrites replayed.
    fn rewrite(&mut self, live: &Live, rewrites: &Rewrites) -> Vec<Part> {
        let prefix_changed = rewrites.started_from.as_ref() != live.compaction.as_ref().map(|entry| &entry.id);
        let mut parts = Vec::with_capacity(live.tail.len());
        for (at, entry) in live.tail.iter().enumerate() {
            let Some(mut part) = Part::of(entry) else { continue };
            for trim in rewrites.trims_of(entry) {
                let before = part.tokens;
                part.edit(|message| trim.apply(message, &entry.id));
                if matches!(trim, Trim::Clip(_)) {
                    self.clipped.push((entry.id.clone(), before.saturating_sub(part.tokens)));
                }
            }
            if at < rewrites.last_at {
                part.remove_blocks(is_signed);
            }
            self.has_stale_thinking |= prefix_changed && part.message.content.iter().any(is_signed);
            self.rewritten |= !part.is_original();
            if part.message.role != Role::ToolResult {
                part.remove_blocks(Block::is_blank);
            }
            parts.push(part);
        }
        parts
    }

    fn pair(&mut self, tail: Vec<Part>) {
        let pairs = Pairs::of(tail.iter().map(|part| Some(&*part.message)));
        // A result leaves its place when its call takes it.
        let mut tail: Vec<_> = tail.into_iter().map(Some).collect();
        self.parts.reserve(tail.len());
        for (at, results) in pairs.results.iter().enumerate() {
            let Some(part) = tail[at].take() else { continue };
            if !results.is_empty() {
                let in_place = |result: &Option<usize>| result.is_some_and(|result| result <= at + results.len());
                self.rewritten |= !results.iter().all(in_place);
                self.push_calls(part, results, &mut tail);
            } else if part.message.role == Role::ToolResult {
                self.parts.push(stray_result(part));
                self.rewritten = true;
            } else if says_something(&part) {
                self.parts.push(part);
            }
        }
    }

    fn push_calls(&mut self, mut caller: Part, results: &[Option<usize>], tail: &mut [Option<Part>]) {
        let mut answers = Vec::with_capacity(results.len());
        let mut ids: Vec<Option<String>> = Vec::with_capacity(results.len());
        let mut used = HashSet::new();
        for (slot, (call, result)) in caller.message.calls().zip(results).enumerate() {
            if result.is_none() && caller.message.was_cut_off() {
                ids.push(None);
                continue;
            }
            let mut id = call.id.clone();
            while id.is_empty() || !used.insert(id.clone()) {
                id = format!("{id}_{slot}");
            }
            let mut answer = result.and_then(|at| tail[at].take()).unwrap_or_else(|| missing_result(&id, &call.name));
            if answer.message.tool_call_id.as_ref() != Some(&id) {
                answer.edit(|message| message.tool_call_id = Some(id.clone()));
            }
            answers.push((result.unwrap_or(usize::MAX), answer));
            ids.push(Some(id));
        }
        if !caller.message.calls().map(|call| Some(&call.id)).eq(ids.iter().map(Option::as_ref)) {
            let mut ids = ids.into_iter();
            caller.edit(|message| {
                message.content.retain_mut(|block| match block {
                    Block::ToolCall(call) => ids.next().flatten().map(|id| call.id = id).is_some(),
                    _ => true,
                });
            });
        }
        answers.sort_by_key(|&(arrival, _)| arrival);
        self.parts.extend(says_something(&caller).then_some(caller));
        self.parts.extend(answers.into_iter().map(|(_, answer)| answer));
    }

    fn open_with_user(&mut self) {
        let first = self.parts.iter().take_while(|part| part.message.is_instruction()).count();
        if !self.parts.is_empty() && self.parts.get(first).is_none_or(|part| part.message.role != Role::User) {
            self.parts.insert(first, Part::made_up(Message::harness(NO_OPENING)));
        }
    }
}

/// What the [`Marker::Rewrite`]s in a tail add up to.
#[derive(Default)]
struct Rewrites {
    trims: HashMap<EntryId, Vec<Trim>>,
    /// The position of the last one, and the compaction that it names.
    last_at: usize,
    started_from: Option<EntryId>,
}

impl Rewrites {
    fn of(live: &Live) -> Self {
        let mut rewrites = Self::default();
        for (at, entry) in live.tail.iter().enumerate() {
            let Some(Marker::Rewrite { compaction_id, trims, .. }) = entry.marker() else { continue };
            (rewrites.last_at, rewrites.started_from) = (at, compaction_id);
            for (id, trim) in trims {
                let earlier = rewrites.trims.entry(id).or_default();
                match trim {
                    Trim::Unclip => earlier.retain(|trim| !matches!(trim, Trim::Clip(_))),
                    trim => earlier.push(trim),
                }
            }
        }
        rewrites
    }

    fn trims_of(&self, entry: &Entry) -> &[Trim] {
        self.trims.get(&entry.id).map_or(&[], Vec::as_slice)
    }
}

fn is_signed(block: &Block) -> bool {
    matches!(block, Block::Thinking { signature: Some(signature), .. } if !signature.is_empty())
}

fn says_something(part: &Part) -> bool {
    part.message.content.iter().any(|block| !matches!(block, Block::Thinking { .. })) || part.message.has_settings()
}

fn missing_result(id: &str, name: &str) -> Part {
    let result = Message::tool_result(id, vec![Block::text(NO_RESULT)]);
    Part::made_up(Message { tool_name: Some(name.to_owned()), is_error: Some(true), ..result })
}

/// No provider takes a result without its call, but dropping it would lose what the tool said.
fn stray_result(mut part: Part) -> Part {
    part.edit(|message| {
        let text = format!("{STRAY_LEAD}\n{}", fence("tool-output", &message.text()));
        *message = Message { written_by: Some(Origin::Tool), ..Message::user(text) };
    });
    part
}
