//! Puts a tool call, or its failure, in a few words.

use tersely_transcript::{Act, ToolCall, tokens};

use crate::secrets;

const SUBJECT_KEYS: [&str; 6] = ["command", "cmd", "pattern", "query", "url", "description"];

/// The file that a call is about. A shell command is about more than the files in it.
fn file<'a>(call: &ToolCall, acts: &'a [Act]) -> Option<&'a str> {
    let is_shell = ["command", "cmd"].iter().any(|key| call.arguments.get(key).is_some());
    acts.iter().find_map(|act| match act {
        Act::Read(path) | Act::Change(path) if !is_shell || call.strings().contains(&path.as_str()) => Some(&**path),
        _ => None,
    })
}

/// Where the names in a call and its result come from: the file, or else the tool.
pub(super) fn source(call: &ToolCall, acts: &[Act]) -> String {
    match file(call, acts) {
        Some(path) => secrets::mask(path.rsplit(['/', '\\']).next().unwrap_or(path)).into_owned(),
        None => one_line(&call.name, 20),
    }
}

/// The tool and its main argument, on one line.
pub(super) fn describe(call: &ToolCall, acts: &[Act]) -> String {
    let subject = file(call, acts).or_else(|| SUBJECT_KEYS.iter().find_map(|key| call.arguments.get(key)?.as_str()));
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

pub(super) fn one_line(text: &str, limit: u32) -> String {
    let start = tokens::head(text.trim(), limit);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    if start.len() < text.trim().len() { line + "…" } else { line }
}
