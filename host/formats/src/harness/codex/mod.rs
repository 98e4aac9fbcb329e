//! Codex.
//!
//! It states each setting in an element of its own, and states it again when it changes. Its newer
//! models call most tools from a script.

pub(super) mod request;
mod tools;

use serde_json::Value;
use tersely_transcript::Rank::{Instruction, Note, Setting};
use tersely_transcript::{Act, Kind, Subject, ToolCall};

use super::wording::Is::{Adds, Notice, Read, Reminder, Sets};
use super::wording::Mark::{Element, Leading, Measured, Opening};
use super::wording::{Findings, Harness, Marked, Wording, child, element};

pub(super) struct Codex;

impl Harness for Codex {
    fn texts(&self) -> &'static [Wording] {
        TEXTS
    }

    fn reminders(&self) -> &'static [Wording] {
        REMINDERS
    }

    fn result<'a>(&self, text: &'a str, found: &mut Findings<'a>) -> Option<()> {
        tools::result(text, found)
    }

    fn acts(&self, call: &ToolCall, result: &str) -> Vec<Act> {
        tools::act(call, result).into_iter().collect()
    }

    fn calls_in_script(&self, call: &ToolCall) -> Vec<ToolCall> {
        tools::calls_in_script(call)
    }
}

const PERMISSIONS: &str = "permissions";

const TEXTS: &[Wording] = &[
    (Measured(agents_md), Sets(Instruction, "AGENTS.md")),
    (Element("user_instructions"), Sets(Instruction, "AGENTS.md")),
    (Element("recommended_plugins"), Sets(Note, "recommended plugins")),
    (Element("environment_context"), Read(environment)),
    (Measured(skill_element), Read(skill)),
    (Element("subagent_notification"), Read(subagent_notification)),
    (Element("send_user_message_question_reply"), Read(answers)),
    (Opening("Another language model started to solve this problem"), Sets(Note, "own summary")),
    (Element("codex_internal_context"), Sets(Note, "goal")),
    (Leading(editor_context), Notice),
    (Element("user_shell_command"), Notice),
    (Element("user_action"), Notice),
    (Element("turn_aborted"), Notice),
    (Element("agent_message_board_notification"), Notice),
    (Opening("Warning: apply_patch was requested via"), Reminder),
    (Opening("Warning: The maximum number of unified exec processes"), Reminder),
    (Opening("<image name="), Notice),
    (Opening("</image>"), Notice),
];

const REMINDERS: &[Wording] = &[
    (Measured(permissions), Sets(Setting, PERMISSIONS)),
    (Opening("Approved command prefix saved:"), Adds(Setting, PERMISSIONS)),
    (Element("collaboration_mode"), Sets(Setting, "mode")),
    (Element("multi_agent_mode"), Sets(Setting, "delegation")),
    (Element("persistent_mode"), Sets(Setting, "persistence")),
    (Element("realtime_conversation"), Sets(Setting, "voice")),
    (Element("personality_spec"), Sets(Setting, "personality")),
    (Element("model_switch"), Sets(Setting, "model")),
    (Element("current_time_reminder"), Sets(Setting, "date")),
    (Element("tools"), Adds(Setting, "deferred tools")),
    (Element("skills_instructions"), Sets(Instruction, "skills")),
    (Element("apps_instructions"), Sets(Instruction, "apps")),
    (Element("plugins_instructions"), Sets(Instruction, "plugins")),
    (Element("environments_instructions"), Sets(Instruction, "environments")),
    (Element("developer_instructions"), Sets(Instruction, "developer")),
    (Element("managed_developer_instructions"), Sets(Instruction, "managed developer")),
    (Element("multi_agent_role"), Sets(Instruction, "role")),
    (Element("model_catalog"), Sets(Instruction, "models")),
    (Element("git_attribution"), Sets(Instruction, "attribution")),
    (Element("context_window_guidance"), Sets(Instruction, "window guidance")),
    (Element("context_window"), Reminder),
    (Element("context_window_reminder"), Reminder),
    (Element("rollout_budget"), Reminder),
    (Element("image_resize_notice"), Reminder),
];

fn agents_md(text: &str) -> Option<usize> {
    const END: &str = "</INSTRUCTIONS>";
    text.starts_with("# AGENTS.md instructions").then(|| text.rfind(END).map_or(text.len(), |at| at + END.len()))
}

/// Its name has a space in it, so it is no XML element.
fn permissions(text: &str) -> Option<usize> {
    const END: &str = "</permissions instructions>";
    text.starts_with("<permissions instructions>").then(|| text.find(END).map(|at| at + END.len()))?
}

/// A later one may hold only what has changed.
fn environment<'a>(context: Marked<'a>, found: &mut Findings<'a>) {
    let name =
        |line: &'a str| line.trim().strip_prefix('<')?.split(['>', ' ']).next().filter(|it| !it.starts_with('/'));
    let mut subjects: Vec<_> =
        context.body.lines().filter_map(name).map(|it| Subject::item("environment", it)).collect();
    if subjects.is_empty() {
        subjects.push(Subject::all("environment"));
    }
    found.add(Kind::Standing { rank: Setting, subjects }, context.whole);
}

fn skill_element(text: &str) -> Option<usize> {
    text.starts_with("<skill>").then(|| element(text, "skill").map_or(text.len(), |skill| skill.whole.len()))
}

fn skill<'a>(skill: Marked<'a>, found: &mut Findings<'a>) {
    found.add_skill(child(skill.whole, "name").unwrap_or(skill.whole), skill.whole);
}

fn subagent_notification<'a>(notice: Marked<'a>, found: &mut Findings<'a>) {
    let body: Value = serde_json::from_str(notice.body).unwrap_or_default();
    match body["agent_path"].as_str().or(body["agent_id"].as_str()) {
        Some(task) => {
            found.add_decoded(Kind::Report { task: task.into() }, notice.whole, tools::report(&body["status"]))
        }
        None => found.add(Kind::Notice, notice.whole),
    }
}

/// The answers to questions that did not hold up the turn.
fn answers<'a>(reply: Marked<'a>, found: &mut Findings<'a>) {
    let body: Value = serde_json::from_str(reply.body).unwrap_or_default();
    let line = |pair: &Value| Some(format!("{}={}", pair["question"], Value::from(pair["answer"].as_str()?)));
    let lines: Vec<_> =
        body.as_array().map_or(std::slice::from_ref(&body), Vec::as_slice).iter().filter_map(line).collect();
    found.add_decoded(Kind::Answer, reply.whole, if lines.is_empty() { reply.body.into() } else { lines.join("\n") });
}

/// The editor extension puts the open files and the selection before the request.
fn editor_context(text: &str) -> Option<usize> {
    const END: &str = "\n## My request for Codex:";
    text.starts_with("# ").then(|| text.find(END).map(|at| at + END.len()))?
}
