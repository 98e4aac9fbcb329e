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
    acts.extend(todo_list(call).into_iter().flatten());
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

/// Far cheaper than finding what a call reads, and false for nearly all.
pub(in crate::harness) fn mentions_instructions(call: &ToolCall) -> bool {
    call.strings().iter().any(|text| INSTRUCTION_FILES.iter().any(|name| text.contains(name)))
}

fn todo_list(call: &ToolCall) -> Option<Vec<Act>> {
    let is_about_work =
        |name: &str| ["todo", "plan", "task", "step", "checklist"].iter().any(|it| name.to_lowercase().contains(it));
    let lists = call.arguments.as_object()?.iter().filter(|(key, _)| is_about_work(key) || is_about_work(&call.name));
    let has_statuses = |items: &&Vec<Value>| items.iter().all(|item| item["status"].is_string());
    let items = lists.filter_map(|(_, value)| value.as_array()).filter(has_statuses).max_by_key(|items| items.len())?;
    let text = |item: &Value| {
        ["content", "step", "description", "title", "text", "task"]
            .iter()
            .find_map(|key| item[key].as_str())
            .map(str::to_owned)
    };
    let id = |item: &Value| item["id"].as_str().map(str::to_owned).or(item["id"].as_u64().map(|id| id.to_string()));
    let status = |item: &Value| item["status"].as_str().map(status_named);
    if call.arguments["merge"] == true {
        return items
            .iter()
            .map(|item| Some(Act::Update { id: id(item)?, text: text(item), status: status(item) }))
            .collect();
    }
    // Only a tool that is plainly the list's can empty it.
    if items.is_empty() && !["todos", "plan"].iter().any(|key| call.arguments[key].is_array()) {
        return None;
    }
    let todo = |item: &Value| Some(Todo { id: id(item), text: text(item)?, status: status(item)? });
    Some(vec![Act::List(items.iter().map(todo).collect::<Option<_>>()?)])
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
    let name = plain_name(call);
    ["askhuman", "human"].contains(&name.as_str()) || (question(call).is_some() && !name.contains("async"))
}

fn question(call: &ToolCall) -> Option<String> {
    let name = plain_name(call);
    // A server's `ask_question` asks a search engine or a model, so only a harness's own tool counts by that name.
    let is_own = ["question", "askquestion"].contains(&name.as_str());
    if !is_own && !["askuser", "askfollowup", "userinput"].iter().any(|it| name.contains(it)) {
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
