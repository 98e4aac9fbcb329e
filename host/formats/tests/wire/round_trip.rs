use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};
use tersely_formats::wire::{Api, ThinkingLevel, Tool, parse_json};
use tersely_transcript::{Message, Role};

use crate::*;

fn picks() -> impl Strategy<Value = Vec<(usize, String)>> {
    vec((0..12_usize, "[a-z{\"][ -~\n\0é漢😀\u{2028}]{0,12}"), 0..6)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn decoding_storing_and_encoding_loses_nothing(picks in picks()) {
        for api in Api::ALL {
            let history = histories::built(api, &picks);
            let stored = serde_json::to_string(&decode(api, &history)).unwrap();
            let messages: Vec<Message> = serde_json::from_str(&stored).unwrap();
            prop_assert_eq!(context(api, &shared(messages)), history);
        }
    }

    #[test]
    fn f10_nothing_private_reaches_another_api_provider_or_model(picks in picks()) {
        for from in Api::ALL {
            let messages = from.decode_messages(&histories::built(from, &picks)).unwrap();
            let by = |provider: &str, model: &str| {
                let stamp = |message: &Message| Message { provider: Some(provider.into()), model: Some(model.into()), ..message.clone() };
                shared(messages.iter().map(stamp).collect())
            };
            let mut bodies = vec![body(from, &request(&by("other", "m"))), body(from, &request(&by("p", "other")))];
            for to in Api::ALL.into_iter().filter(|&to| to != from) {
                bodies.extend([body(to, &request(&by("p", "m"))), context(to, &by("p", "m"))]);
            }
            for body in bodies.iter().map(Value::to_string) {
                prop_assert!(!body.contains("private") && !body.contains("$tersely"), "{body}");
            }
        }
    }

    #[test]
    fn calls_and_results_survive_any_change_of_api(picks in picks()) {
        let names = |messages: &[Arc<Message>]| -> Vec<String> {
            messages.iter().flat_map(|message| message.calls()).map(|call| format!("{} {}", call.id, call.name)).collect()
        };
        let results = |messages: &[Arc<Message>]| -> Vec<_> { messages.iter().filter_map(|m| m.tool_call_id.clone()).collect() };
        for (from, to) in Api::ALL.into_iter().flat_map(|from| Api::ALL.map(|to| (from, to))) {
            let before = decode(from, &histories::built(from, &picks));
            let after = decode(to, &body(to, &request(&before)));
            prop_assert_eq!((names(&after), results(&after)), (names(&before), results(&before)));
        }
    }
}

#[test]
fn f10_signed_thinking_goes_back_exactly_to_its_own_model() {
    for api in [ANTHROPIC, RESPONSES] {
        let history = histories::built(api, &[(1, "text".into())]);
        let sent = body(api, &request(&decode(api, &history)));
        let at = list(&history).iter().position(|item| item.to_string().contains("private thought")).unwrap();
        assert_eq!(list(&sent)[at], list(&history)[at]);
    }
}

#[test]
fn a_providers_own_compaction_is_an_instruction_here_and_never_one_elsewhere() {
    for api in [ANTHROPIC, RESPONSES] {
        let messages = decode(api, &histories::whole(api));
        let holder = messages.iter().find(|m| m.content.iter().any(|block| block.opaque_type() == Some("compaction")));
        assert_eq!(holder.unwrap().role, Role::Developer);
        assert_eq!(roles(&context(CHAT, &[holder.unwrap().clone()])), ["user"]);
    }
}

#[test]
fn messages_as_real_files_spell_them_are_read() {
    let messages = decode(
        CHAT,
        &json!([
            { "role": "User", "content": [{ "type": "text", "text": "hi", "cache_control": { "type": "ephemeral" } }] },
            { "role": "ASSISTANT", "tool_calls": [{ "id": 7, "function": { "name": "f", "arguments": { "a": 1 } } }] },
            { "role": "tool", "tool_call_ids": ["7"], "content": { "ok": true } },
            { "role": "assistant", "content": null, "function_call": { "name": "g", "arguments": "" } },
            { "role": "function", "name": "g", "content": null },
        ]),
    );
    let context = context(CHAT, &messages);
    let sent = list(&context);
    assert_eq!(roles(&context), ["user", "assistant", "tool", "assistant", "tool"]);
    assert_eq!(sent[0]["content"], json!([{ "type": "text", "text": "hi" }]));
    assert_eq!(sent[1]["tool_calls"][0]["function"]["arguments"], r#"{"a":1}"#);
    assert_eq!(sent[2], json!({ "role": "tool", "tool_call_id": "7", "content": r#"{"ok":true}"# }));
    assert_ne!(sent[4]["tool_call_id"], "");
    assert_eq!(sent[4]["tool_call_id"], sent[3]["tool_calls"][0]["id"]);
}

#[test]
fn errors_name_the_position_and_the_cause() {
    let user = json!({ "role": "user", "content": "hi" });
    for (api, json, expected) in [
        (CHAT, json!({ "model": "m" }), "expected an array of messages"),
        (CHAT, json!([user, 3]), "messages[1]: expected an object, found a number"),
        (CHAT, json!([{ "content": "hi" }]), "messages[0]: `role` must be a string, but is nothing"),
        (CHAT, json!([{ "role": "robot" }]), "the role \"robot\" is none of"),
        (CHAT, json!([{ "role": "assistant", "tool_calls": [{ "function": {} }] }]), "tool_calls[0]: `name` must be"),
        (ANTHROPIC, json!([{ "role": "user", "content": [{ "type": "text" }] }]), "content[0]: `text` must be"),
        (RESPONSES, json!({ "input": [user, { "type": "function_call" }] }), "input[1]: `name` must be"),
    ] {
        let error = api.decode_messages(&json).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn f27_half_a_surrogate_pair_is_replaced_and_all_else_is_kept() {
    let text: String = parse_json(r#""\ud83d \ud83d\ude00 \\ud83d \ude00""#).unwrap();
    assert_eq!(text, "\u{fffd} 😀 \\ud83d \u{fffd}");
}

#[test]
fn a_tool_is_read_from_the_declaration_of_any_api() {
    let tool = Tool { name: "read".into(), description: "Reads".into(), parameters: json!({ "type": "object" }) };
    let request = Request { tools: vec![tool.clone()], ..request(&[]) };
    for api in Api::ALL {
        assert_eq!(Tool::try_from(body(api, &request)["tools"][0].take()).as_ref(), Ok(&tool));
    }
    assert!(Tool::try_from(json!({ "description": "nameless" })).is_err());
    assert_eq!("XHigh".parse(), Ok(ThinkingLevel::Xhigh));
}
