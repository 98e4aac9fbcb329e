use serde_json::{Value, json};
use tersely_formats::files::Format;
use tersely_formats::harness;
use tersely_transcript::StopReason;

use crate::{branch, jsonl, messages, originals, read};

fn line(kind: &str, uuid: &str, parent: &str) -> Value {
    let parent = (!parent.is_empty()).then_some(parent);
    json!({ "type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "cwd": "/w", "isSidechain": false })
}

fn with(mut line: Value, field: &str, value: impl Into<Value>) -> Value {
    line[field] = value.into();
    line
}

fn user(uuid: &str, parent: &str, content: impl Into<Value>) -> Value {
    with(line("user", uuid, parent), "message", json!({ "role": "user", "content": content.into() }))
}

fn block(uuid: &str, parent: &str, id: &str, block: Value, output_tokens: u32) -> Value {
    let usage = json!({ "input_tokens": 5, "cache_read_input_tokens": 100, "output_tokens": output_tokens });
    let message = json!({ "id": id, "role": "assistant", "model": "m", "content": [block], "usage": usage });
    with(line("assistant", uuid, parent), "message", message)
}

fn says(uuid: &str, parent: &str, text: &str) -> Value {
    block(uuid, parent, uuid, json!({ "type": "text", "text": text }), 1)
}

/// Two calls at once, whose first result hangs off the chain of parents.
pub fn parallel_calls() -> Vec<Value> {
    let call = |id, name| json!({ "type": "tool_use", "id": id, "name": name, "input": {} });
    let result = |id, failed| json!([{ "type": "tool_result", "tool_use_id": id, "content": id, "is_error": failed }]);
    vec![
        json!({ "type": "summary", "summary": "A title", "leafUuid": "z" }),
        json!({ "type": "file-history-snapshot", "snapshot": {} }),
        user("u", "", "go"),
        block("a1", "u", "m1", json!({ "type": "thinking", "thinking": "hm", "signature": "s" }), 1),
        block("a2", "a1", "m1", call("x", "Read"), 2),
        line("progress", "p1", "a2"),
        with(user("r1", "a2", result("x", false)), "toolUseResult", json!({ "file": "all of it" })),
        block("a3", "a2", "m1", call("y", "Bash"), 30),
        line("progress", "p2", "a3"),
        user("r2", "p2", result("y", true)),
        says("a4", "r2", "done"),
    ]
}

#[test]
fn the_lines_of_a_reply_are_merged_and_no_result_is_lost() {
    let reading = read(jsonl(&parallel_calls()));
    assert_eq!((reading.format, &*reading.transcript.header.cwd), (Format::ClaudeCode, "/w"));
    let expected = ["person: go", "assistant: (hm) Read() Bash()", "Read: x", "Bash failed: y", "assistant: done"];
    assert_eq!(branch(&reading), expected);
    let reply = messages(&reading)[1];
    let usage = reply.usage.as_ref().unwrap();
    assert_eq!((usage.prompt(), usage.output), (105, 30));
    assert_eq!((reply.model.as_deref(), &reply.stop_reason), (Some("m"), &Some(StopReason::ToolUse)));
    assert_eq!(reading.transcript.entries()[1].id, "e2");
}

#[test]
fn lines_that_a_resumed_session_repeats_count_once() {
    let twice = jsonl(&parallel_calls()).repeat(2);
    assert_eq!(branch(&read(twice)), branch(&read(jsonl(&parallel_calls()))));
}

#[test]
fn f22_a_compaction_keeps_its_originals_even_if_its_link_dangles() {
    let boundary = with(line("system", "b", ""), "compactMetadata", json!({ "preTokens": 900 }));
    let lines = [
        user("u", "", "go"),
        says("a", "u", "went"),
        with(boundary, "logicalParentUuid", "gone"),
        with(user("s", "b", "S"), "isCompactSummary", true),
        user("v", "s", "more"),
    ];
    let reading = read(jsonl(&lines));
    assert_eq!(branch(&reading), ["person: go", "assistant: went", "compaction: S", "person: more"]);
    assert_eq!(originals(&reading), ["person: go", "assistant: went", "person: more"]);
    assert_eq!(reading.transcript.live().summary().unwrap().tokens_before, 900);

    let continued = read(jsonl(&lines[2..]));
    assert_eq!(originals(&continued), ["summary: S", "person: more"]);
}

#[test]
fn asking_again_starts_a_branch() {
    let reading = read(jsonl(&[
        user("u1", "", "go"),
        says("a1", "u1", "went"),
        line("progress", "p", "a1"),
        user("u2", "p", "abandoned"),
        says("a2", "u2", "in vain"),
        user("u3", "a1", "instead"),
    ]));
    assert_eq!(branch(&reading), ["person: go", "assistant: went", "person: instead"]);
    assert_eq!(messages(&reading).len(), 5);
}

#[test]
fn injected_text_is_not_the_persons() {
    let reading = read(jsonl(&[
        with(user("1", "", "a skill's text"), "isMeta", true),
        with(user("2", "1", "another agent's note"), "origin", json!({ "kind": "peer" })),
        user("3", "2", "<local-command-stdout>ok</local-command-stdout>"),
        user("4", "3", json!([{ "type": "text", "text": "[Request interrupted by user]" }])),
        user("5", "4", "mine"),
    ]));
    assert_eq!(messages(&reading).iter().map(|message| harness::meaning(message).typed()).collect::<String>(), "mine");
}

#[test]
fn a_prompt_typed_mid_turn_is_read_once() {
    let queue = |operation| json!({ "type": "queue-operation", "operation": operation });
    let typed = with(queue("enqueue"), "content", "wait");
    let notice = with(queue("enqueue"), "content", "<task-notification>done</task-notification>");
    let attached =
        with(line("attachment", "t", "u"), "attachment", json!({ "type": "queued_command", "prompt": "wait" }));
    for delivery in [
        vec![queue("remove")],
        vec![queue("remove"), attached.clone()],
        vec![attached, queue("remove")],
        vec![queue("dequeue"), user("v", "u", "wait"), queue("remove")],
    ] {
        let lines = [vec![user("u", "", "go"), notice.clone(), typed.clone()], delivery].concat();
        assert_eq!(branch(&read(jsonl(&lines))), ["person: go", "person: wait"], "{}", jsonl(&lines[3..]));
    }
}

#[test]
fn a_queued_command_does_not_take_the_place_of_a_later_prompt() {
    let queue = |operation, content| json!({ "type": "queue-operation", "operation": operation, "content": content });
    let command =
        [queue("enqueue", "/cost"), queue("dequeue", ""), user("u", "", "<command-name>/cost</command-name>")];
    let reading = read(jsonl(&[&command[..], &[queue("enqueue", "wait"), queue("remove", "")]].concat()));
    assert_eq!(branch(&reading)[1..], ["person: wait"]);
}

#[test]
fn a_subagent_is_left_out_of_its_parent_but_read_from_its_own_file() {
    let subagent = [user("s1", "", "explore"), says("s2", "s1", "found")].map(|line| with(line, "isSidechain", true));
    assert_eq!(branch(&read(jsonl(&subagent))), ["harness: explore", "assistant: found"]);

    let inline = read(jsonl(&[&[user("u", "", "go")], &subagent[..], &[says("a", "u", "done")]].concat()));
    assert_eq!(branch(&inline), ["person: go", "assistant: done"]);
    assert!(inline.warnings[0].message.starts_with("2 lines of subagents"));
}

#[test]
fn attachments_that_stand_are_kept_as_the_model_got_them() {
    let attached = |text: &str| json!({ "type": "attachment", "attachment": {}, "rendered": [{ "content": format!("<system-reminder>{text}</system-reminder>") }] });
    let lines = [user("1", "0", "go"), attached("Plan mode is active."), attached("<total_tokens>9</total_tokens>")];
    assert_eq!(
        branch(&read(jsonl(&lines))),
        ["person: go", "harness: <system-reminder>Plan mode is active.</system-reminder>"]
    );
}
