//! pi, and OpenClaw, which is built on it.
//!
//! Both keep their instructions in the system prompt. OpenClaw puts a person's message in an
//! envelope, and wakes its agent with messages of its own.

pub(super) mod request;

use jiff::civil::Date;
use serde_json::Value;
use tersely_transcript::Rank::{Instruction, Note};
use tersely_transcript::{Act, Kind, ToolCall};

use super::general::answers_in;
use super::wording::Is::{Notice, Read, Reminder, Sets, Unknown};
use super::wording::Mark::{Measured, Opening, Paragraph};
use super::wording::{Findings, Harness, Marked, Wording, argument, element, value_after};

pub(super) struct Pi;

impl Harness for Pi {
    fn texts(&self) -> &'static [Wording] {
        TEXTS
    }

    fn result<'a>(&self, text: &'a str, found: &mut Findings<'a>) -> Option<()> {
        let json = text.find("{\n").or(text.find('{')).filter(|_| found.answers(&["ask_user"]))?;
        let body: Value = serde_json::from_str(&text[json..]).ok()?;
        (body["status"] == "answered").then(|| found.add_decoded(Kind::Answer, text, answers_in(&body["answers"])))
    }

    fn acts(&self, call: &ToolCall, result: &str) -> Vec<Act> {
        let spawned = || {
            let result: Value = (call.name == "sessions_spawn").then(|| serde_json::from_str(result).ok())??;
            let task = result["childSessionKey"].as_str()?.to_owned();
            Some(Act::Delegate { task, brief: argument(call, &["task", "label"])?.to_owned() })
        };
        spawned().into_iter().collect()
    }
}

const TEXTS: &[Wording] = &[
    // pi
    (Measured(skill_element), Read(skill)),
    (Measured(attached_file), Notice),
    (Measured(own_summary), Sets(Note, "own summary")),
    (Opening("The following is a summary of a branch that this conversation came back from:"), Notice),
    (Measured(shell_command), Notice),
    // OpenClaw's envelope
    (Measured(metadata), Notice),
    (Measured(stamp), Read(date)),
    (Measured(group_history), Notice),
    (Measured(referenced_skills), Notice),
    (Measured(event_line), Notice),
    // OpenClaw's own messages
    (Measured(internal_context), Read(runtime_event)),
    (Opening("OpenClaw runtime context (internal):"), Read(runtime_event)),
    (Opening("[Internal task completion event]"), Read(runtime_event)),
    (Opening("A background task completed. Use this result"), Read(runtime_event)),
    (Opening("[Inter-session message]"), Notice),
    (Opening("[Subagent Context]"), Unknown),
    (Opening("[Subagent Task]"), Sets(Instruction, "task")),
    (Opening("[Post-compaction context refresh]"), Sets(Instruction, "startup context")),
    (Opening("[Startup context loaded by runtime]"), Sets(Instruction, "startup context")),
    (Paragraph("[Queue overflow]"), Notice),
    (Opening("[OpenClaw heartbeat poll]"), Notice),
    (Opening("[OpenClaw exec completion]"), Notice),
    (Opening("[OpenClaw cron wake]"), Notice),
    (Opening("[OpenClaw session event]"), Notice),
    (Opening("[cron:"), Notice),
    (Opening("A scheduled reminder has been triggered."), Notice),
    (Opening("An async command you ran earlier "), Notice),
    (Opening("Run the following periodic tasks (only those due"), Notice),
    (Opening("Continue the OpenClaw runtime event."), Reminder),
    (Opening("Follow the heartbeat monitor scratch context"), Reminder),
    (Opening("Read HEARTBEAT.md if it exists"), Reminder),
    (Opening("Pre-compaction memory flush."), Reminder),
    (Opening("A new session was started via /new or /reset"), Reminder),
    (Opening("(session bootstrap)"), Reminder),
    (Opening("The previous attempt did not produce a user-visible"), Reminder),
    (Opening("The previous assistant turn recorded reasoning"), Reminder),
    (Opening("The previous assistant turn completed its tool calls"), Reminder),
    (Opening("Continue the current task from the existing transcript"), Reminder),
    (Opening("Continue from the recovered transcript"), Reminder),
];

/// The length of `text` from `start`, which it must open with, through `end`.
fn between(text: &str, start: &str, end: &str) -> Option<usize> {
    text.starts_with(start).then(|| text.find(end).map(|at| at + end.len()))?
}

fn skill_element(text: &str) -> Option<usize> {
    between(text, "<skill name=\"", "\n</skill>")
}

fn skill<'a>(skill: Marked<'a>, found: &mut Findings<'a>) {
    found.add_skill(value_after(skill.whole, "name=\"", &['"']).unwrap_or_default(), skill.whole);
}

fn attached_file(text: &str) -> Option<usize> {
    text.starts_with("<file name=\"").then(|| element(text, "file").map(|file| file.whole.len()))?
}

fn own_summary(text: &str) -> Option<usize> {
    let lead = "The conversation history before this point was compacted";
    between(text, lead, "\n</summary>").or(text.starts_with(lead).then_some(text.len()))
}

/// What the person ran with `!`: the command, its output, and no words of theirs.
fn shell_command(text: &str) -> Option<usize> {
    let (_, output) = text.strip_prefix("Ran `")?.split_once("`\n")?;
    let rest =
        output.strip_prefix("(no output)").or_else(|| Some(output.strip_prefix("```\n")?.rsplit_once("```")?.1))?;
    let is_status = |line: &str| {
        ["(command cancelled)", "Command exited with", "[Output truncated"].iter().any(|it| line.starts_with(it))
    };
    rest.lines().filter(|line| !line.is_empty()).all(is_status).then_some(text.len())
}

/// A title, and fenced JSON about the sender or the chat.
fn metadata(text: &str) -> Option<usize> {
    let (title, fenced) = text.split_at(text.bytes().take(200).position(|byte| byte == b'\n')?);
    let is_title = title.contains(" (untrusted") || title.ends_with("⟦openclaw:ctx⟧");
    let (_, after) = fenced.strip_prefix("\n```json\n").filter(|_| is_title)?.split_once("\n```")?;
    Some(text.len() - after.len())
}

/// `[Sat 2026-01-03 04:55 UTC]`, where a channel and a sender may come first.
fn stamp(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('[')?;
    let inside = &inside[..inside.bytes().take(200).position(|byte| byte == b']')?];
    day_in(inside).map(|_| inside.len() + 2)
}

fn day_in(stamp: &str) -> Option<&str> {
    let words: Vec<_> = stamp.split(' ').collect();
    let is_weekday = |word: &str| ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].contains(&word);
    let is_time = |words: &&[&str]| is_weekday(words[0]) && words[1].parse::<Date>().is_ok() && words[2].contains(':');
    words.windows(3).find(is_time).map(|words| words[1])
}

fn date<'a>(stamp: Marked<'a>, found: &mut Findings<'a>) {
    found.date = day_in(&stamp.whole[1..]);
}

fn group_history(text: &str) -> Option<usize> {
    let openings = ["[Chat messages since your last reply - for context]", "[Recent chat messages - for context]"];
    openings.iter().find_map(|opening| between(text, opening, "[Current message - respond to this]"))
}

fn referenced_skills(text: &str) -> Option<usize> {
    between(text, "Use the following explicitly referenced skills", "\nUser request:")
}

fn event_line(text: &str) -> Option<usize> {
    let line = text.starts_with(['S', '[']).then(|| text.lines().next())??;
    let time =
        ["System: [", "System (untrusted): ["].iter().find_map(|opening| line.strip_prefix(opening)?.split_once(']'));
    let is_event = time.is_some_and(|(time, _)| time.contains(':') && time.contains(|c: char| c.is_ascii_digit()));
    (is_event || line == "[Queued messages while agent was busy]" || line.starts_with("[media attached"))
        .then_some(line.len())
}

fn internal_context(text: &str) -> Option<usize> {
    between(text, "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>", "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>")
}

/// It may hold a subagent's report: a head of `name: value` lines, the result, and advice.
fn runtime_event<'a>(event: Marked<'a>, found: &mut Findings<'a>) {
    let report = event.whole.split_once("\nsession_key: ").and_then(|(_, rest)| {
        let (task, (_, result)) = (rest.lines().next()?, rest.split_once("\n\n")?);
        let advice = ["\n\nAction:\n", "\n\nInstruction:\n", "<<<END_OPENCLAW"].iter().find_map(|it| result.rfind(it));
        Some((task, &result[..advice.unwrap_or(result.len())]))
    });
    match report {
        Some((task, result)) => found.add(Kind::Report { task: task.trim().into() }, result),
        None => found.add(Kind::Notice, event.whole),
    }
}
