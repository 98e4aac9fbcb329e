use serde_json::{Value, json};
use tersely_formats::files::Format;
use tersely_formats::harness;

use crate::{branch, jsonl, messages, originals, read, warned_lines};

fn line(kind: &str, payload: Value) -> Value {
    json!({ "timestamp": "2026-01-01T00:00:00.000Z", "type": kind, "payload": payload })
}

fn item(payload: Value) -> Value {
    line("response_item", payload)
}

fn says(role: &str, text: &str) -> Value {
    let kind = if role == "assistant" { "output_text" } else { "input_text" };
    item(json!({ "type": "message", "role": role, "content": [{ "type": kind, "text": text }] }))
}

fn call(id: &str) -> Value {
    item(json!({ "type": "function_call", "name": "shell", "arguments": "{\"cmd\":\"ls\"}", "call_id": id }))
}

fn output(id: &str, output: &str) -> Value {
    item(json!({ "type": "function_call_output", "call_id": id, "output": output }))
}

fn usage(input: u32) -> Value {
    let last = json!({ "input_tokens": input, "cached_input_tokens": 40, "output_tokens": 7 });
    line("event_msg", json!({ "type": "token_count", "info": { "last_token_usage": last, "total_token_usage": last } }))
}

pub fn session() -> Vec<Value> {
    vec![
        line("session_meta", json!({ "id": "s", "cwd": "/w", "base_instructions": { "text": "Be brief." } })),
        says("developer", "sandbox rules"),
        says("user", "<environment_context>/w</environment_context>"),
        line("turn_context", json!({ "model": "m" })),
        says("user", "go"),
        line("event_msg", json!({ "type": "user_message", "message": "go" })),
        item(json!({ "type": "ghost_snapshot", "ghost_commit": {} })),
        item(
            json!({ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "hm" }], "encrypted_content": "x" }),
        ),
        item(json!({ "type": "web_search_call", "status": "completed" })),
        call("a"),
        item(json!({ "type": "custom_tool_call", "name": "apply_patch", "input": "*** Begin Patch", "call_id": "b" })),
        output("a", r#"{"type":"user","uuid":"quoted","message":{}}"#),
        item(json!({ "type": "custom_tool_call_output", "call_id": "b", "output": "patched" })),
        line("event_msg", json!({ "type": "agent_message", "message": "done" })),
        says("assistant", "done"),
    ]
}

#[test]
fn items_are_the_conversation_and_events_add_nothing() {
    let reading = read(jsonl(&session()));
    assert_eq!((reading.format, &*reading.transcript.header.id), (Format::Codex, "s"));
    let expected = [
        "system: Be brief.",
        "developer: sandbox rules",
        "harness: <environment_context>/w</environment_context>",
        "person: go",
        "assistant: (hm) web_search_call shell() apply_patch()",
        r#"shell: {"type":"user","uuid":"quoted","message":{}}"#,
        "apply_patch: patched",
        "assistant: done",
    ];
    assert_eq!(branch(&reading), expected);
    let reply = messages(&reading)[4];
    assert_eq!((reply.model.as_deref(), &reply.calls().next().unwrap().arguments["cmd"]), (Some("m"), &json!("ls")));
}

#[test]
fn a_failed_command_is_told_by_its_exit_code() {
    for (text, expected) in [
        (r#"{"output":"no\nluck","metadata":{"exit_code":2}}"#, "shell failed: no\nluck\n[exit code 2]"),
        (r#"{"output":"fine","metadata":{"exit_code":0}}"#, "shell: fine"),
        ("Wall time: 1 s\nProcess exited with code 1\n", "shell failed: Wall time: 1 s\nProcess exited with code 1\n"),
        ("Exit code: 0\nOutput:\nExit code: 1\n", "shell: Exit code: 0\nOutput:\nExit code: 1\n"),
    ] {
        assert_eq!(branch(&read(jsonl(&[call("a"), output("a", text)])))[1], expected);
    }
}

#[test]
fn usage_finds_its_reply_wherever_the_release_logs_it() {
    let (go, done) = (says("user", "go"), says("assistant", "done"));
    for order in [
        [usage(100), call("a"), output("a", "ok"), usage(100), usage(200), done.clone()],
        [call("a"), usage(100), output("a", "ok"), usage(100), done.clone(), usage(200)],
        [call("a"), output("a", "ok"), usage(100), done, usage(200), usage(200)],
    ] {
        let reading = read(jsonl(&[std::slice::from_ref(&go), &order].concat()));
        let prompts: Vec<_> = messages(&reading).iter().map(|m| m.usage.as_ref().map(|usage| usage.prompt())).collect();
        assert_eq!(prompts, [None, Some(100), None, Some(200)]);
    }
}

#[test]
fn a_compaction_keeps_its_originals() {
    let history = [says("user", "go")["payload"].clone()];
    let compacted = |summary| line("compacted", json!({ "message": summary, "replacement_history": history }));
    let around = |summary| [says("user", "go"), says("assistant", "went"), compacted(summary), says("user", "more")];
    let reading = read(jsonl(&around("S")));
    assert_eq!(branch(&reading), ["person: go", "assistant: went", "compaction: S", "person: more"]);
    assert_eq!(originals(&reading), ["person: go", "assistant: went", "person: more"]);

    let encrypted = read(jsonl(&around("")));
    assert_eq!((branch(&encrypted), warned_lines(&encrypted)), (originals(&reading), vec![3]));

    let forked = read(jsonl(&around("S")[2..]));
    assert_eq!(branch(&forked), ["person: go", "person: more"]);
}

#[test]
fn a_rollback_moves_the_leaf() {
    let rollback = line("event_msg", json!({ "type": "thread_rolled_back", "num_turns": 1 }));
    let lines =
        [says("user", "go"), says("assistant", "went"), says("user", "oops"), says("assistant", "so"), rollback];
    assert_eq!(branch(&read(jsonl(&lines))), ["person: go", "assistant: went"]);
}

#[test]
fn what_an_event_shows_as_typed_is_the_persons() {
    let pasted = "<build_log>boom</build_log>";
    let reading =
        read(jsonl(&[says("user", pasted), line("event_msg", json!({ "type": "user_message", "message": pasted }))]));
    assert_eq!(harness::meaning(messages(&reading)[0]).typed(), pasted);
}
