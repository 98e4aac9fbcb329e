//! Chooses where a branch is cut for compaction.
//!
//! A tool call and its result always land on the same side, even if that overruns the budget,
//! and a call that still awaits its result is never covered.

use std::sync::Arc;

use tersely_formats::harness;
use tersely_transcript::{Entry, Message, Origin, Pairs, Role};

/// The places where a live tail may be cut. A cut is the number of entries covered.
pub(crate) struct Cuts<'a> {
    tail: &'a [Arc<Entry>],
    clean: Vec<bool>,
    /// The start of a closing tool round that lacks a result, or else the end.
    latest: usize,
}

impl<'a> Cuts<'a> {
    pub fn of(tail: &'a [Arc<Entry>]) -> Self {
        let pairs = Pairs::of(tail.iter().map(|entry| entry.outgoing().map(Arc::as_ref)));
        let last_reply = tail.iter().rposition(|entry| is(entry, |message| message.role == Role::Assistant));
        let awaits = |&at: &usize| {
            pairs.results[at].contains(&None)
                && !is(&tail[at], Message::was_cut_off)
                && !tail[at..].iter().any(|entry| is(entry, |message| harness::origin(message) == Origin::Person))
        };
        Self { tail, clean: pairs.clean_cuts(), latest: last_reply.filter(awaits).unwrap_or(tail.len()) }
    }

    /// Covers all that can be covered.
    pub fn all(&self) -> usize {
        self.at_or_before(self.latest)
    }

    /// Keeps about `tokens` of the newest entries, and always the newest message with its call.
    pub fn keeping(&self, tokens: u32, sizes: &[u32]) -> usize {
        let newest = self.newest();
        let mut kept: u32 = sizes[newest..].iter().sum();
        let (mut cut, mut whole_turns) = (newest, None);
        for at in (0..newest).rev() {
            kept += sizes[at];
            if kept > tokens {
                break;
            }
            if self.clean[at] && is(&self.tail[at], |message| message.role != Role::ToolResult) {
                cut = at;
                // Starting at a turn reads better, and is worth a somewhat shorter tail.
                if starts_turn(&self.tail[at]) && kept >= tokens / 4 * 3 {
                    whole_turns = Some(at);
                }
            }
        }
        self.at_or_before(whole_turns.unwrap_or(cut))
    }

    /// The nearest cut that keeps `first_kept`. Entries that are not conversation stay with what
    /// follows them, so the last covered entry is always on the branch itself.
    pub fn at_or_before(&self, first_kept: usize) -> usize {
        let ends_well = |cut: usize| {
            let last = &self.tail[cut - 1];
            self.clean[cut] && !last.is_side() && last.outgoing().is_some()
        };
        (1..=first_kept.min(self.latest)).rev().find(|&cut| ends_well(cut)).unwrap_or(0)
    }

    /// Where the newest message starts, not counting what a harness added after it.
    fn newest(&self) -> usize {
        let spoken =
            self.tail.iter().rposition(|entry| is(entry, |message| harness::origin(message) != Origin::Harness));
        self.at_or_before(spoken.unwrap_or(self.tail.len().saturating_sub(1)))
    }
}

pub(crate) fn is(entry: &Entry, test: impl FnOnce(&Message) -> bool) -> bool {
    entry.outgoing().is_some_and(|message| test(message))
}

pub(crate) fn starts_turn(entry: &Entry) -> bool {
    is(entry, |message| harness::origin(message) == Origin::Person)
}
