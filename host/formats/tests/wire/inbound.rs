use serde_json::json;
use tersely_formats::wire::{Inbound, Piece};
use tersely_transcript::Trim;

use crate::*;

fn sent_by_client(api: Api, mut history: Value) -> String {
    if api == RESPONSES {
        history["input"] = history.as_object_mut().unwrap().remove("messages").unwrap();
    }
    serde_json::to_string_pretty(&history).unwrap()
}

fn kept(inbound: &Inbound) -> Vec<Piece> {
    (0..inbound.groups()).map(Piece::Kept).collect()
}

fn rebuilt(inbound: &Inbound, pieces: &[Piece], without_thinking: bool) -> Value {
    serde_json::from_slice(&inbound.rebuild(pieces, without_thinking)).unwrap()
}

fn summary() -> Piece {
    Piece::New(Arc::new(Message::harness("Summary")))
}

#[test]
fn groups_decode_as_the_whole_body_does_and_edits_that_change_nothing_show_nothing() {
    for api in Api::ALL {
        let text = sent_by_client(api, histories::whole(api));
        let (inbound, json) = (Inbound::parse(api, text.as_bytes()).unwrap(), serde_json::from_str(&text).unwrap());
        let groups: Vec<_> = (0..inbound.groups()).map(|group| shared(inbound.decode(group).unwrap())).collect();
        let whole = decode(api, &json);
        let leading = whole.iter().take_while(|message| message.is_instruction()).count();
        assert_eq!(groups.concat(), whole[leading..]);
        assert!((0..inbound.groups()).all(|group| text.contains(inbound.raw(group))));

        let edited: Vec<_> = groups.into_iter().enumerate().map(|(at, messages)| Piece::Edited(at, messages)).collect();
        assert_eq!(rebuilt(&inbound, &edited, false), json);
        assert_eq!(rebuilt(&inbound, &kept(&inbound), false), json);
    }
}

#[test]
fn f28_kept_messages_and_other_fields_keep_their_bytes() {
    let (field, message) = (
        r#"{ "n": 1.10, "big": 123456789012345678901234567890 }"#,
        r#"{ "role":"assistant", "content":"\u00e9\ud83d" }"#,
    );
    let text = format!(r#"{{"x":{field},"messages":[{{"role":"user","content":"old"}},{message}],"model":"m"}}"#);
    let inbound = Inbound::parse(CHAT, text.as_bytes()).unwrap();
    assert_eq!(
        String::from_utf8(inbound.rebuild(&[summary(), Piece::Kept(1)], false)).unwrap(),
        text.replace("old", "Summary")
    );
    assert_eq!(inbound.decode(1).unwrap()[0].text(), "é\u{fffd}");
}

#[test]
fn f14_a_summary_joins_the_user_message_after_it_unless_that_has_a_name() {
    let marked = json!({ "type": "text", "text": "hi", "cache_control": { "type": "ephemeral" } });
    let user = |content: Value| json!({ "role": "user", "content": content });
    let (joined, named) = (
        user(json!([{ "type": "text", "text": "Summary" }, marked])),
        json!({ "role": "user", "content": "hi", "name": "ann" }),
    );
    for (api, sent, expected) in [
        (
            CHAT,
            json!([user(json!("hi")), user(json!("more"))]),
            json!([user(json!("Summary\n\nhi")), user(json!("more"))]),
        ),
        (CHAT, json!([user(json!([marked]))]), json!([joined])),
        (CHAT, json!([named]), json!([user(json!("Summary")), named])),
        (ANTHROPIC, json!([user(json!([marked])), user(json!("more"))]), json!([joined, user(json!("more"))])),
        (RESPONSES, json!("hi"), json!([user(json!("Summary")), user(json!("hi"))])),
    ] {
        let text = sent_by_client(api, json!({ "messages": sent }));
        let inbound = Inbound::parse(api, text.as_bytes()).unwrap();
        assert_eq!(json!(list(&rebuilt(&inbound, &[vec![summary()], kept(&inbound)].concat(), false))), expected);
    }
}

#[test]
fn an_edited_group_keeps_its_cache_marker_and_its_call_id() {
    let result = |text| json!({ "type": "tool_result", "tool_use_id": "a:1", "content": [{ "type": "text", "text": text }], "cache_control": { "ttl": "1h" } });
    let text = json!({ "messages": [{ "role": "user", "content": [result("long")] }] }).to_string();
    let inbound = Inbound::parse(ANTHROPIC, text.as_bytes()).unwrap();
    let mut messages = inbound.decode(0).unwrap();
    assert!(!format!("{messages:?}").contains("cache_control"));
    Trim::Clear("gone".into()).apply(&mut messages[0], "id");
    assert_eq!(
        list(&rebuilt(&inbound, &[Piece::Edited(0, shared(messages))], false))[0]["content"],
        json!([result("gone")])
    );
}

#[test]
fn f10_a_request_can_be_sent_again_without_its_thinking() {
    for api in Api::ALL {
        let mut history = histories::built(api, &[(1, "text".into())]);
        if api == ANTHROPIC {
            history["thinking"] = json!({ "type": "enabled" });
            history["context_management"] = json!({ "edits": [{ "type": "clear_thinking_20251015" }] });
        }
        let text = sent_by_client(api, history);
        let inbound = Inbound::parse(api, text.as_bytes()).unwrap();
        let sent = rebuilt(&inbound, &kept(&inbound), true).to_string();
        assert!(["thinking", "reasoning", "fc_private"].iter().all(|word| !sent.contains(word)), "{sent}");
        assert_eq!(sent.matches("call_a0").count(), 2);
    }
}

#[test]
fn the_fields_that_the_proxy_needs_are_found() {
    let claude_code = |user: &str| json!({ "messages": [], "max_tokens": 9, "metadata": { "user_id": user } });
    for (api, body, expected) in [
        (
            CHAT,
            json!({ "messages": [], "user": "s", "max_tokens": null, "max_completion_tokens": 9 }),
            (None, Some(9), false),
        ),
        (ANTHROPIC, claude_code("user_1_account__session_s"), (Some("s"), Some(9), false)),
        (ANTHROPIC, claude_code(r#"{"device_id":"d","session_id":"s"}"#), (Some("s"), Some(9), false)),
        (ANTHROPIC, claude_code("someone"), (None, Some(9), false)),
        (
            RESPONSES,
            json!({ "input": "hi", "prompt_cache_key": "s", "previous_response_id": null }),
            (Some("s"), None, false),
        ),
        (RESPONSES, json!({ "input": "hi", "previous_response_id": "r" }), (None, None, true)),
        (RESPONSES, json!({ "input": [{ "id": "msg_1" }] }), (None, None, true)),
    ] {
        let text = body.to_string();
        let inbound = Inbound::parse(api, text.as_bytes()).unwrap();
        assert_eq!((inbound.client_session(), inbound.max_output(), inbound.uses_server_history()), expected, "{text}");
    }
}

#[test]
fn f06_the_system_prompt_leading_instructions_and_tools_are_counted() {
    let long = "word ".repeat(200);
    for fixed in [
        json!({ "instructions": long, "input": "hi" }),
        json!({ "input": [{ "role": "developer", "content": long }] }),
        json!({ "tools": [{ "name": "t", "description": long }], "input": long }),
    ] {
        let tokens = Inbound::parse(RESPONSES, fixed.to_string().as_bytes()).unwrap().fixed_tokens();
        assert!((200..400).contains(&tokens), "{tokens}");
    }
}

#[test]
fn a_body_that_cannot_be_read_is_an_error_that_quotes_none_of_it() {
    let deep = format!(r#"{{"messages":[{}{}]}}"#, "[".repeat(5000), "]".repeat(5000));
    for body in [
        &b""[..],
        b"\xff",
        b"\"secret\"",
        br#"{"messages":"secret"}"#,
        br#"{"messages":[]} x"#,
        br#"{"messages":[],"messages":[]}"#,
        deep.as_bytes(),
    ] {
        let error = Inbound::parse(CHAT, body).and_then(|inbound| inbound.decode(0)).unwrap_err();
        assert!(!error.to_string().contains("secret"));
    }
}
