//! Claude Code's tools, where the general rules do not cover them.

use tersely_transcript::{Act, Kind, Rank, Subject, ToolCall};

use crate::harness::general::status_named;
use crate::harness::wording::{Findings, argument, value_after};

/// The setting that plan mode is a value of.
pub(super) const MODE: &str = "mode";

const AGENT_TOOLS: [&str; 2] = ["Agent", "Task"];
const REFUSALS: [&str; 2] =
    ["The user doesn't want to proceed with this tool use", "Permission for this tool use was denied"];
const ANSWER_LEADS: [&str; 3] =
    ["User has answered your questions:", "Your questions have been answered:", "The user answered:"];

pub(super) fn is_own(call: &ToolCall) -> bool {
    call.name.starts_with(char::is_uppercase) || call.name.starts_with("mcp__")
}

pub(super) fn result<'a>(text: &'a str, found: &mut Findings<'a>) -> Option<()> {
    if found.may_have_failed() && REFUSALS.iter().any(|words| text.starts_with(words)) {
        let (refusal, reason) = text.split_once("he user said:")?;
        found.add_decoded(Kind::Output, refusal, "The user refused this call.");
        found.add(Kind::Answer, reason);
        return Some(());
    }
    let call = found.call?;
    match call.name.as_str() {
        "AskUserQuestion" => {
            let answers = ANSWER_LEADS.iter().find_map(|lead| text.strip_prefix(lead))?;
            let advice =
                [". You can now continue", ". Read the answers carefully"].iter().find_map(|it| answers.rfind(it));
            found.add(Kind::Answer, &answers[..advice.unwrap_or(answers.len())]);
        }
        "Skill" if text.starts_with("Launching skill:") => {
            found.awaited_skills += 1;
            found.add(Kind::Output, text);
        }
        // Older releases send no other word that the mode has ended.
        "ExitPlanMode" if text.starts_with("User has approved") => {
            let plan = text.contains("Approved Plan").then(|| Subject::all("plan"));
            let subjects = plan.into_iter().chain([Subject::all(MODE)]).collect();
            found.add(Kind::Standing { rank: Rank::Setting, subjects }, text);
        }
        name if AGENT_TOOLS.contains(&name) && !text.starts_with("Async agent launched") => {
            let report = text.split_once("The report follows:\n").map_or(text, |(_, report)| report);
            let end = report.rfind("\nagentId: ").or(report.starts_with("agentId: ").then_some(0));
            found.add(Kind::Report { task: call.id.clone() }, &report[..end.unwrap_or(report.len())]);
            found.add(Kind::Output, &report[end.unwrap_or(report.len())..]);
        }
        _ => return None,
    }
    Some(())
}

pub(super) fn act(call: &ToolCall, result: &str) -> Option<Act> {
    let text = |key| argument(call, &[key]).map(str::to_owned);
    let delegate = |task: &str, brief| Act::Delegate { task: task.into(), brief };
    Some(match call.name.as_str() {
        "TaskCreate" => {
            let mut parts: Vec<_> = ["subject", "description"].into_iter().filter_map(text).collect();
            parts.dedup();
            Act::Update {
                id: value_after(result, "Task #", &[' '])?.into(),
                text: Some(parts.join(": ")),
                status: None,
            }
        }
        "TaskUpdate" => {
            let id = text("taskId").or_else(|| Some(call.arguments["taskId"].as_u64()?.to_string()))?;
            Act::Update { id, text: text("subject"), status: text("status").as_deref().map(status_named) }
        }
        name if AGENT_TOOLS.contains(&name) => {
            let id = result.lines().rev().find_map(|line| line.strip_prefix("agentId: ")?.split(' ').next());
            delegate(id.unwrap_or(&call.id), text("description").or_else(|| text("prompt"))?)
        }
        "Bash" => {
            let id = result.strip_prefix("Command running in background with ID: ")?.split(['.', ' ', '\n']).next()?;
            delegate(id, text("command")?)
        }
        _ => return None,
    })
}
