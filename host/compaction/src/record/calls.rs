//! Reads what a tool call did from the names that agents commonly give tools and arguments.

use serde::{Deserialize, Serialize};
use tersely_transcript::{ToolCall, tokens};

use crate::secrets;

const PATH_KEYS: [&str; 7] = ["path", "file_path", "filePath", "file", "filename", "target_file", "notebook_path"];
const SUBJECT_KEYS: [&str; 6] = ["command", "cmd", "pattern", "query", "url", "description"];
const CHANGING: [&str; 6] = ["write", "edit", "patch", "replace", "create", "insert"];
const READING: [&str; 3] = ["read", "view", "open"];
const PATCH_HEADERS: [&str; 3] = ["*** Update File: ", "*** Add File: ", "*** Delete File: "];
const MAX_PATH: usize = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Access {
    Read,
    Changed,
}

fn argument<'a>(call: &'a ToolCall, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| call.arguments.get(key)?.as_str())
}

/// The file that a call reads or changes, if it is that kind of call.
fn file(call: &ToolCall) -> Option<(&str, Access)> {
    let path = argument(call, &PATH_KEYS).filter(|path| path.len() <= MAX_PATH && !path.contains('\n'))?;
    // An editor tool with sub-commands may only be viewing.
    let verb = argument(call, &["command"]).unwrap_or(&call.name).to_lowercase();
    let is_among = |verbs: &[&str]| verbs.iter().any(|word| verb.contains(word));
    let access = is_among(&CHANGING).then_some(Access::Changed).or(is_among(&READING).then_some(Access::Read))?;
    Some((path, access))
}

pub(super) fn files(call: &ToolCall) -> Vec<(&str, Access)> {
    let patches = call.strings().into_iter().filter(|text| text.contains("*** Begin Patch"));
    let patched =
        patches.flat_map(str::lines).filter_map(|line| PATCH_HEADERS.iter().find_map(|h| line.strip_prefix(h)));
    file(call).into_iter().chain(patched.map(|path| (path.trim(), Access::Changed))).collect()
}

/// Where the names in a call and its result come from: the file, or else the tool.
pub(super) fn source(call: &ToolCall) -> String {
    match files(call).first() {
        Some((path, _)) => secrets::mask(path.rsplit(['/', '\\']).next().unwrap_or(path)).into_owned(),
        None => one_line(&call.name, 20),
    }
}

/// The tool and its main argument, on one line.
pub(super) fn describe(call: &ToolCall) -> String {
    let subject = file(call).map(|(path, _)| path).or(argument(call, &SUBJECT_KEYS));
    let subject = subject.map_or_else(|| call.strings().join(" "), str::to_owned);
    one_line(&secrets::mask(&format!("{} {subject}", call.name)), 45)
}

/// The line of a failure's output that best says what went wrong.
pub(super) fn error_line(output: &str) -> String {
    let lines: Vec<_> =
        output.lines().map(|line| (line.trim_matches([' ', '=', '-', '*']), line.to_lowercase())).collect();
    let saying =
        |words: &[&str]| lines.iter().find(|(line, lower)| line.len() > 15 && words.iter().any(|w| lower.contains(w)));
    let found = saying(&["error:", "error[", "exception:", "panic"])
        .or_else(|| saying(&["error", "fail", "not found", "no such", "denied"]));
    one_line(found.map_or(output, |(line, _)| line), 55)
}

fn one_line(text: &str, limit: u32) -> String {
    let start = tokens::head(text.trim(), limit);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    if start.len() < text.trim().len() { line + "…" } else { line }
}
