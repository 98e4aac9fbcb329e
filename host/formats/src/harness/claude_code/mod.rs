//! Claude Code.
//!
//! It attaches notes to the conversation. For older models each is a `<system-reminder>` in a user
//! message or at the end of a tool result; for newer ones, most are joined into a system message.

pub(super) mod request;
mod tools;

use tersely_transcript::Rank::{Instruction, Note, Setting, Skill};
use tersely_transcript::{Act, Kind, Subject, ToolCall};

use tools::MODE;

use super::wording::Is::{Adds, Notice, Read, Reminder, Request, Sets};
use super::wording::Mark::{Element, Measured, Opening, Paragraph, Passing};
use super::wording::{Findings, Harness, Marked, Wording, child, element};

pub(super) struct ClaudeCode;

impl Harness for ClaudeCode {
    fn texts(&self) -> &'static [Wording] {
        TEXTS
    }

    fn reminders(&self) -> &'static [Wording] {
        REMINDERS
    }

    fn result<'a>(&self, text: &'a str, found: &mut Findings<'a>) -> Option<()> {
        tools::result(text, found)
    }

    fn reports_failure(&self, text: &str) -> bool {
        text.trim_start().starts_with("<tool_use_error>")
    }

    fn acts(&self, call: &ToolCall, result: &str) -> Vec<Act> {
        tools::act(call, result).into_iter().collect()
    }
}

const MID_TURN: &str = "The user sent a new message while you were working:";
const DEFERRED_TOOLS: &str = "deferred tools";

const TEXTS: &[Wording] = &[
    (Opening(MID_TURN), Read(mid_turn_message)),
    (Element("command-message"), Read(prompt_command)),
    (Element("command-name"), Read(command_name)),
    (Element("command-args"), Request),
    (Opening("Base directory for this skill:"), Read(skill)),
    (Measured(background_event), Read(task_notification)),
    (Opening("<task-notification>"), Read(task_notification)),
    (Element("teammate-message"), Notice),
    (Opening("Another Claude session sent a message:"), Notice),
    (Opening("This session is being continued from a previous conversation"), Sets(Note, "own summary")),
    (Measured(interruption), Read(end_of_skills)),
    (Opening("Stop hook feedback:\n"), Notice),
    (Opening("SubagentStop hook feedback:"), Notice),
    (Element("user-prompt-submit-hook"), Notice),
    (Element("session-start-hook"), Sets(Instruction, "start hook")),
    (Element("bash-input"), Notice),
    (Element("bash-stdout"), Notice),
    (Element("bash-stderr"), Notice),
    (Element("local-command-stdout"), Read(end_of_skills)),
    (Element("local-command-stderr"), Read(end_of_skills)),
    (Element("local-command-caveat"), Reminder),
    (Paragraph("Caveat: The messages below were generated"), Reminder),
    (Element("ide_selection"), Notice),
    (Element("ide_opened_file"), Notice),
    (Element("ide_diagnostics"), Notice),
    (Measured(nudge), Reminder),
    (Opening("Output token limit hit. "), Reminder),
    (Opening("Your previous response had no visible output. Please continue"), Reminder),
    (Opening("[Your previous response had no visible output"), Reminder),
    (Paragraph("[Image: source:"), Notice),
    (Paragraph("[Image: original "), Notice),
];

const REMINDERS: &[Wording] = &[
    (Opening(MID_TURN), Read(mid_turn_message)),
    (Opening("The user sent the following message:"), Read(mid_turn_message)),
    (Measured(background_event), Read(task_notification)),
    (Element("task-notification"), Read(task_notification)),
    // Instructions
    (Opening("Codebase and user instructions are shown below"), Sets(Instruction, "CLAUDE.md")),
    (Opening("As you answer the user's questions, you can use the following context"), Adds(Instruction, "context")),
    (Opening("Contents of "), Read(nested_instructions)),
    (Opening("Attribution for git commits"), Sets(Instruction, "attribution")),
    (Opening("The following skills are available"), Adds(Instruction, "skills")),
    (Opening("Available agent types"), Sets(Instruction, "agents")),
    (Opening("New agent types are now available"), Adds(Instruction, "agents")),
    (Opening("The following agent types are no longer available"), Adds(Instruction, "agents")),
    (Opening("# MCP Server Instructions"), Adds(Instruction, "MCP servers")),
    (Opening("The following MCP servers have disconnected"), Adds(Instruction, "MCP servers")),
    (Passing(start_hook), Adds(Instruction, "start hook")),
    (Opening("The following skills were invoked"), Sets(Skill, "earlier skills")),
    (Opening("A plan file exists from plan mode"), Sets(Skill, "plan")),
    // Settings
    (Opening("Plan mode is active"), Sets(Setting, MODE)),
    (Opening("## Re-entering Plan Mode"), Reminder),
    (Paragraph("Plan mode still active"), Reminder),
    (Opening("## Exited Plan Mode"), Sets(Setting, MODE)),
    (Opening("## Auto Mode Active"), Sets(Setting, "auto mode")),
    (Paragraph("Auto mode still active"), Reminder),
    (Opening("## Exited Auto Mode"), Sets(Setting, "auto mode")),
    (Paragraph("# Environment update"), Read(environment_update)),
    (Passing(environment), Sets(Setting, "environment")),
    (Opening("# Output Style: "), Sets(Setting, "output style")),
    (Paragraph("You are powered by the model"), Sets(Setting, "model")),
    (Paragraph("Today's date is "), Sets(Setting, "date")),
    (Paragraph("The date has changed"), Sets(Setting, "date")),
    (Opening("The following deferred tools "), Adds(Setting, DEFERRED_TOOLS)),
    (Opening("The following tools "), Adds(Setting, DEFERRED_TOOLS)),
    // For the moment
    (Element("total_tokens"), Reminder),
    (Paragraph("The user included the keyword"), Reminder),
    (Paragraph("The user has requested reasoning effort level"), Reminder),
    (Paragraph("The user hasn't heard from you"), Reminder),
    (Paragraph("Whenever you read a file"), Reminder),
    (Opening("The task tools haven't been used recently"), Reminder),
    (Opening("The TodoWrite tool hasn't been used recently"), Reminder),
    (Paragraph("This is a reminder that your todo list is currently empty"), Reminder),
    (Opening("Your todo list has changed"), Reminder),
    (Opening("The text below is the output of a hook"), Notice),
    (Passing(other_hook), Notice),
    (Element("new-diagnostics"), Notice),
    (Paragraph("Called the Read tool with the following input:"), Notice),
    (Opening("Result of calling the "), Notice),
    (Opening("The user opened the file"), Notice),
    (Opening("The user selected the lines"), Notice),
    (Passing(file_changed), Notice),
];

/// Without the harness's advice on how to take it. A tool's own output can imitate one that comes at its end,
/// so that one is quoted with its call, and is never the open request.
fn mid_turn_message<'a>(message: Marked<'a>, found: &mut Findings<'a>) {
    let kind = match found.call {
        None => Kind::Request,
        Some(call) if tools::is_own(call) => Kind::Answer,
        Some(_) => return found.add(Kind::Output, message.whole),
    };
    let advice = ["\n\nThis is how Claude Code surfaces", "\n\nIMPORTANT: After completing", "\n\nPlease address this"];
    let end = advice.iter().find_map(|words| message.body.rfind(words));
    found.add(kind, &message.body[..end.unwrap_or(message.body.len())]);
}

/// A command that is a prompt opens with this element, and its text follows in a block of its own.
/// One that the harness runs itself opens with its name.
fn prompt_command<'a>(message: Marked<'a>, found: &mut Findings<'a>) {
    if found.block.1.trim_start().starts_with(message.whole) {
        found.awaited_skills += 1;
    }
    found.add(Kind::Notice, message.whole);
}

fn command_name<'a>(name: Marked<'a>, found: &mut Findings<'a>) {
    found.add(if found.awaited_skills > 0 { Kind::Request } else { Kind::Notice }, name.body);
}

fn skill<'a>(skill: Marked<'a>, found: &mut Findings<'a>) {
    found.add_skill(skill.body.lines().next().unwrap_or_default(), skill.whole);
}

fn end_of_skills<'a>(notice: Marked<'a>, found: &mut Findings<'a>) {
    found.awaited_skills = 0;
    found.add(Kind::Notice, notice.whole);
}

fn nested_instructions<'a>(file: Marked<'a>, found: &mut Findings<'a>) {
    let path = file.body.lines().next().unwrap_or_default();
    found.add(Kind::standing(Instruction, Subject::item("instruction file", path)), file.whole);
}

/// A project's own file can have this heading too.
fn environment(text: &str) -> bool {
    ["# Environment\nYou have been invoked", "# Environment\n - Primary"].iter().any(|lead| text.starts_with(lead))
}

/// It lists only what has changed, as ` - Name: value`.
fn environment_update<'a>(update: Marked<'a>, found: &mut Findings<'a>) {
    let lines = update.body.lines().filter(|line| !line.trim().is_empty());
    let subjects = lines.map(|line| Subject::item("environment", line.split(':').next().unwrap_or(line))).collect();
    found.add(Kind::Standing { rank: Setting, subjects }, update.whole);
}

fn task_notification<'a>(event: Marked<'a>, found: &mut Findings<'a>) {
    let Some(task) = child(event.whole, "task-id") else { return found.add(Kind::Notice, event.whole) };
    let report: Vec<_> = ["summary", "result"].iter().filter_map(|name| child(event.whole, name)).collect();
    let file = child(event.whole, "output-file").filter(|_| report.len() < 2).map(|path| format!("\nOutput: {path}"));
    found.add_decoded(Kind::Report { task: task.into() }, event.whole, report.join("\n") + &file.unwrap_or_default());
}

/// A warning that no person wrote it, and then the notification.
fn background_event(text: &str) -> Option<usize> {
    text.starts_with("[SYSTEM NOTIFICATION - NOT USER INPUT]").then(|| {
        let start = text.find("<task-notification>");
        let end = start.and_then(|start| Some(start + element(&text[start..], "task-notification")?.whole.len()));
        end.unwrap_or(text.len())
    })
}

fn interruption(text: &str) -> Option<usize> {
    text.starts_with("[Request interrupted by user").then(|| text.find(']').map_or(text.len(), |end| end + 1))
}

/// A person could open a message with these words too, so they count only alone.
fn nudge(text: &str) -> Option<usize> {
    ["Tool loaded.", "Continue from where you left off.", "(no content)"].contains(&text).then_some(text.len())
}

/// A hook's output opens with the hook's event, as in `PostToolUse:Edit hook additional context:`.
fn hook_event(text: &str) -> Option<&str> {
    let (event, rest) = text.get(..text.floor_char_boundary(120))?.split_once(' ')?;
    let outcomes = ["hook success:", "hook additional context:", "hook blocking error", "hook stopped continuation:"];
    outcomes.iter().any(|outcome| rest.starts_with(outcome)).then_some(event)
}

fn start_hook(text: &str) -> bool {
    hook_event(text).is_some_and(|event| event.starts_with("SessionStart") || event.starts_with("SubagentStart"))
}

fn other_hook(text: &str) -> bool {
    hook_event(text).is_some()
}

fn file_changed(text: &str) -> bool {
    let says_so = |line: &str| ["was modified", "changed on disk", "was read"].iter().any(|words| line.contains(words));
    text.strip_prefix("Note: ").and_then(|note| note.lines().next()).is_some_and(says_so)
}
