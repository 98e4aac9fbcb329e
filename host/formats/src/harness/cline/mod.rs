//! Cline: the editor extension, and the command line, which has other words.
//!
//! The extension's model may spell a call out as XML, and gets each result in the user's role. So
//! the person's words are only those inside the tags that say so.

use serde_json::Value;
use tersely_transcript::Rank::{Note, Setting};
use tersely_transcript::{Act, Extra, Kind, Status, Subject, Todo, ToolCall};

use super::wording::Is::{Notice, Output, Read, Reminder, Request, Sets};
use super::wording::Mark::{Appended, Element, Measured, Opening, Passing};
use super::wording::{Findings, Harness, Marked, Wording, argument, child, element, value_after};

pub(super) struct Cline;

impl Harness for Cline {
    fn texts(&self) -> &'static [Wording] {
        TEXTS
    }

    fn result<'a>(&self, text: &'a str, found: &mut Findings<'a>) -> Option<()> {
        if tool_in_head(text).is_some_and(|tool| found.answers(&[tool])) {
            result(Marked { whole: text, body: text }, found);
        } else if found.answers(&["ask_question"]) {
            found.add(Kind::Answer, text);
        } else if found.answers(&["skills"]) && text.contains("<command-instructions>") {
            found.add_skill(child(text, "command-name")?, text);
        } else if let Some(reason) =
            text.strip_suffix(REFUSAL_END).filter(|_| found.may_have_failed() && found.answers(&COMMAND_LINE_TOOLS))
        {
            found.add(
                if reason.starts_with("This tool call was rejected") { Kind::Output } else { Kind::Answer },
                reason,
            );
        } else if let Some(call) = found.call.filter(|call| call.name == "spawn_agent" && text.starts_with("{\"text\""))
        {
            let report = serde_json::from_str::<Value>(text).ok()?["text"].as_str()?.to_owned();
            found.add_decoded(Kind::Report { task: call.id.clone() }, text, report);
        } else {
            return None;
        }
        Some(())
    }

    fn acts(&self, call: &ToolCall, _: &str) -> Vec<Act> {
        let todo = |line: &str| {
            let (mark, text) = line.trim().strip_prefix("- [")?.split_once("] ")?;
            let status = if mark.eq_ignore_ascii_case("x") { Status::Closed } else { Status::Pending };
            Some(Todo { id: None, text: text.into(), status })
        };
        let list: Vec<_> = argument(call, &["task_progress"]).unwrap_or_default().lines().filter_map(todo).collect();
        let brief = argument(call, &["task"]).filter(|_| call.name == "spawn_agent");
        let delegated = brief.map(|brief| Act::Delegate { task: call.id.clone(), brief: brief.into() });
        (!list.is_empty()).then_some(Act::List(list)).into_iter().chain(delegated).collect()
    }

    fn call_in_text(&self, reply: &str) -> Option<ToolCall> {
        let name = reply.trim_end().strip_suffix('>')?.rsplit_once("</")?.1;
        let mut rest = child(reply, name).filter(|_| TOOLS.contains(&name))?;
        let mut arguments = Extra::new();
        while let Some((key, _)) = rest.strip_prefix('<').and_then(|tag| tag.split_once('>'))
            && let Some(value) = element(rest, key)
        {
            arguments.insert(key.into(), value.body.into());
            rest = rest[value.whole.len()..].trim_start();
        }
        Some(ToolCall::new("", name, arguments.into()))
    }

    fn ends_turn(&self, call: &ToolCall) -> bool {
        ["attempt_completion", "plan_mode_respond", "submit_and_exit"].contains(&call.name.as_str())
    }
}

const REFUSAL_END: &str = " -- NOT a tool or system failure. Clarify with user before proceeding.";
const MODE: &str = "mode";

const TOOLS: [&str; 15] = [
    "read_file",
    "write_to_file",
    "replace_in_file",
    "apply_patch",
    "execute_command",
    "search_files",
    "list_files",
    "list_code_definition_names",
    "browser_action",
    "web_fetch",
    "use_mcp_tool",
    "access_mcp_resource",
    "use_skill",
    "use_subagents",
    "ask_followup_question",
];

const COMMAND_LINE_TOOLS: [&str; 6] =
    ["run_commands", "editor", "apply_patch", "read_files", "search_codebase", "spawn_agent"];
/// The tools whose result is what the person replied.
const ASKING: [&str; 3] = ["ask_followup_question", "plan_mode_respond", "attempt_completion"];

const TEXTS: &[Wording] = &[
    (Measured(task), Read(first_request)),
    (Passing(is_result), Read(result)),
    (Appended("environment_details"), Read(environment)),
    (Element("explicit_instructions"), Read(explicit_instructions)),
    (Appended("file_content"), Notice),
    (Opening("Files attached by the user:"), Notice),
    (Passing(is_feedback), Read(feedback)),
    (Opening("[TASK RESUMPTION]"), Read(resumption)),
    (Opening("[ERROR] You did not use a tool"), Reminder),
    (Opening("# TODO LIST"), Read(todo_nudge)),
    (Opening("# Todo List (Optional - Plan Mode)"), Reminder),
    (Opening("# task_progress RECOMMENDED"), Reminder),
    (Opening("[Continue assisting the user!]"), Reminder),
    (Opening("[NOTE] Some previous conversation history"), Notice),
    (Opening("The user has accepted the condensed conversation summary"), Notice),
    (Opening("Skipping tool ["), Output),
    (Opening("The tool execution failed with the following error:"), Output),
    // The command line
    (Element("user_input"), Read(user_input)),
    (Element("user_command"), Request),
    (Element("mode_notice"), Sets(Setting, MODE)),
    (Element("hook_context"), Notice),
    (Element("SYSTEM_NOTICE"), Notice),
    (Opening("Context summary:\n\n"), Sets(Note, "own summary")),
    (Opening("[SYSTEM] This run is not complete"), Reminder),
    (Opening("[SYSTEM] You still have team obligations"), Reminder),
    (Opening("Your previous response was cut off because it reached the model's"), Reminder),
];

fn task(text: &str) -> Option<usize> {
    element(text, "task").map(|task| task.whole.len()).filter(|_| text.starts_with("<task>\n"))
}

fn first_request<'a>(task: Marked<'a>, found: &mut Findings<'a>) {
    found.add(Kind::Request, child(task.whole, "task").unwrap_or_default());
}

fn user_input<'a>(input: Marked<'a>, found: &mut Findings<'a>) {
    let is_own = ["System-delivered teammate", "The user approved switching to act mode"];
    let kind = if is_own.iter().any(|words| input.body.starts_with(words)) { Kind::Notice } else { Kind::Request };
    let notice = element(input.body, "mode_notice").map_or("", |notice| notice.whole);
    found.add(Kind::standing(Setting, Subject::all(MODE)), notice);
    found.add(kind, &input.body[notice.len()..]);
}

/// The tool that a result names first, as in `[read_file for 'a.py'] Result:`.
fn tool_in_head(text: &str) -> Option<&str> {
    let head = text.strip_prefix('[')?.lines().next()?.split_once("] Result:")?.0;
    let tool = head.split([' ', ':']).next()?;
    (TOOLS.contains(&tool)
        || ASKING.contains(&tool)
        || tool.starts_with("subagent")
        || (tool.contains('_') && head.contains(" for '")))
    .then_some(tool)
}

fn is_result(text: &str) -> bool {
    tool_in_head(text).is_some()
}

fn result<'a>(result: Marked<'a>, found: &mut Findings<'a>) {
    let tool = tool_in_head(result.whole).unwrap_or_default();
    let (head, body) = result.whole.split_once(" Result:").unwrap_or((result.whole, ""));
    // The details may be in the same block. A file's text could hold anything, so only the last count.
    let details =
        body.rfind("<environment_details>").and_then(|at| Some((at, element(&body[at..], "environment_details")?)));
    let details = details.filter(|(at, details)| body[at + details.whole.len()..].trim().is_empty());
    let body = body[..details.map_or(body.len(), |(at, _)| at)].trim();
    found.add(Kind::Output, head);
    // Older releases send the body as a block of its own, with no mark.
    found.in_output = true;
    match tool {
        _ if ASKING.contains(&tool) => feedback(Marked { whole: body, body }, found),
        _ if let Some(reason) =
            child(body, "feedback").filter(|_| body.starts_with("The user denied this operation.")) =>
        {
            found.add(Kind::Answer, reason)
        }
        "use_skill" => found.add_skill(head, body),
        "subagents" | "use_subagents" => found.add(Kind::Report { task: tool.into() }, body),
        _ => found.add(Kind::Output, body),
    }
    details.into_iter().for_each(|(_, details)| environment(details, found));
}

fn is_feedback(text: &str) -> bool {
    let openings = [
        "<answer>\n",
        "The user denied this operation",
        "The user provided the following feedback:",
        "The user has provided feedback on the results",
        "You seem to be having trouble proceeding.",
        "New instructions for task continuation:",
        "New message to respond to with plan_mode_respond",
        "[The user has switched to ACT MODE",
    ];
    openings.iter().any(|opening| text.starts_with(opening))
}

/// The harness's words around the person's. What they say once a task is done is their next request.
fn feedback<'a>(text: Marked<'a>, found: &mut Findings<'a>) {
    let is_on_results = text.whole.starts_with("The user has provided feedback on the results");
    let tags = [("answer", false), ("user_message", true), ("feedback", is_on_results)];
    match tags.iter().find_map(|&(tag, is_request)| Some((child(text.whole, tag)?, is_request))) {
        Some((words, is_request)) => found.add(if is_request { Kind::Request } else { Kind::Answer }, words),
        None => found.add(Kind::Notice, text.whole),
    }
}

fn resumption<'a>(text: Marked<'a>, found: &mut Findings<'a>) {
    match child(text.whole, "user_message") {
        Some(words) => found.add(Kind::Request, words),
        None => found.add(Kind::Reminder, text.whole),
    }
}

/// A person's own list could have this heading, but would not name the argument.
fn todo_nudge<'a>(text: Marked<'a>, found: &mut Findings<'a>) {
    found.add(if text.body.contains("task_progress") { Kind::Reminder } else { Kind::Request }, text.whole);
}

/// Sections under `# ` headings, sent with every message.
fn environment<'a>(details: Marked<'a>, found: &mut Findings<'a>) {
    let mut rest = details.body;
    while !rest.is_empty() {
        let (section, after) = rest.split_at(rest.find("\n# ").map_or(rest.len(), |end| end + 1));
        if section.starts_with("# Current Mode") {
            found.add(Kind::standing(Setting, Subject::all(MODE)), section);
        } else if section.starts_with("# Current Working Directory") {
            let (heading, files) = section.split_at(section.find('\n').unwrap_or(section.len()));
            found.add(Kind::standing(Setting, Subject::all("working directory")), heading);
            found.add(Kind::Notice, files);
        } else {
            found.add(Kind::Notice, section);
        }
        rest = after;
    }
}

/// A workflow that the person invoked, or else one of the harness's commands.
fn explicit_instructions<'a>(instructions: Marked<'a>, found: &mut Findings<'a>) {
    match value_after(instructions.whole, "type=\"", &['"']) {
        Some(name) if name.contains('.') => found.add_skill(name, instructions.whole),
        _ => found.add(Kind::Reminder, instructions.whole),
    }
}
