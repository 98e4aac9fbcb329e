use serde_json::{Value, json};
use tersely_transcript::{Body, Entry, Header, Linker, Marker, Repair, Role};

use crate::{entry, reply};

fn parse(json: &Value) -> Entry {
    serde_json::from_str(&json.to_string()).unwrap()
}

#[test]
fn every_entry_type_round_trips_with_its_unknown_fields() {
    let blocks = json!([
        { "type": "thinking", "thinking": "hm", "thinkingSignature": "sig", "redacted": false },
        { "type": "text", "text": "hi", "textSignature": "t" },
        { "type": "image", "data": "AAAA", "mimeType": "image/png" },
        { "type": "toolCall", "id": "c", "name": "run", "arguments": { "n": 0.1 }, "thoughtSignature": "g" },
        { "type": "server_tool_use", "id": "s", "input": {} },
    ]);
    let usage = json!({ "input": 1, "output": 2, "cacheRead": 3, "cacheWrite": 4, "cost": { "total": 0.0123 } });
    for mut json in [
        json!({ "type": "message", "message": { "role": "user", "content": "hi", "__openclaw": { "senderId": "7" } } }),
        json!({ "type": "message", "message": { "role": "assistant", "content": blocks, "usage": usage, "stopReason": "new" } }),
        json!({ "type": "message", "message": { "role": "toolResult", "toolCallId": "c", "content": [], "isError": true } }),
        json!({ "type": "message", "message": { "role": "bashExecution", "command": "ls", "output": "", "exitCode": null } }),
        json!({ "type": "custom_message", "customType": "note", "content": "x", "display": false, "details": [1] }),
        json!({ "type": "custom", "customType": "state", "data": { "n": 1 } }),
        json!({ "type": "compaction", "summary": "s", "firstKeptEntryId": "a", "tokensBefore": 9, "fromHook": true }),
        json!({ "type": "branch_summary", "fromId": "a", "summary": "s" }),
        json!({ "type": "model_change", "provider": "p", "modelId": "m" }),
        json!({ "type": "thinking_level_change", "thinkingLevel": "high" }),
        json!({ "type": "label", "targetId": "a", "label": "here" }),
        json!({ "type": "label", "targetId": "a" }),
        json!({ "type": "session_info", "name": "n" }),
        json!({ "type": "reset", "reason": "daily" }),
        json!({ "type": "leaf", "targetId": null, "appendMode": "side" }),
        json!({ "type": "from_the_future" }),
    ] {
        let common =
            json!({ "id": "b", "parentId": "a", "timestamp": "2026-01-01T00:00:00Z", "later": { "x": [null] } });
        json.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        let entry = parse(&json);
        assert_eq!(matches!(entry.body, Body::Unknown(_)), json["type"] == "from_the_future", "{json}");
        assert_eq!(json!(entry), json);
    }
}

#[test]
fn a_header_round_trips_with_its_unknown_fields() {
    let json = json!({ "type": "session", "version": 4, "id": "s", "timestamp": "t", "cwd": "/w", "provider": "p" });
    let header: Header = serde_json::from_value(json.clone()).unwrap();
    assert_eq!(serde_json::to_string(&header).unwrap(), json.to_string());
}

#[test]
fn a_marker_is_a_custom_entry() {
    let marker = Marker::Pin { entry_id: "a".into(), pinned: true };
    let json = json!(entry("b", marker.clone()));
    assert_eq!(json["type"], "custom");
    assert_eq!(parse(&json).marker(), Some(marker));
}

#[test]
fn only_conversation_reaches_the_model() {
    let message = |message| json!({ "type": "message", "message": message });
    for (json, says) in [
        (json!({ "type": "custom_message", "customType": "t", "content": "hidden", "display": false }), Some("hidden")),
        (json!({ "type": "branch_summary", "fromId": "a", "summary": "tried it" }), Some("tried it")),
        (message(json!({ "role": "hookMessage", "content": "old name" })), Some("old name")),
        (message(json!({ "role": "bashExecution", "command": "ls", "exitCode": 2 })), Some("[exit code 2]")),
        (message(json!({ "role": "bashExecution", "command": "ls", "excludeFromContext": true })), None),
        (message(json!({ "role": "assistant", "content": "Compacted", "model": "gateway-injected" })), None),
        (json!({ "type": "branch_summary", "fromId": "a", "summary": " " }), None),
        (json!({ "type": "custom", "customType": "t", "data": "state" }), None),
    ] {
        match (parse(&json).outgoing(), says) {
            (Some(sent), Some(says)) => assert!(sent.role == Role::User && sent.text().contains(says), "{json}"),
            (sent, says) => assert_eq!(sent.is_some(), says.is_some(), "{json}"),
        }
    }
}

/// Links entries given as `(id, parent)`, and gives each one's `id<parent` and the repairs.
fn link(entries: &[(&str, Option<&str>)]) -> (Vec<String>, Vec<Repair>) {
    let mut linker = Linker::default();
    let (mut links, mut repairs) = (Vec::new(), Vec::new());
    for (id, parent) in entries {
        let mut entry = entry(id, reply("x"));
        entry.parent_id = parent.map(Into::into);
        repairs.extend(linker.link(&mut entry));
        links.push(format!("{}<{}", entry.id, entry.parent_id.unwrap_or_default()));
    }
    (links, repairs)
}

#[test]
fn entries_without_ids_form_a_chain_around_taken_ids() {
    let (links, repairs) = link(&[("", None), ("e3", Some("e1")), ("", None)]);
    assert_eq!(links, ["e1<", "e3<e1", "e4<e3"]);
    assert_eq!(repairs, []);
}

#[test]
fn f22_a_cycle_or_a_missing_parent_is_reported_and_bridged() {
    let (links, repairs) = link(&[("a", Some("b")), ("b", Some("a")), ("c", Some("gone")), ("d", Some("d"))]);
    assert_eq!(links, ["a<", "b<a", "c<b", "d<c"]);
    assert_eq!(repairs, ["b", "gone", "d"].map(|parent| Repair::MissingParent { parent: parent.into() }));
}

#[test]
fn f22_children_of_a_repeated_id_follow_its_latest_holder() {
    let (links, repairs) = link(&[("a", None), ("a", Some("a")), ("b", Some("a"))]);
    assert_eq!(links, ["a<", "e2<a", "b<e2"]);
    assert_eq!(repairs, [Repair::RepeatedId { id: "a".into() }]);
}
