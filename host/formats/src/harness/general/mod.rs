//! Rules for any harness, known or not.
//!
//! Text that bears no module's mark is the person's, and a system message of no known kind stands.

pub(super) mod blocks;
mod failure;
mod shell;
mod tools;

use serde_json::Value;
use tersely_transcript::{Act, EARLIER, Kind, OWN_OPENINGS, Rank, SUMMARY_LEAD, Subject, ToolCall};

pub(super) use tools::{answers_in, holds_instructions, mentions_instructions, status_named};

use super::wording::Is::{Notice, Output, Read, Request, Unknown};
use super::wording::Mark::{Element, Measured, Opening, Passing};
use super::wording::{Findings, Harness, Marked, Wording, child, element};

pub(super) struct General;

impl Harness for General {
    fn texts(&self) -> &'static [Wording] {
        TEXTS
    }

    fn reports_failure(&self, text: &str) -> bool {
        failure::is_reported_in(text)
    }

    fn result<'a>(&self, text: &'a str, found: &mut Findings<'a>) -> Option<()> {
        found.call.filter(|call| tools::waits_for_the_user(call) && found.is_error != Some(true))?;
        match serde_json::from_str::<Value>(text) {
            Ok(Value::Object(fields)) => {
                let answers = ["answers", "answer", "response"].iter().find_map(|key| fields.get(*key))?;
                found.add_decoded(Kind::Answer, text, answers_in(answers));
            }
            _ => found.add(Kind::Answer, text),
        }
        Some(())
    }

    fn acts(&self, call: &ToolCall, _: &str) -> Vec<Act> {
        tools::acts(call)
    }
}

/// People write tags too, so only those that harnesses are known to use count.
const TEXTS: &[Wording] = &[
    (Measured(own_summary), Read(summary)),
    (Measured(|text| text.starts_with(EARLIER).then_some(EARLIER.len())), Read(invoked_earlier)),
    (Passing(is_terselys), Unknown),
    (Element("user_query"), Request),
    (Element("user_message"), Request),
    (Element("user_request"), Request),
    (Element("user_info"), Unknown),
    (Element("additional_data"), Unknown),
    (Element("attached_files"), Unknown),
    (Element("uploaded_files"), Unknown),
    (Measured(|text| element_named(text, is_output_tag)), Output),
    (Element("observation"), Read(labelled_output)),
    (Measured(|text| element_named(text, is_harness_tag)), Read(unknown_reminder)),
    (Opening("[System] "), Notice),
    (Passing(|text| OUTPUT_LEADS.iter().any(|lead| text.starts_with(lead))), Read(labelled_output)),
];

const OUTPUT_LEADS: [&str; 5] = ["Observation:", "OBSERVATION:", "Tool result:", "Tool output:", "Tool response:"];

/// A person could start so too, but hardly in answer to a call.
fn labelled_output<'a>(text: Marked<'a>, found: &mut Findings<'a>) {
    found.add(if found.follows_call { Kind::Output } else { Kind::Request }, text.whole);
}

/// The length of the element that `text` starts with, if its name passes `test` in lower case and without joints.
fn element_named(text: &str, test: fn(&str) -> bool) -> Option<usize> {
    let tag = text.strip_prefix('<')?;
    let name = &tag[..tag.bytes().take(40).position(|byte| matches!(byte, b'>' | b' '))?];
    test(&name.to_lowercase().replace(['_', '-'], "")).then(|| element(text, name))?.map(|found| found.whole.len())
}

fn is_output_tag(name: &str) -> bool {
    let what = ["tool", "function"].iter().find_map(|source| name.strip_prefix(source));
    what.is_some_and(|what| ["result", "response", "output"].iter().any(|it| what.contains(it)))
}

fn is_harness_tag(name: &str) -> bool {
    let is_of_system = |what| ["", "message", "note", "notice", "notification", "info", "event"].contains(&what);
    name.strip_prefix("system").is_some_and(is_of_system) || name.ends_with("reminder")
}

/// A context that Tersely built can be read again.
fn own_summary(text: &str) -> Option<usize> {
    let fenced = text.strip_prefix(SUMMARY_LEAD.trim_end())?.trim_start();
    Some(text.len() - fenced.len() + element(fenced, "summary")?.whole.len())
}

/// It stands for a history only where Tersely puts one. Anywhere else, a person pasted it or a tool printed it.
fn summary<'a>(summary: Marked<'a>, found: &mut Findings<'a>) {
    if found.in_output || !found.leads_block(summary.whole) {
        found.add(Kind::Notice, summary.whole);
    } else if found.opens_history {
        found.add_decoded(Kind::Summary, summary.whole, child(summary.whole, "summary").unwrap_or_default());
    } else {
        found.add(Kind::Request, summary.whole);
    }
}

fn invoked_earlier<'a>(note: Marked<'a>, found: &mut Findings<'a>) {
    found.awaited_skills += 1;
    found.add(Kind::Reminder, note.whole);
}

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
