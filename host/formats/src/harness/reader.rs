//! Splits a message into passages, by asking each harness what it knows of the text.

use std::borrow::Cow;

use tersely_transcript::{Act, Kind, Meaning, Message, Origin, Passage, Rank, Role, Subject, ToolCall};

use super::general::{blocks, holds_instructions, mentions_instructions, unknown_reminder};
use super::wording::{Findings, Harness, Is, Mark, Marked, element};

/// The envelope in which several harnesses speak in their own voice, within any role.
const REMINDER: &str = "system-reminder";
/// Finding that a tag is never closed takes a pass over the text, so only so many places in a message are tried.
const MAX_TRIES: usize = 1000;

pub(super) struct Reader<'a> {
    harnesses: &'static [&'static dyn Harness],
    found: Findings<'a>,
    last: Option<&'a Message>,
    /// Whether the person or the model has said anything yet.
    has_begun: bool,
    tries_left: usize,
}

/// Who wrote a message, if its source or its role tells.
pub(super) fn evident_origin(message: &Message) -> Option<Origin> {
    message.written_by.or(match message.role {
        Role::User => None,
        Role::Assistant => Some(Origin::Model),
        Role::ToolResult | Role::BashExecution => Some(Origin::Tool),
        _ => Some(Origin::Harness),
    })
}

impl<'a> Reader<'a> {
    pub fn new(harnesses: &'static [&'static dyn Harness]) -> Self {
        Self { harnesses, found: Findings::default(), last: None, has_begun: false, tries_left: 0 }
    }

    pub fn failed(&self, message: &Message) -> bool {
        let by_words = || {
            let text = message.text();
            self.harnesses.iter().any(|harness| harness.reports_failure(&text))
        };
        message.role == Role::ToolResult && message.is_error.unwrap_or_else(by_words)
    }

    pub fn read(&mut self, message: &'a Message, call: Option<&'a ToolCall>) -> Meaning<'a> {
        let origin = evident_origin(message);
        let last = self.last.replace(message);
        // A skill's body comes straight after its call's result, or is marked as the harness's.
        let follows_on = last.is_some_and(|last| last.role == Role::ToolResult) || origin == Some(Origin::Harness);
        let awaited_skills = if follows_on && origin != Some(Origin::Model) { self.found.awaited_skills } else { 0 };
        let follows_call = message.role == Role::User && last.is_some_and(may_call_a_tool);
        let (is_error, opens_history) = (message.is_error, message.role == Role::User && !self.has_begun);
        self.found = Findings { call, is_error, follows_call, opens_history, awaited_skills, ..Findings::default() };
        self.found.passages.extend(blocks::own_settings(message));
        self.tries_left = MAX_TRIES;

        for (at, block) in message.content.iter().enumerate() {
            match block.as_text() {
                Some(text) => {
                    self.found.block = (at, text);
                    self.read_text(message, origin, text);
                }
                None => self.found.passages.extend(blocks::read(message, at, call)),
            }
        }
        self.defer_to_source(message, origin);
        let passages = std::mem::take(&mut self.found.passages);
        self.has_begun |= passages.iter().any(|it| matches!(it.kind, Kind::Request | Kind::Reply | Kind::Summary));
        let origin = origin.unwrap_or_else(|| origin_of(&passages));
        Meaning { origin, passages, call: call.map(Cow::Borrowed), date: self.found.date }
    }

    fn read_text(&mut self, message: &'a Message, origin: Option<Origin>, text: &'a str) {
        match (message.role, origin) {
            (Role::Assistant, _) => self.found.add(Kind::Reply, text),
            (Role::ToolResult, _) => self.read_result(message, text),
            (_, Some(Origin::Tool)) => self.found.add(Kind::Output, text),
            (Role::System | Role::Developer, _) if blocks::is_for_one_turn(message) => {
                self.found.add(Kind::Reminder, text);
            }
            (Role::System | Role::Developer, _) => self.read_instruction(text),
            _ => self.read_users_role(text),
        }
    }

    /// A message's source and role know better than its wording who wrote it.
    fn defer_to_source(&mut self, message: &'a Message, origin: Option<Origin>) {
        let typed = self.found.passages.iter_mut().filter(|passage| passage.kind.is_typed());
        match origin {
            // A file's text within a system message could imitate the person's words.
            Some(Origin::Harness) if message.is_instruction() => typed.for_each(|passage| passage.kind = Kind::Answer),
            Some(Origin::Harness) => typed.for_each(|passage| passage.kind = Kind::Unknown),
            Some(Origin::Person) if typed.count() == 0 => {
                self.found.passages.retain(|passage| matches!(passage.kind, Kind::Attachment { .. }));
                for (at, text) in message.content.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_text()?))) {
                    self.found.block = (at, text);
                    self.found.add(Kind::Request, text);
                }
            }
            _ => {}
        }
    }

    fn read_users_role(&mut self, text: &'a str) {
        let mut rest = text.trim();
        while !rest.is_empty() {
            let length = match self.known(rest, false) {
                Some((mark, is, marked)) => self.add(mark, is, marked),
                None if self.found.awaited_skills > 0 => {
                    self.found.add_skill(rest, rest);
                    rest.len()
                }
                None => {
                    let length = self.length_before_appended(rest);
                    self.found.add(if self.found.in_output { Kind::Output } else { Kind::Request }, &rest[..length]);
                    length
                }
            };
            rest = rest[length..].trim_start();
        }
    }

    /// The length of a person's words, up to an element that a harness appended: on a new line, or last of all.
    fn length_before_appended(&mut self, text: &str) -> usize {
        if !text.contains('<') {
            return text.len();
        }
        let marks = self.harnesses.iter().flat_map(|harness| harness.texts()).map(|&(mark, _)| mark);
        let names: Vec<_> = marks.filter_map(Mark::appended_name).chain([REMINDER]).collect();
        let places = text
            .match_indices('<')
            .filter_map(|(at, _)| Some((at, names.iter().find(|name| at > 0 && text[at + 1..].starts_with(**name))?)));
        for (at, name) in places.take(self.tries_left) {
            self.tries_left -= 1;
            if element(&text[at..], name)
                .is_some_and(|it| text[..at].ends_with('\n') || at + it.whole.len() == text.len())
            {
                return at;
            }
        }
        text.len()
    }

    /// A system message can be several passages, with only a blank line between them.
    fn read_instruction(&mut self, text: &'a str) {
        let (first, mut rest) = (self.found.passages.len(), text.trim());
        while !rest.is_empty() {
            let length = match self.known(rest, true) {
                Some((mark @ (Mark::Opening(_) | Mark::Passing(_)), is, marked)) => {
                    let own = &rest[..self.length_before_known(rest)];
                    self.add(mark, is, mark.find(own).unwrap_or(marked))
                }
                Some((mark, is, marked)) => self.add(mark, is, marked),
                None => {
                    let length = self.length_before_known(rest);
                    self.found.add(Kind::Unknown, &rest[..length]);
                    length
                }
            };
            rest = rest[length..].trim_start();
        }
        // A notice can quote a file, and nothing marks where the quote ends.
        let after_notice = self.found.passages[first..].iter_mut().skip_while(|passage| passage.kind != Kind::Notice);
        after_notice.for_each(|passage| passage.is_imitable = true);
    }

    /// Harnesses append reminders to a result. One in the middle of it is the tool's own text.
    fn read_result(&mut self, message: &Message, text: &'a str) {
        let (mut output, mut reminders) = (text.trim_end(), Vec::new());
        while let Some(reminder) = last_reminder(output) {
            reminders.push(reminder);
            output = output[..output.len() - reminder.whole.len()].trim_end();
        }
        let first = self.found.passages.len();
        if !self.harnesses.iter().any(|harness| harness.result(output, &mut self.found).is_some()) {
            self.found.add(Kind::Output, output);
        }
        if let Some(kind) = self.found.call.and_then(|call| self.instruction_file_in(call))
            && !self.failed(message)
        {
            let outputs = self.found.passages[first..].iter_mut().filter(|passage| passage.kind == Kind::Output);
            outputs.for_each(|passage| passage.kind = kind.clone());
        }
        let first = self.found.passages.len();
        reminders.into_iter().rev().for_each(|reminder| self.read_reminder(reminder));
        self.found.passages[first..].iter_mut().for_each(|passage| passage.is_imitable = true);
    }

    /// What the output of a call is, if the call reads a file of instructions. Many harnesses leave it to
    /// the agent to read a skill, or the rules of a folder.
    fn instruction_file_in(&self, call: &ToolCall) -> Option<Kind> {
        let reads_one = |act: &Act| matches!(act, Act::Read(path) if holds_instructions(path));
        // Another range of the same file is another passage.
        let kind = || Kind::standing(Rank::File, Subject::item("file", call.arguments_json()));
        (mentions_instructions(call) && self.acts(call, "").iter().any(reads_one)).then(kind)
    }

    pub fn acts(&self, call: &ToolCall, result: &str) -> Vec<Act> {
        let scripted: Vec<_> = self.harnesses.iter().flat_map(|harness| harness.calls_in_script(call)).collect();
        let acts_of = |call| self.harnesses.iter().flat_map(move |harness| harness.acts(call, result));
        std::iter::once(call).chain(&scripted).flat_map(acts_of).collect()
    }

    /// A reminder is one passage, and keeps its envelope.
    fn read_reminder(&mut self, reminder: Marked<'a>) {
        let wordings = self.harnesses.iter().flat_map(|harness| harness.reminders());
        let known = wordings.filter_map(|&(mark, is)| Some((is, mark.find(reminder.body)?))).next();
        let (is, body) = known.map_or((Is::Read(unknown_reminder), reminder.body), |(is, marked)| (is, marked.body));
        self.found.add_marked(is, Marked { whole: reminder.whole, body });
    }

    /// Gives the length of what it added.
    fn add(&mut self, mark: Mark, is: Is, marked: Marked<'a>) -> usize {
        match mark {
            Mark::Appended(REMINDER) => self.read_reminder(marked),
            _ => self.found.add_marked(is, marked),
        }
        marked.whole.len()
    }

    /// The wording that `text` starts with.
    fn known(&self, text: &'a str, in_own_voice: bool) -> Option<(Mark, Is, Marked<'a>)> {
        let reminders = self.harnesses.iter().filter(|_| in_own_voice).flat_map(|harness| harness.reminders());
        let texts = self.harnesses.iter().flat_map(|harness| harness.texts());
        let wordings = [&(Mark::Appended(REMINDER), Is::Unknown)].into_iter().chain(reminders).chain(texts);
        let is_leading = self.found.leads_block(text);
        let applying =
            wordings.filter(|(mark, _)| mark.may_start(text) && (is_leading || !matches!(mark, Mark::Leading(_))));
        applying.filter_map(|&(mark, is)| Some((mark, is, mark.find(text)?))).next()
    }

    /// The length of a system message's text, up to the next paragraph that starts a known passage.
    fn length_before_known(&mut self, text: &'a str) -> usize {
        for (at, _) in text.match_indices("\n\n").take(self.tries_left) {
            self.tries_left -= 1;
            if self.known(text[at..].trim_start(), true).is_some() {
                return at;
            }
        }
        text.len()
    }
}

/// The reminder that `text` ends with, on lines of its own.
fn last_reminder(text: &str) -> Option<Marked<'_>> {
    let start = text.strip_suffix("</system-reminder>")?.rfind("\n<system-reminder>").map_or(0, |at| at + 1);
    element(&text[start..], REMINDER).filter(|reminder| start + reminder.whole.len() == text.len())
}

/// Agents that have no native calls write theirs as tags, in a code block or after `Action`.
fn may_call_a_tool(reply: &Message) -> bool {
    let acts = |line: &str| line.trim_start_matches(['*', '#', ' ']).starts_with("Action");
    let in_text = |text: &str| text.ends_with(['>', '}']) || text.ends_with("```") || text.lines().any(acts);
    reply.role == Role::Assistant && (reply.calls().next().is_some() || in_text(reply.text().trim_end()))
}

fn origin_of(passages: &[Passage]) -> Origin {
    let kinds = || passages.iter().map(|passage| &passage.kind);
    if kinds().any(|kind| *kind == Kind::Request) || kinds().all(|kind| matches!(kind, Kind::Attachment { .. })) {
        Origin::Person
    } else if kinds().any(|kind| matches!(kind, Kind::Output | Kind::Answer)) {
        Origin::Tool
    } else {
        Origin::Harness
    }
}
