//! Turns entries into lines of the account.

use serde_json::Value;
use tersely_sdk::{Entry, Origin, ToolCall};

use crate::line::{Kind, Line};

const ASKED_CHARS: usize = 90;
const SAID_CHARS: usize = 220;
const MORE_CHARS: usize = 360;
const SUBJECT_CHARS: usize = 48;
/// A longer run of calls shows its last ones, which say where the work stood.
const CALLS_SHOWN: usize = 4;
/// So a result is looked for among only this many, which keeps thousands of parallel calls cheap.
const CALLS_TRACKED: usize = 64;
const SUBJECT_KEYS: [&str; 10] =
    ["path", "file_path", "filePath", "command", "cmd", "pattern", "query", "url", "description", "input"];

pub fn lines(entries: &[Entry]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut run: Vec<(&ToolCall, bool)> = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let text = entry.text.trim();
        if matches!(entry.origin, Origin::Person | Origin::Model) && !text.is_empty() {
            lines.extend(tools(&std::mem::take(&mut run)));
        }
        match entry.origin {
            Origin::Person if !text.is_empty() => {
                lines
                    .push(Line { kind: Kind::Asked, text: format!("[{}]: {}", entry.id, one_line(text, ASKED_CHARS)) });
            }
            Origin::Model => {
                let goes_on = entries.get(at + 1).is_some_and(|next| next.origin == Origin::Model);
                lines.extend(said(text, entry.tool_calls.is_empty() && !goes_on));
                run.extend(entry.tool_calls.iter().map(|call| (call, false)));
            }
            Origin::Tool => {
                let answered = run
                    .iter_mut()
                    .rev()
                    .take(CALLS_TRACKED)
                    .find(|(call, _)| Some(&call.id) == entry.tool_call_id.as_ref());
                answered.into_iter().for_each(|(_, failed)| *failed = entry.is_error);
            }
            _ => {}
        }
    }
    lines.extend(tools(&run));
    lines
}

/// The first line as it was written, and then the start of the rest, without its code. A heading
/// or a lead-in says little alone, so the text after it joins the line.
fn said(text: &str, is_final: bool) -> impl Iterator<Item = Line> {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    let prose = rest.split("```").step_by(2).collect::<Vec<_>>().join(" ");
    let (mut first, mut more) = (shortened(first.trim(), SAID_CHARS), one_line(&prose, MORE_CHARS));
    if is_final && (first.starts_with('#') || first.trim_end_matches('*').ends_with(':') || first.len() < 12) {
        let lead = shortened(&more, SAID_CHARS);
        more = more[lead.trim_end_matches('…').len()..].trim().to_owned();
        first = format!("{first} {lead}").trim_end().to_owned();
    }
    let lines = [(if is_final { Kind::Answer } else { Kind::Note }, first), (Kind::More, more)];
    lines.into_iter().filter(|(_, text)| !text.is_empty()).map(|(kind, text)| Line { kind, text })
}

fn tools(run: &[(&ToolCall, bool)]) -> Option<Line> {
    let mut shown: Vec<String> = Vec::new();
    let mut earlier = run.len();
    for &(call, failed) in run.iter().rev() {
        let described =
            format!("{} {}", call.name, subject(call)).trim().to_owned() + if failed { " (failed)" } else { "" };
        if !shown.contains(&described) {
            if shown.len() == CALLS_SHOWN {
                break;
            }
            shown.push(described);
        }
        earlier -= 1;
    }
    shown.extend((earlier > 0).then(|| format!("{earlier} earlier")));
    shown.reverse();
    (!run.is_empty()).then(|| Line { kind: Kind::Tools, text: shown.join("; ") })
}

/// What a call is about. A file goes by its name, since the record has the whole path.
fn subject(call: &ToolCall) -> String {
    let arguments: Value = call.parse().unwrap_or_default();
    let Some((key, value)) = SUBJECT_KEYS.iter().find_map(|&key| Some((key, arguments.get(key)?))) else {
        let values = arguments.as_object().into_iter().flat_map(|fields| fields.values()).filter_map(Value::as_str);
        return one_line(&values.collect::<Vec<_>>().join(" "), SUBJECT_CHARS);
    };
    // A command may come as the arguments of a shell.
    let text = value.as_array().and_then(|words| words.last()).unwrap_or(value).as_str().unwrap_or_default();
    let text = match text.split_once("*** Begin Patch").and_then(|(_, patch)| patch.split_once(" File: ")) {
        Some((_, patched)) => file_name(patched.lines().next().unwrap_or_default()),
        None if key.to_lowercase().ends_with("path") => file_name(text),
        None => text.strip_prefix("cd ").and_then(|rest| rest.split_once("&& ")).map_or(text, |(_, command)| command),
    };
    one_line(text, SUBJECT_CHARS)
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or(path)
}

fn one_line(text: &str, chars: usize) -> String {
    shortened(&text.split_whitespace().take(chars).collect::<Vec<_>>().join(" "), chars)
}

/// Ends between words where it can, so that no half of a name or a key is left.
fn shortened(text: &str, chars: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(chars) else { return text.into() };
    let is_joined = |c: char| c.is_ascii() && !c.is_ascii_whitespace();
    format!("{}…", text[..end].trim_end_matches(is_joined).trim_end())
}
