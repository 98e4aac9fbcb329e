//! Rules for any harness, known or not.
//!
//! They err toward keeping: text with no known mark is the person's, and a system message of no
//! known kind stands.

pub(super) mod blocks;
mod shell;
mod tools;

use tersely_transcript::{Act, Kind, OWN_OPENINGS, Rank, Subject, ToolCall};

pub(super) use tools::{answers_in, holds_instructions, status_named};

use super::wording::Is::{Read, Request, Unknown};
use super::wording::Mark::{Element, Passing};
use super::wording::{Findings, Harness, Marked, Wording};

pub(super) struct General;

impl Harness for General {
    fn texts(&self) -> &'static [Wording] {
        TEXTS
    }

    fn result<'a>(&self, text: &'a str, found: &mut Findings<'a>) -> Option<()> {
        let is_answer = found.call.is_some_and(tools::waits_for_the_user) && !text.starts_with(['{', '<']);
        is_answer.then(|| found.add(Kind::Answer, text))
    }

    fn acts(&self, call: &ToolCall, _: &str) -> Vec<Act> {
        tools::acts(call)
    }
}

/// People write tags too, so only those that harnesses are known to use count.
const TEXTS: &[Wording] = &[
    (Passing(is_terselys), Unknown),
    (Element("user_query"), Request),
    (Element("user_message"), Request),
    (Element("user_request"), Request),
    (Element("system_reminder"), Read(unknown_reminder)),
    (Element("user_info"), Unknown),
    (Element("additional_data"), Unknown),
    (Element("attached_files"), Unknown),
    (Element("uploaded_files"), Unknown),
];

/// A context that Tersely built can be read again.
fn is_terselys(text: &str) -> bool {
    OWN_OPENINGS.iter().any(|opening| text.starts_with(opening))
}

/// A reminder stands if its first lines name a file of instructions.
pub(super) fn unknown_reminder<'a>(reminder: Marked<'a>, found: &mut Findings<'a>) {
    let words = reminder.body.lines().take(3).flat_map(|line| line.split([' ', '"', '`', '(', ')']));
    let kind =
        match words.map(|word| word.trim_end_matches([':', ',', '.'])).find(|word| tools::holds_instructions(word)) {
            Some(_) => Kind::standing(Rank::Instruction, Subject::item("instruction file", reminder.body)),
            None => Kind::Unknown,
        };
    found.add(kind, reminder.whole);
}
