//! opencode.
//!
//! Its own texts are parts of their own in a user message. It states the mode in a reminder on the
//! newest message only, and takes that off again when the next one comes.

pub(super) mod request;

use tersely_transcript::Rank::{Instruction, Note, Setting};
use tersely_transcript::{Act, Kind, Subject, ToolCall};

use super::wording::Is::{Notice, Read, Reminder, Sets};
use super::wording::Mark::{Element, Leading, Opening, Passing};
use super::wording::{Findings, Harness, Marked, Wording, argument, child, value_after};

pub(super) struct Opencode;

impl Harness for Opencode {
    fn texts(&self) -> &'static [Wording] {
        TEXTS
    }

    fn reminders(&self) -> &'static [Wording] {
        REMINDERS
    }

    fn result<'a>(&self, text: &'a str, found: &mut Findings<'a>) -> Option<()> {
        if let Some(reason) = text.strip_prefix(REFUSAL).filter(|_| found.may_have_failed()) {
            found.add_decoded(Kind::Output, &text[..REFUSAL.len()], "The user refused this call.");
            found.add(Kind::Answer, reason);
            return Some(());
        }
        match found.call?.name.as_str() {
            "question" => {
                let answers = text.strip_prefix("User has answered your questions:")?;
                found.add(Kind::Answer, answers.rsplit_once(". You can now continue").map_or(answers, |(all, _)| all));
            }
            "skill" => found.add_skill(value_after(text, "<skill_content name=\"", &['"'])?, text),
            "task" if !is_running(text) => task_report(Marked { whole: text, body: text }, found),
            _ => return None,
        }
        Some(())
    }

    fn acts(&self, call: &ToolCall, result: &str) -> Vec<Act> {
        let brief = argument(call, &["description", "prompt"]).filter(|_| call.name == "task");
        let task = task_id(result).unwrap_or(&call.id);
        brief.map(|brief| Act::Delegate { task: task.into(), brief: brief.into() }).into_iter().collect()
    }
}

const REFUSAL: &str = "The user rejected permission to use this specific tool call with the following feedback:";
const SKILL_END: &str = "are relative to this base directory.";

const TEXTS: &[Wording] = &[
    (Leading(skill_command), Read(skill)),
    (Opening("<task id=\"ses_"), Read(task_report)),
    (Opening("Called the Read tool with the following input:"), Notice),
    (Passing(is_attached_file), Notice),
    (Opening("Read tool failed to read "), Notice),
    (Opening("Reading MCP resource: "), Notice),
    (Opening("The following tool was executed by the user"), Notice),
    (Opening("Attached media from tool result:"), Notice),
    (Element("conversation-checkpoint"), Sets(Note, "own summary")),
    (Element("system-update"), Notice),
    (Passing(is_plan_approval), Sets(Setting, "mode")),
    (Opening("Continue if you have next steps, or stop and ask for clarification"), Reminder),
    (Opening("The previous request exceeded the provider's size limit"), Reminder),
    (Opening("Use the above message and context to generate a prompt and call the task tool"), Reminder),
    (Opening("Summarize the task tool output above and continue with your task."), Reminder),
];

const REMINDERS: &[Wording] = &[
    (Opening("Instructions from: "), Read(nested_instructions)),
    (Opening("# Plan Mode - System Reminder"), Sets(Setting, "mode")),
    (Opening("Your operational mode has changed"), Sets(Setting, "mode")),
    (Opening("The user has changed the current working directory"), Sets(Setting, "working directory")),
    (Opening("Note: The user opened the file"), Notice),
    (Opening("Note: The user selected"), Notice),
];

/// A skill that the person invoked has no tags. Its last lines tell it, and their words follow.
fn skill_command(text: &str) -> Option<usize> {
    let lines = text.find("\nBase directory for this skill: ")?;
    let second_line = text[lines + 1..].lines().nth(1).filter(|line| line.ends_with(SKILL_END))?;
    Some(lines + text[lines..].find(second_line)? + second_line.len())
}

fn skill<'a>(skill: Marked<'a>, found: &mut Findings<'a>) {
    found.add_skill(value_after(skill.whole, "for this skill: ", &['\n']).unwrap_or_default(), skill.whole);
}

fn nested_instructions<'a>(files: Marked<'a>, found: &mut Findings<'a>) {
    let others = files.body.lines().filter_map(|line| line.strip_prefix("Instructions from: "));
    let paths = files.body.lines().take(1).chain(others);
    let subjects = paths.map(|path| Subject::item("instruction file", path)).collect();
    found.add(Kind::Standing { rank: Instruction, subjects }, files.whole);
}

fn task_id(text: &str) -> Option<&str> {
    let first_line = text.lines().next()?;
    value_after(first_line, "<task id=\"", &['"']).or(value_after(first_line, "task_id: ", &[' ']))
}

fn is_running(task: &str) -> bool {
    task.lines().next().is_some_and(|tag| tag.contains("state=\"running\""))
}

fn task_report<'a>(task: Marked<'a>, found: &mut Findings<'a>) {
    let id = task_id(task.whole).or(found.call.map(|call| call.id.as_str())).unwrap_or_default();
    let report = child(task.whole, "task_result").or(child(task.whole, "task_error"));
    found.add(Kind::Report { task: id.into() }, report.unwrap_or(task.whole));
}

fn is_attached_file(text: &str) -> bool {
    text.starts_with("<path>") && text.lines().nth(1).is_some_and(|line| line.starts_with("<type>"))
}

fn is_plan_approval(text: &str) -> bool {
    text.starts_with("The plan at ") && text.ends_with("has been approved, you can now edit files. Execute the plan")
}
