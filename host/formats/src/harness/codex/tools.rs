//! Codex's tools, where the general rules do not cover them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use tersely_transcript::{Act, Kind, ToolCall};

use crate::harness::general::answers_in;
use crate::harness::wording::{Findings, argument};

/// The lines of status before a command's or a script's output.
static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    let line =
        r"(?:Chunk ID|Wall time|Original token count|Script completed|Process exited with code 0\b|Exit code: 0\b)";
    Regex::new(&format!(r"\A(?:(?-u:{line}).*\n)+Output:")).expect("the pattern is valid")
});

pub(super) fn result<'a>(text: &'a str, found: &mut Findings<'a>) -> Option<()> {
    if let Some(status) = STATUS.find(text) {
        found.add(Kind::Output, &text[status.end()..]);
        return Some(());
    }
    let is_known = found.answers(&["exec", "wait", "request_user_input", "wait_agent"]);
    let body: Value = (is_known && text.starts_with('{')).then(|| serde_json::from_str(text).ok())??;
    if let Some(output) = body["output"].as_str() {
        // What a script passes on from a command. A command that still runs has the id to reach it by.
        let state = ["exit_code", "session_id"].into_iter().find(|key| body[key].as_i64().is_some_and(|it| it != 0));
        let state = state.map(|key| format!("\n{key}: {}", body[key])).unwrap_or_default();
        found.add_decoded(Kind::Output, text, format!("{output}{state}"));
    } else if found.answers(&["request_user_input"]) {
        found.add_decoded(Kind::Answer, text, answers_in(&body["answers"]));
    } else {
        for (task, status) in body["status"].as_object()? {
            found.add_decoded(Kind::Report { task: task.clone() }, text, report(status));
        }
    }
    Some(())
}

/// A status is a word, or `{"completed": text}`.
pub(super) fn report(status: &Value) -> String {
    let text = status.as_object().and_then(|fields| fields.values().next()).unwrap_or(status);
    text.as_str().map_or_else(|| status.to_string(), str::to_owned)
}

pub(super) fn act(call: &ToolCall, result: &str) -> Option<Act> {
    let task = match call.name.as_str() {
        "spawn_agent" => {
            let spawned: Value = serde_json::from_str(result).ok()?;
            spawned["task_name"].as_str().or(spawned["agent_id"].as_str())?.to_owned()
        }
        "followup_task" => argument(call, &["target"])?.to_owned(),
        _ => return None,
    };
    // The provider may have encrypted the message.
    let brief = argument(call, &["message"]).filter(|text| text.len() < 80 || text.contains(' ') || !text.is_ascii());
    Some(Act::Delegate { task, brief: brief.unwrap_or_default().to_owned() })
}

/// The script is not run, so this finds the calls whose argument is a literal, and any patch in a string.
pub(super) fn calls_in_script(call: &ToolCall) -> Vec<ToolCall> {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)\btools\.(\w+)\(").expect("the pattern is valid"));
    let Some(script) = argument(call, &["input"]).filter(|_| call.name == "exec") else { return Vec::new() };
    let mut calls = Vec::new();
    let mut from = 0;
    while let Some(found) = CALL.captures_at(script, from) {
        from = found.get_match().end();
        let Some(length) = length_to_bracket(&script[from..]) else { break };
        let arguments = json5::from_str::<Value>(&script[from..from + length]).ok().filter(Value::is_object);
        calls.extend(arguments.map(|arguments| ToolCall::new(&call.id, &found[1], arguments)));
        from += length;
    }
    if script.contains(r"*** Begin Patch\n") {
        calls.push(ToolCall::new(&call.id, "apply_patch", json!({ "input": script.replace(r"\n", "\n") })));
    }
    calls
}

/// The bytes before the bracket that closes a call, where `code` starts inside it. Gives up on deep nesting.
fn length_to_bracket(code: &str) -> Option<usize> {
    const MAX_DEPTH: usize = 64;
    let (mut depth, mut quote, mut bytes) = (0, None, code.bytes().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (Some(open), _) => quote = (byte != open).then_some(open),
            (None, b'"' | b'\'' | b'`') => quote = Some(byte),
            (None, b'(' | b'[' | b'{') if depth == MAX_DEPTH => return None,
            (None, b'(' | b'[' | b'{') => depth += 1,
            (None, b')' | b']' | b'}') if depth == 0 => return Some(at),
            (None, b')' | b']' | b'}') => depth -= 1,
            _ => {}
        }
    }
    None
}
