use serde_json::{Value, json};
use tersely_formats::files::Format;

use crate::{branch, originals, read};

fn message(id: &str, role: &str, parts: Value) -> Value {
    json!({ "info": { "id": id, "role": role, "time": { "created": 1_772_442_000_000_u64 } }, "parts": parts })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

#[test]
fn a_tools_part_is_a_call_and_its_result_and_synthetic_text_is_the_harnesss() {
    let tool = |id, state| json!({ "type": "tool", "tool": "read", "callID": id, "state": state });
    let calls = json!([
        { "type": "step-start" },
        { "type": "reasoning", "text": "hm" },
        tool("a", json!({ "status": "completed", "input": {}, "output": "code" })),
        tool("b", json!({ "status": "error", "input": {}, "error": "gone" })),
    ]);
    let prompt = json!([text("Read it."), { "type": "text", "text": "note", "synthetic": true }, { "type": "text", "text": "no", "ignored": true }]);
    let export = json!({ "info": { "id": "ses_1" }, "messages": [message("1", "user", prompt), 7, message("2", "assistant", calls)] });

    let reading = read(serde_json::to_string_pretty(&export).unwrap());
    assert_eq!((reading.format, reading.warnings.len()), (Format::Opencode, 1));
    let expected =
        ["person: Read it.", "harness: note", "assistant: (hm) read() read()", "read: code", "read failed: gone"];
    assert_eq!(branch(&reading), expected);
    assert_eq!(reading.transcript.entries()[0].written_on(), Some("2026-03-02"));
}

#[test]
fn a_summary_is_a_compaction_and_reverted_messages_are_off_the_branch() {
    let mut summary = message("4", "assistant", json!([text("So far.")]));
    summary["info"]["summary"] = true.into();
    let messages = [
        message("1", "user", json!([text("one")])),
        message("2", "assistant", json!([text("ok")])),
        message("3", "user", json!([{ "type": "compaction" }])),
        summary,
        message("5", "user", json!([text("two")])),
        message("6", "user", json!([text("undone")])),
    ];
    let reading = read(json!({ "info": { "revert": { "messageID": "6" } }, "messages": messages }).to_string());
    assert_eq!(branch(&reading), ["person: one", "assistant: ok", "compaction: So far.", "person: two"]);
    assert_eq!(originals(&reading), ["person: one", "assistant: ok", "person: two"]);
}
