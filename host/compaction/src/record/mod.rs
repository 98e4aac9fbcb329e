//! The record: what code, and not a model, keeps of the covered history.
//!
//! Each compaction stores this state and the next adds to it from the originals, so nothing in
//! it is ever a copy of a copy. The state is a few times what can be shown, and no more.

mod calls;
mod names;
mod render;
mod reread;

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tersely_transcript::{Compaction, Entry, EntryId, Message, Origin, Packed, Pairs, ToolCall, tokens};

use crate::carry::inherited_summary;
use crate::secrets;
use calls::Access;
use names::{Mention, Names};
pub use names::{holds_name, names_in};
pub(crate) use render::Layout;
pub(crate) use reread::account_in;

/// A longer user message is probably pasted. Its ends are kept first, and the rest as room allows.
const TYPED_CHARS: usize = 2400;
const PASTE_TOKENS: u32 = 130;
const WHOLE_PASTES: usize = 2;
const REPLY_TOKENS: u32 = 150;
const MAX_REPLIES: usize = 12;
const MAX_FAILURES: usize = 6;
const MIN_MEMORY: u32 = 2000;
const MAX_FILES: usize = 300;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Record {
    /// How many carried messages came before the conversation; none until the first compaction.
    pub leading: Option<usize>,
    /// The size of everything covered so far.
    pub tokens: u32,
    /// The first and the last entry covered.
    span: Option<(EntryId, EntryId)>,
    /// The newest request in full, and whether the agent's last word was an answer to it.
    request: Option<Quote>,
    answered: bool,
    /// The user's messages, oldest first.
    said: Vec<Quote>,
    /// How many more have left the state.
    forgotten: usize,
    replies: Vec<Quote>,
    /// Least recently touched first.
    files: IndexMap<String, Access>,
    failures: Vec<Failed>,
    names: Names,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Quote {
    id: EntryId,
    text: String,
    /// More of a long message, whose ends are in `text`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    whole: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Failed {
    id: EntryId,
    call: String,
    error: String,
}

impl Record {
    pub fn resume(last: Option<&Compaction>) -> Self {
        let Some(last) = last else { return Self::default() };
        let stored = last.provenance.as_ref().and_then(|made| serde_json::from_str(made.record.json()).ok());
        stored.unwrap_or(Self { leading: Some(0), ..Self::default() })
    }

    pub fn save(&self, leading: usize) -> Packed {
        Packed::of(&serde_json::json!(Self { leading: Some(leading), ..self.clone() }))
    }

    /// Adds newly covered entries, then forgets what a record of `limit` tokens is least likely to show.
    pub fn absorb(&mut self, entries: &[Arc<Entry>], limit: u32) {
        if let Some(summary) = entries.first().and_then(|first| inherited_summary(first)) {
            self.reread(&secrets::mask(summary));
        }
        let messages: Vec<_> = entries.iter().filter_map(|entry| Some((&entry.id, &**entry.outgoing()?))).collect();
        let pairs = Pairs::of(messages.iter().map(|&(_, message)| Some(message)));
        let mut answered = vec![None; messages.len()];
        for (results, (_, caller)) in pairs.results.iter().zip(&messages) {
            for (at, call) in results.iter().zip(caller.calls()).filter_map(|(at, call)| at.zip(Some(call))) {
                answered[at] = Some(call);
            }
        }
        for (at, (&(id, message), call)) in messages.iter().zip(answered).enumerate() {
            match message.origin() {
                Origin::Person => self.add_request(id, message, limit),
                Origin::Model => self.add_reply(id, message),
                Origin::Tool => self.add_result(id, message, call),
                Origin::Harness => self.names.add(&secrets::mask(&message.text()), "the harness", Mention::Output),
            }
            self.span.get_or_insert_with(|| (id.clone(), id.clone())).1 = id.clone();
            if at % 2000 == 1999 {
                self.forget(limit);
            }
        }
        self.tokens = entries.iter().map(|entry| entry.tokens()).fold(self.tokens, u32::saturating_add);
        self.forget(limit);
    }

    fn add_request(&mut self, id: &EntryId, message: &Message, limit: u32) {
        let typed = message.typed().join("\n");
        let text = secrets::mask(&typed);
        if text.is_empty() {
            return;
        }
        let clipped = |limit| tokens::clip(&text, limit, " […] ").into_owned();
        let quote = |limit| Quote { id: id.clone(), text: clipped(limit), whole: None };
        let pasted = text.chars().count() > TYPED_CHARS;
        self.names.add(&text, "the user", if pasted { Mention::Output } else { Mention::Spoken });
        (self.request, self.answered) = (Some(quote(limit / 2)), false);
        let quote =
            if pasted { Quote { whole: Some(clipped(limit / 3)), ..quote(PASTE_TOKENS) } } else { quote(u32::MAX) };
        self.said.retain(|earlier| earlier.text != quote.text);
        self.said.push(quote);
    }

    fn add_reply(&mut self, id: &EntryId, message: &Message) {
        let text = message.text();
        let text = secrets::mask(text.trim());
        self.names.age();
        self.names.add(&text, "the agent's notes", Mention::Spoken);
        for call in message.calls() {
            self.names.add(&secrets::mask(&call.strings().join("\n")), &calls::source(call), Mention::Used);
        }
        self.answered = message.calls().next().is_none() && !message.was_cut_off();
        if self.answered && !text.is_empty() {
            self.replies.push(Quote {
                id: id.clone(),
                text: tokens::clip(&text, REPLY_TOKENS, " […] ").into_owned(),
                whole: None,
            });
        }
    }

    fn add_result(&mut self, id: &EntryId, message: &Message, call: Option<&ToolCall>) {
        let text = message.text();
        let text = secrets::mask(&text);
        self.names.add(&text, &call.map_or("tool output".into(), calls::source), Mention::Output);
        let Some(call) = call else { return };
        let described = secrets::mask(&calls::describe(call)).into_owned();
        // A call that has since been repeated is no longer a dead end, or is the same one.
        self.failures.retain(|failure| failure.call != described);
        if message.looks_failed() {
            self.failures.push(Failed { id: id.clone(), call: described, error: calls::error_line(&text) });
            return;
        }
        for (path, access) in calls::files(call) {
            let earlier = self.files.shift_remove(path);
            self.files.insert(path.to_owned(), access.max(earlier.unwrap_or(access)));
        }
    }

    fn forget(&mut self, limit: u32) {
        // One compaction for a tiny budget must not cost later ones what they have room for.
        let limit = limit.max(MIN_MEMORY);
        let keep = render::choose_quotes(&self.said, limit);
        let mut kept = keep.iter();
        self.said.retain(|_| kept.next() == Some(&true));
        self.forgotten += keep.len() - self.said.len();
        // The opening message keeps all its text, and so do the newest long ones.
        let long = self.said.iter_mut().skip(1).rev().filter(|quote| quote.whole.is_some());
        long.skip(WHOLE_PASTES).for_each(|quote| quote.whole = None);
        self.replies.drain(..self.replies.len().saturating_sub(MAX_REPLIES));
        self.failures.drain(..self.failures.len().saturating_sub(MAX_FAILURES));
        self.files.drain(..self.files.len().saturating_sub(MAX_FILES));
        self.names.keep_best(limit * 2);
    }
}
