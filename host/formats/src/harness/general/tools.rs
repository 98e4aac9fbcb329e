//! Reads what a call did from the names that agents commonly give to tools and arguments.

use serde_json::Value;
use tersely_transcript::{Act, Status, Todo, ToolCall};

use super::shell;
use crate::harness::wording::argument;

const PATH_KEYS: [&str; 8] =
    ["path", "file_path", "filePath", "file", "filename", "target_file", "notebook_path", "absolutePath"];
const CHANGING: [&str; 6] = ["write", "edit", "patch", "replace", "create", "insert"];
const READING: [&str; 3] = ["read", "view", "open"];
const PATCH_HEADERS: [&str; 4] = ["*** Update File: ", "*** Add File: ", "*** Delete File: ", "*** Move to: "];
const MAX_PATH: usize = 300;
const INSTRUCTION_FILES: [&str; 8] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    "SKILL.md",
    ".cursorrules",
    "copilot-instructions.md",
];

pub(super) fn acts(call: &ToolCall) -> Vec<Act> {
    let mut acts = files(call);
    acts.extend(todo_list(call).map(Act::List));
    acts.extend(question(call).map(Act::Ask));
    acts
}

fn files(call: &ToolCall) -> Vec<Act> {
    let patches = call.strings().into_iter().filter(|text| text.contains("*** Begin Patch\n"));
    let patched =
        patches.flat_map(str::lines).filter_map(|line| PATCH_HEADERS.iter().find_map(|it| line.strip_prefix(it)));
    let mut acts: Vec<_> = named_file(call).into_iter().collect();
    acts.extend(patched.map(|path| Act::Change(path.trim().into())));
    acts.extend(command(call).into_iter().flat_map(shell::files));
    acts.retain(
        |act| !matches!(act, Act::Read(path) | Act::Change(path) if path.len() > MAX_PATH || path.contains('\n')),
    );
    acts
}

fn named_file(call: &ToolCall) -> Option<Act> {
    let path = argument(call, &PATH_KEYS)?.to_owned();
    // An editor tool with sub-commands may only be viewing.
    let verb = argument(call, &["command"]).unwrap_or(&call.name).to_lowercase();
    let is_among = |verbs: &[&str]| verbs.iter().any(|word| verb.contains(word));
    if is_among(&CHANGING) { Some(Act::Change(path)) } else { is_among(&READING).then_some(Act::Read(path)) }
}

/// What a shell is given to run, as text or as the last of its arguments.
fn command(call: &ToolCall) -> Option<&str> {
    let command = call.arguments.get("command").or(call.arguments.get("cmd"))?;
    command.as_array().and_then(|words| words.last()).unwrap_or(command).as_str()
}

pub(in crate::harness) fn holds_instructions(path: &str) -> bool {
    path.rsplit(['/', '\\']).next().is_some_and(|name| INSTRUCTION_FILES.contains(&name))
}

fn todo_list(call: &ToolCall) -> Option<Vec<Todo>> {
    let items =
        ["todos", "plan", "todoList", "todo_list"].iter().find_map(|key| call.arguments.get(key)?.as_array())?;
    let todo = |item: &Value| {
        let text = ["content", "step", "description", "title", "text"].iter().find_map(|key| item[key].as_str())?;
        Some(Todo { id: None, text: text.into(), status: status_named(item["status"].as_str()?) })
    };
    items.iter().map(todo).collect()
}

pub(in crate::harness) fn status_named(name: &str) -> Status {
    match name.to_lowercase().replace(['-', ' '], "_").as_str() {
        "completed" | "complete" | "done" | "cancelled" | "canceled" | "deleted" => Status::Closed,
        "in_progress" | "active" => Status::InProgress,
        _ => Status::Pending,
    }
}

fn plain_name(call: &ToolCall) -> String {
    call.name.to_lowercase().replace(['_', '-'], "")
}

/// Whether the result of a call is, by the tool's name, nothing but what the person replied.
pub(super) fn waits_for_the_user(call: &ToolCall) -> bool {
    ["askuser", "askhuman", "human", "askfollowupquestion"].contains(&plain_name(call).as_str())
}

fn question(call: &ToolCall) -> Option<String> {
    let name = plain_name(call);
    if !(name == "question"
        || ["askuser", "askquestion", "askfollowup", "userinput"].iter().any(|it| name.contains(it)))
    {
        return None;
    }
    let line = |question: &Value| {
        let text = question["question"].as_str().or(question["title"].as_str())?;
        let options = question["options"].as_array().into_iter().flatten();
        let options: Vec<_> = options.filter_map(|option| option.as_str().or(option["label"].as_str())).collect();
        Some(if options.is_empty() { text.to_owned() } else { format!("{text} ({})", options.join(" / ")) })
    };
    let questions = call.arguments["questions"].as_array().map_or(std::slice::from_ref(&call.arguments), Vec::as_slice);
    let lines: Vec<_> = questions.iter().filter_map(line).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The strings in a tree of answers, in order.
pub(in crate::harness) fn answers_in(answers: &Value) -> String {
    ToolCall::new("", "", answers.clone()).strings().join("\n")
}
