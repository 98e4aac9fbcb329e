use proptest::prelude::*;
use serde_json::{Value, json};
use tersely_formats::files::{self, Format, PiReader, ReadError};
use tersely_transcript::{Entry, View};

use crate::{branch, jsonl, messages, originals, read, seeded, warned_lines, written};

pub fn header() -> Value {
    json!({ "type": "session", "version": 3, "id": "s", "timestamp": "2026-01-01T00:00:00.000Z", "cwd": "/w" })
}

pub fn says(id: &str, parent: Option<&str>, text: &str) -> Value {
    json!({ "type": "message", "id": id, "parentId": parent, "message": { "role": "user", "content": text } })
}

fn values(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn version_1_gets_ids_and_its_compaction_an_id_for_its_index() {
    let old = |role, text| json!({ "type": "message", "message": { "role": role, "content": text } });
    let reading = read(jsonl(&[
        json!({ "type": "session", "id": "s" }),
        old("user", "covered"),
        json!({ "type": "model_change", "provider": "p", "modelId": "m" }),
        old("user", "kept"),
        json!({ "type": "compaction", "summary": "S", "firstKeptEntryIndex": 3, "tokensBefore": 9 }),
        old("hookMessage", "hook"),
    ]));
    assert_eq!((reading.format, reading.transcript.header.version), (Format::Pi, Some(3)));
    assert_eq!(reading.warnings, []);
    let sent = View::of(&reading.transcript.live()).messages();
    assert_eq!(sent[1..].iter().map(|message| message.text()).collect::<Vec<_>>(), ["kept", "hook"]);
    assert_eq!(originals(&reading), ["person: covered", "person: kept", "custom: hook"]);
    assert_eq!(values(&written(&reading.transcript))[4]["firstKeptEntryId"], "e3");
}

#[test]
fn originals_follow_the_leaf_and_start_after_the_last_reset() {
    let reading = read(jsonl(&[
        header(),
        says("a", None, "before the reset"),
        json!({ "type": "reset", "id": "r", "parentId": "a", "reason": "new" }),
        says("b", Some("r"), "one"),
        json!({ "type": "compaction", "id": "c", "parentId": "b", "summary": "S" }),
        says("d", Some("c"), "two"),
        says("e", Some("d"), "abandoned"),
        json!({ "type": "leaf", "id": "l", "parentId": "e", "targetId": "d" }),
    ]));
    let chain = files::originals(&reading.transcript);
    let links: Vec<_> = chain.iter().map(|entry| (&*entry.id, entry.parent_id.as_deref())).collect();
    assert_eq!(links, [("b", None), ("d", Some("b"))]);
}

#[test]
fn a_summary_with_no_originals_in_the_file_stays() {
    let compaction =
        json!({ "type": "compaction", "id": "c", "parentId": "a", "summary": "S", "firstKeptEntryId": "a" });
    let reading = read(jsonl(&[header(), says("a", None, "kept"), compaction, says("b", Some("c"), "go on")]));
    assert_eq!(originals(&reading), ["summary: S", "person: kept", "person: go on"]);
}

#[test]
fn f22_broken_links_are_bridged_and_reported_by_line() {
    let mut unlinked = says("d", None, "four");
    unlinked.as_object_mut().unwrap().remove("parentId");
    let lines =
        [header(), says("a", None, "one"), says("b", Some("gone"), "two"), says("a", Some("b"), "three"), unlinked];
    let reading = read(jsonl(&lines));
    assert_eq!(branch(&reading), ["person: one", "person: two", "person: three", "person: four"]);
    assert_eq!(warned_lines(&reading), [3, 4]);
}

#[test]
fn a_message_of_an_unknown_shape_is_kept_and_reported() {
    let odd = json!({ "type": "message", "id": "b", "parentId": "a", "message": { "role": "oracle" } });
    let lines = [header(), says("a", None, "one"), odd, says("c", Some("b"), "two")];
    let reading = read(jsonl(&lines));
    assert_eq!(warned_lines(&reading), [3]);
    assert_eq!(branch(&reading), ["person: one", "person: two"]);
    assert_eq!(values(&written(&reading.transcript)), lines);
}

#[test]
fn a_message_under_another_type_is_reported() {
    let mut odd = says("a", None, "one");
    odd["type"] = "Message".into();
    assert_eq!(warned_lines(&read(jsonl(&[header(), odd]))), [2]);
}

#[test]
fn an_odd_count_does_not_cost_its_entry() {
    let usage = json!({ "input": 12.0, "output": null, "cacheRead": -1, "cacheWrite": "n/a" });
    let reply = json!({ "type": "message", "message": { "role": "assistant", "content": "hi", "usage": usage } });
    let reading =
        read(jsonl(&[header(), reply, json!({ "type": "compaction", "summary": "S", "tokensBefore": null })]));
    assert_eq!(branch(&reading), ["assistant: hi", "compaction: S"]);
    assert_eq!(messages(&reading)[0].usage.as_ref().unwrap().prompt(), 12);
}

#[test]
fn a_message_from_another_format_is_written_with_what_pi_requires() {
    let lines = values(&written(
        &read(r#"[{"role":"user","content":"hi"},{"role":"assistant","content":"hello"}]"#).transcript,
    ));
    assert!(lines[0]["version"] == 3 && lines[0]["id"] != "");
    let reply = &lines[2]["message"];
    assert_eq!(reply["content"], json!([{ "type": "text", "text": "hello" }]));
    assert_eq!((&reply["stopReason"], &reply["usage"]["cost"]["total"]), (&json!("stop"), &json!(0)));
}

#[test]
fn f20_streaming_gives_what_reading_whole_gives() {
    let (first, second) = (says("a", None, "one"), says("b", Some("gone"), "two"));
    let text = format!("\u{feff}{}\r\n\r\n{first}{second}\n{{\"type\":\"mess", header());
    let (whole, mut stream) = (read(&text), PiReader::new(text.as_bytes()).unwrap());
    assert_eq!(*stream.header(), whole.transcript.header);
    let streamed: Vec<Entry> = stream.by_ref().map(Result::unwrap).collect();
    assert!(streamed.iter().eq(whole.transcript.entries().iter().map(|entry| &**entry)));
    assert_eq!(stream.leaf().unwrap(), "b");
    assert_eq!(stream.warnings(), whole.warnings);
    assert_eq!(warned_lines(&whole), [3, 3, 4]);
}

#[test]
fn streaming_refuses_other_files() {
    assert!(matches!(PiReader::new(&b""[..]), Err(ReadError::Empty)));
    for other in [r#"{"type":"user","message":{"role":"user","content":"hi"}}"#, "plain text"] {
        assert!(matches!(PiReader::new(other.as_bytes()), Err(ReadError::NotPi)), "{other}");
    }
}

#[test]
fn the_sample_is_long_and_sound() {
    let reading = read(include_str!("../../../../samples/duplicate-webhooks.jsonl"));
    let view = View::of(&reading.transcript.live());
    assert!(reading.warnings.is_empty() && !view.rewritten);
    assert!(view.tokens() >= 45_000, "{}", view.tokens());
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        prop::num::f64::NORMAL.prop_map(Value::from),
        "(?s).{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("[a-z]{1,3}", inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn any_body() -> impl Strategy<Value = Value> {
    (0..7_usize, "(?s).{0,20}", any_json()).prop_map(|(kind, text, odd)| {
        let usage = json!({ "input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0, "cost": odd });
        let blocks = json!([
            { "type": "thinking", "thinking": text, "thinkingSignature": text },
            { "type": "toolCall", "id": "c", "name": "run", "arguments": odd, "later": odd },
            { "type": "later", "later": odd },
        ]);
        let bodies = json!([
            { "type": "message", "message": { "role": "user", "content": text, "later": odd } },
            { "type": "message", "message": { "role": "assistant", "content": blocks, "usage": usage, "stopReason": "stop" } },
            { "type": "message", "message": { "role": "toolResult", "toolCallId": "c", "content": [], "details": odd } },
            { "type": "custom_message", "customType": text, "content": text, "display": true, "details": odd },
            { "type": "compaction", "summary": text, "tokensBefore": 5, "later": odd },
            { "type": "custom", "customType": text, "data": [odd] },
            { "type": "later", "later": odd },
        ]);
        bodies[kind].clone()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn reading_and_writing_lose_nothing(bodies in prop::collection::vec((any_body(), any::<prop::sample::Index>()), 0..8)) {
        let mut lines = vec![header(), says("1", None, "go")];
        for (mut body, parent) in bodies {
            body["id"] = lines.len().to_string().into();
            body["parentId"] = (parent.index(lines.len() - 1) + 1).to_string().into();
            lines.push(body);
        }
        let second = read(written(&read(jsonl(&lines)).transcript)).transcript;
        let entries = second.entries().iter().take(lines.len() - 1).map(|entry| json!(entry));
        let mut rewritten: Vec<_> = std::iter::once(json!(second.header)).chain(entries).collect();
        rewritten.iter_mut().for_each(|line| _ = line.as_object_mut().unwrap().remove("anchorId"));
        prop_assert_eq!(rewritten, lines);
    }
}
