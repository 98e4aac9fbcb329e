//! Takes newly covered messages into the record, a passage at a time.

use std::sync::Arc;

use tersely_formats::harness;
use tersely_transcript::{Act, Entry, EntryId, Kind, Meaning, Message, Origin, Rank, ToolCall, tokens};

use super::calls::{self, one_line};
use super::names::Mention;
use super::quotes::{self, Quote};
use super::{Access, Failed, Record};
use crate::secrets;
use crate::text::{date_of, plain};
use crate::tuning::{
    ACKNOWLEDGEMENT_TOKENS, MAX_FAILURES, MAX_FILES, MAX_LABELS, MAX_REPLIES, MIN_MEMORY, PASTE_TOKENS, REPLY_TOKENS,
    TYPED_CHARS, WHOLE_PASTES,
};

impl Record {
    /// Adds newly covered entries, then forgets what a record of `limit` tokens is least likely to show.
    pub fn absorb(&mut self, entries: &[Arc<Entry>], limit: u32) {
        let (entries, messages): (Vec<_>, Vec<_>) =
            entries.iter().filter_map(|it| Some((it, &**it.outgoing()?))).unzip();
        for (at, (entry, meaning)) in entries.into_iter().zip(harness::read(&messages)).enumerate() {
            match meaning.origin {
                Origin::Model => self.add_reply(&entry.id, messages[at]),
                Origin::Tool => self.add_result(&entry.id, messages[at], &meaning),
                Origin::Person | Origin::Harness => {}
            }
            self.add_passages(entry, &meaning, limit);
            if !messages[at].is_instruction() {
                self.span.get_or_insert_with(|| (entry.id.clone(), entry.id.clone())).1 = entry.id.clone();
            }
            self.tokens = self.tokens.saturating_add(entry.tokens());
            if at % 2000 == 1999 {
                self.forget(limit);
            }
        }
        self.forget(limit);
    }

    pub fn note_left_out(&mut self, instructions: &[(EntryId, String)]) {
        for (id, start) in instructions {
            add_label(&mut self.left_out, id, start);
        }
    }

    fn add_passages(&mut self, entry: &Entry, meaning: &Meaning, limit: u32) {
        for passage in &meaning.passages {
            let source = match &passage.kind {
                Kind::Attachment { label } => {
                    // An image with no name is one of a tool's screenshots, unless a person sent it.
                    if label.contains(' ') || meaning.origin == Origin::Person {
                        add_label(&mut self.attachments, &entry.id, label);
                    }
                    "attachments"
                }
                Kind::Report { task } => {
                    // A task that had no id at its start is known by its call.
                    let is_this_calls = meaning.call.as_ref().is_some_and(|call| call.id == *task);
                    let started = self.work.tasks.last().filter(|(_, last)| is_this_calls && last.entry == entry.id);
                    let task = started.map_or(task, |(id, _)| id).clone();
                    self.work.report(&task, &entry.id, &plain(&passage.text), limit.max(MIN_MEMORY) / 4);
                    "reports"
                }
                Kind::Summary => {
                    self.reread(&secrets::mask(&passage.text));
                    continue;
                }
                Kind::Notice | Kind::Unknown if meaning.origin != Origin::Tool => "the harness",
                _ => continue,
            };
            self.names.add(&plain(&passage.text), source, Mention::Output);
        }
        self.add_users_words(entry, meaning, limit);
    }

    fn add_users_words(&mut self, entry: &Entry, meaning: &Meaning, limit: u32) {
        let typed = meaning.typed();
        let text = plain(&typed);
        if text.is_empty() {
            return;
        }
        let question = self.work.question.take();
        let is_request = meaning.passages.iter().any(|passage| passage.kind == Kind::Request);
        let occasion = meaning.call.as_ref().filter(|_| !is_request).and_then(|call| {
            let Some(question) = question.filter(|question| question.id == entry.id) else {
                return Some(format!("on the call {}", one_line(&calls::describe(call, &[]), 20)));
            };
            let repeats_it = text.contains(question.text.split(['(', '\n']).next().unwrap_or_default().trim());
            (!repeats_it).then(|| format!("asked: {}", one_line(&question.text, 50)))
        });
        let clipped = |limit| tokens::clip(&text, limit, " […] ").into_owned();
        let date = date_of(entry, meaning).map(str::to_owned);
        let quote =
            |limit| Quote { date: date.clone(), occasion: occasion.clone(), ..Quote::new(&entry.id, clipped(limit)) };
        let pasted = text.chars().count() > TYPED_CHARS;
        self.names.add(&text, "the user", if pasted { Mention::Output } else { Mention::Spoken });
        if is_request {
            (self.request, self.answered) = (Some(quote(limit / 2)), false);
            self.work.start_turn();
        }
        self.just_asked = is_request;
        let quote =
            if pasted { Quote { whole: Some(clipped(limit / 3)), ..quote(PASTE_TOKENS) } } else { quote(u32::MAX) };
        self.said.retain(|earlier| earlier.text != quote.text || earlier.occasion != quote.occasion);
        // An answer decides something, as a rule does.
        self.said.push(Quote { is_remark: !is_request, ..quote });
    }

    fn add_reply(&mut self, id: &EntryId, message: &Message) {
        let text = message.text();
        let text = plain(text.trim());
        self.names.age();
        self.names.add(&text, "the agent's notes", Mention::Spoken);
        for call in message.calls() {
            let source = calls::source(call, &harness::acts(call, ""));
            self.names.add(&secrets::mask(&call.strings().join("\n")), &source, Mention::Used);
        }
        self.answered = harness::calls(message).is_empty() && !message.was_cut_off();
        if std::mem::take(&mut self.just_asked)
            && let Some(request) = self.said.last_mut()
        {
            request.is_remark = self.answered && tokens::of_text(&text) <= ACKNOWLEDGEMENT_TOKENS;
        }
        if self.answered && !text.is_empty() {
            self.work.hear_final_reply(id, &text);
            self.replies.push(Quote::new(id, tokens::clip(&text, REPLY_TOKENS, " […] ").into_owned()));
        }
    }

    fn add_result(&mut self, id: &EntryId, message: &Message, meaning: &Meaning) {
        let output = meaning.text_of(|kind| matches!(kind, Kind::Output | Kind::Standing { rank: Rank::File, .. }));
        let output = plain(&output);
        let Some(call) = &meaning.call else { return self.names.add(&output, "tool output", Mention::Output) };
        let acts = harness::acts(call, &message.text());
        self.names.add(&output, &calls::source(call, &acts), Mention::Output);
        let described = calls::describe(call, &acts);
        // A call that has since been repeated is no longer a dead end, or is the same one.
        self.failures.retain(|failure| failure.call != described);
        if harness::failed(message) {
            self.failures.push(Failed { id: id.clone(), call: described, error: calls::error_line(&output) });
            return;
        }
        // A file's ids can be read again, and other acts keep their own.
        let does_more = |call: &ToolCall| call.strings().iter().any(|text| text.contains([';', '&', '|']));
        let may_print = |act: &Act| matches!(act, Act::Change(_)) || (matches!(act, Act::Read(_)) && does_more(call));
        if acts.iter().all(may_print) {
            self.work.hear_output(id, &one_line(&call.name, 20), &output);
        }
        for act in acts {
            match act {
                Act::Read(path) => self.touch(path, Access::Read),
                Act::Change(path) => self.touch(path, Access::Changed),
                act => self.work.apply(act, id),
            }
        }
    }

    fn touch(&mut self, path: String, access: Access) {
        let earlier = self.files.shift_remove(&path);
        self.files.insert(path, access.max(earlier.unwrap_or(access)));
    }

    fn forget(&mut self, limit: u32) {
        let limit = limit.max(MIN_MEMORY);
        let keep = quotes::choose(&self.said, limit, Quote::tokens);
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

fn add_label(labels: &mut Vec<Quote>, id: &EntryId, label: &str) {
    let text = one_line(&plain(label), 60);
    labels.retain(|earlier| earlier.text != text);
    labels.push(Quote::new(id, text));
    labels.drain(..labels.len().saturating_sub(MAX_LABELS));
}
