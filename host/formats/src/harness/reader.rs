//! Splits a message into passages, by asking each harness what it knows of the text.

use std::borrow::Cow;

use tersely_transcript::{Act, Kind, Meaning, Message, Origin, Passage, Rank, Role, Span, Subject, ToolCall};

use super::general::{blocks, holds_instructions, unknown_reminder};
use super::wording::{Findings, Harness, Is, Mark, Marked, element};

/// The envelope in which several harnesses speak in their own voice, within any role.
const REMINDER: &str = "system-reminder";
/// Finding that a tag is never closed takes a pass over the text, so only so many places are tried.
const MAX_TRIES: usize = 1000;

pub(super) struct Reader<'a> {
    harnesses: &'static [&'static dyn Harness],
    found: Findings<'a>,
    last_role: Option<Role>,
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
        Self { harnesses, found: Findings::default(), last_role: None, tries_left: 0 }
    }

    pub fn read(&mut self, message: &'a Message, call: Option<&'a ToolCall>) -> Meaning<'a> {
        let origin = evident_origin(message);
        // A skill's body comes straight after its call's result, or is marked as the harness's.
        let follows_on =
            self.last_role.replace(message.role) == Some(Role::ToolResult) || origin == Some(Origin::Harness);
        let awaited_skills = if follows_on && origin != Some(Origin::Model) { self.found.awaited_skills } else { 0 };
        let is_success = message.is_error == Some(false);
        self.found = Findings { call, is_success, awaited_skills, ..Findings::default() };
        self.tries_left = MAX_TRIES;

        let mut passages = Vec::from_iter(blocks::own_settings(message));
        for (at, block) in message.content.iter().enumerate() {
            let Some(text) = block.as_text() else {
                passages.extend(blocks::read(message, at, call));
                continue;
            };
            self.read_text(message, origin, text);
            passages.extend(self.found.passages.drain(..).map(|(kind, source, own)| {
                let start = source.as_ptr().addr() - text.as_ptr().addr();
                Passage { kind, text: own, spans: vec![Span::Text(at, start..start + source.len())] }
            }));
        }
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
            _ => {
                self.read_users_role(text);
                self.defer_to_source(message, origin, text);
            }
        }
    }

    /// A source that says who wrote a message knows better than its wording.
    fn defer_to_source(&mut self, message: &Message, origin: Option<Origin>, text: &'a str) {
        let passages = &mut self.found.passages;
        let is_only_text = || message.content.iter().filter_map(|block| block.as_text()).count() == 1;
        match origin {
            Some(Origin::Person) if passages.iter().all(|(kind, ..)| !kind.is_typed()) && is_only_text() => {
                passages.clear();
                self.found.add(Kind::Request, text);
            }
            Some(Origin::Harness) => {
                passages.iter_mut().filter(|(kind, ..)| kind.is_typed()).for_each(|(kind, ..)| *kind = Kind::Unknown);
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
                    let is_appended = |reader: &Self, at: usize| {
                        matches!(reader.known(&rest[at + 1..], false), Some((Mark::Appended(_), ..)))
                    };
                    let length = self.length_before(rest, "\n<", is_appended);
                    self.found.add(if self.found.in_output { Kind::Output } else { Kind::Request }, &rest[..length]);
                    length
                }
            };
            rest = rest[length..].trim_start();
        }
    }

    /// A system message can be several passages, with only a blank line between them.
    fn read_instruction(&mut self, text: &'a str) {
        let mut rest = text.trim();
        while !rest.is_empty() {
            let known = self.known(rest, true);
            let mut to_next =
                || self.length_before(rest, "\n\n", |reader, at| reader.known(rest[at..].trim_start(), true).is_some());
            let length = match known {
                Some((mark @ (Mark::Opening(_) | Mark::Passing(_)), is, marked)) => {
                    let own = &rest[..to_next()];
                    self.add(mark, is, mark.find(own).unwrap_or(marked))
                }
                Some((mark, is, marked)) => self.add(mark, is, marked),
                None => {
                    let length = to_next();
                    self.found.add(Kind::Unknown, &rest[..length]);
                    length
                }
            };
            rest = rest[length..].trim_start();
        }
    }

    /// Harnesses append reminders to a result. One in the middle of it is the tool's own text.
    fn read_result(&mut self, message: &Message, text: &'a str) {
        let (mut output, mut reminders) = (text.trim_end(), Vec::new());
        while output.ends_with("</system-reminder>")
            && let Some(start) = output.rfind("<system-reminder>")
            && (start == 0 || output[..start].ends_with('\n'))
            && let Some(reminder) =
                element(&output[start..], REMINDER).filter(|it| start + it.whole.len() == output.len())
        {
            reminders.push(reminder);
            output = output[..start].trim_end();
        }
        if !self.harnesses.iter().any(|harness| harness.result(output, &mut self.found).is_some()) {
            self.found.add(Kind::Output, output);
        }
        if let Some(kind) =
            self.found.call.and_then(|call| self.instruction_file_in(call)).filter(|_| !message.looks_failed())
        {
            let outputs = self.found.passages.iter_mut().filter(|(kind, ..)| *kind == Kind::Output);
            outputs.for_each(|(output, ..)| *output = kind.clone());
        }
        reminders.into_iter().rev().for_each(|reminder| self.read_reminder(reminder));
    }

    /// What the output of a call is, if the call reads a file of instructions. Many harnesses leave it to
    /// the agent to read a skill, or the rules of a folder.
    fn instruction_file_in(&self, call: &ToolCall) -> Option<Kind> {
        let reads_one = |act: &Act| matches!(act, Act::Read(path) if holds_instructions(path));
        // Another range of the same file is another passage.
        let kind = || Kind::standing(Rank::File, Subject::item("file", call.arguments_json()));
        self.acts(call, "").iter().any(reads_one).then(kind)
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
        let mut wordings = [&(Mark::Appended(REMINDER), Is::Unknown)].into_iter().chain(reminders).chain(texts);
        wordings.find_map(|&(mark, is)| Some((mark, is, mark.find(text)?)))
    }

    /// The length of `text` up to the first `separator` at which another passage starts.
    fn length_before(&mut self, text: &str, separator: &str, starts: impl Fn(&Self, usize) -> bool) -> usize {
        for (at, _) in text.match_indices(separator) {
            let Some(left) = self.tries_left.checked_sub(1) else { break };
            self.tries_left = left;
            if starts(self, at) {
                return at;
            }
        }
        text.len()
    }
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
