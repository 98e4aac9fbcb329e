//! Tells a person's words from what an agent's harness sends in the user's role.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::view::{BRANCH_LEAD, SUMMARY_LEAD};
use crate::{Block, Message, Role};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Person,
    Harness,
    Model,
    Tool,
}

/// How harnesses open text that is theirs to its end.
const HARNESS_OPENINGS: &[&str] = &[
    // Claude Code
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "Base directory for this skill:",
    "<task-notification>",
    // Codex
    "# AGENTS.md instructions",
    "Another language model started to solve this problem",
    "<skill>",
    "<image name=",
    "</image>",
    // pi and OpenClaw
    "The conversation history before this point was compacted",
    "A new session was started via /new or /reset",
    "Pre-compaction memory flush.",
    "Read HEARTBEAT.md if it exists",
    // Tersely, when a context that it built is read again
    SUMMARY_LEAD.trim_ascii(),
    BRANCH_LEAD.trim_ascii(),
    "[The conversation starts here]",
    "[Output of an earlier tool call]",
    "[The user ran a shell command]",
];

/// How the tags start in which harnesses send text of their own. People write tags too, so any
/// other is taken to be theirs.
const HARNESS_TAGS: &[&str] = &[
    // Claude Code
    "system-reminder",
    "command-",
    "local-command-",
    "bash-",
    "ide_",
    "task-notification",
    "teammate-message",
    "user-prompt-submit-hook",
    "session-start-hook",
    // Codex
    "environment_context",
    "user_instructions",
    "user_shell_command",
    "user_action",
    "turn_aborted",
    "subagent_notification",
    // Cline, Cursor and SWE-agent
    "environment_details",
    "system_reminder",
    "user_info",
    "additional_data",
    "attached_files",
    "uploaded_files",
];

/// Tags in which a harness passes on what the person typed.
const QUOTING_TAGS: [&str; 4] = ["user_query", "user_message", "user_request", "command-args"];

impl Message {
    /// Who wrote the message: as its source says or, failing that, as its role and text show.
    pub fn origin(&self) -> Origin {
        self.written_by.unwrap_or_else(|| match self.role {
            Role::Assistant => Origin::Model,
            Role::ToolResult | Role::BashExecution => Origin::Tool,
            Role::User if self.text().trim().is_empty() || !self.typed().is_empty() => Origin::Person,
            _ => Origin::Harness,
        })
    }

    /// The passages that a person typed or pasted, without what the harness wrapped around them.
    pub fn typed(&self) -> Vec<&str> {
        if self.role != Role::User || self.written_by.is_some_and(|origin| origin != Origin::Person) {
            return Vec::new();
        }
        let mut passages = Vec::new();
        let texts = self.content.iter().filter_map(Block::as_text).map(str::trim).filter(|text| !text.is_empty());
        texts.clone().for_each(|text| unwrap_into(text, &mut passages));
        passages.retain(|passage| !passage.is_empty());
        if passages.is_empty() && self.written_by.is_some() {
            passages.extend(texts);
        }
        passages
    }
}

fn unwrap_into<'a>(text: &'a str, passages: &mut Vec<&'a str>) {
    let mut rest = without_editor_context(without_envelope(text));
    while !rest.is_empty() && !HARNESS_OPENINGS.iter().any(|opening| rest.starts_with(opening)) {
        if let Some((tag, inner, after)) = leading_element(rest) {
            passages.extend(QUOTING_TAGS.contains(&tag).then(|| inner.trim()));
            rest = after.trim_start();
            continue;
        }
        // A reminder can stand between two passages of the person's.
        let reminder = rest.split_once("\n<system-reminder>");
        let around = reminder.and_then(|(own, more)| Some((own, more.split_once("</system-reminder>")?.1)));
        let (own, after) = around.unwrap_or((rest, ""));
        passages.push(own.trim_end());
        rest = after.trim_start();
    }
}

/// OpenClaw puts fenced JSON about the sender, and then the time, before a message.
fn without_envelope(mut text: &str) -> &str {
    while let Some((title, fenced)) = text.split_once('\n')
        && title.contains(" (untrusted")
        && let Some((_, after)) = fenced.strip_prefix("```json\n").and_then(|json| json.split_once("\n```"))
    {
        text = after.trim_start();
    }
    let is_time = |stamp: &str| {
        let date = stamp.split(' ').nth(1).unwrap_or_default();
        stamp.find(' ') == Some(3) && stamp.len() < 48 && stamp.contains(':') && date.parse::<Date>().is_ok()
    };
    let stamped = text.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    stamped.filter(|(stamp, _)| is_time(stamp)).map_or(text, |(_, after)| after)
}

/// Codex's editor extension puts the open files and the selection before the request.
fn without_editor_context(text: &str) -> &str {
    let parts = text.strip_prefix("# ").and_then(|context| context.split_once("\n## My request for Codex:"));
    parts.map_or(text, |(_, request)| request.trim_start())
}

fn leading_element(text: &str) -> Option<(&str, &str, &str)> {
    let (opening, rest) = text.strip_prefix('<')?.split_once('>')?;
    let tag = opening.split(' ').next()?;
    if !HARNESS_TAGS.iter().chain(&QUOTING_TAGS).any(|known| tag.starts_with(known)) {
        return None;
    }
    let (inner, after) = rest.split_once(&format!("</{tag}>"))?;
    Some((tag, inner, after))
}
