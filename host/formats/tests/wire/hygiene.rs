use std::collections::HashSet;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;
use tersely_formats::wire::ThinkingLevel;
use tersely_transcript::{Block, Role, ToolCall};

use crate::*;

/// s system, u user, a assistant, c a call and its result, i the same with an image, e with no output.
fn conversation(shape: &str, id: &str) -> Vec<Arc<Message>> {
    let image = Block::Image { data: "AAAA".into(), mime_type: "image/png".into(), extra: Default::default() };
    let round = |output| {
        let call = Block::ToolCall(ToolCall::new(id, "read", json!({})));
        vec![Message::assistant(vec![call]), Message::tool_result(id, output)]
    };
    let messages = shape.chars().flat_map(|letter| match letter {
        's' => vec![Message::new(Role::System, "rule".to_owned())],
        'u' => vec![Message::user("ask")],
        'a' => vec![Message::assistant(vec![Block::text("answer")])],
        'c' => round(vec![Block::text("output")]),
        'i' => round(vec![image.clone()]),
        _ => round(vec![Block::text(" ")]),
    });
    shared(messages.collect())
}

#[test]
fn f14_roles_alternate_after_one_system_message() {
    for (api, shape, expected) in [
        (CHAT, "ssuu", "system user"),
        (CHAT, "uaac", "user assistant tool"),
        (CHAT, "suasu", "system user assistant user"),
        (CHAT, "uiu", "user assistant tool user"),
        (ANTHROPIC, "ssuu", "user"),
        (ANTHROPIC, "uacusu", "user assistant user"),
        (RESPONSES, "ssuac", "system user assistant function_call function_call_output"),
    ] {
        assert_eq!(roles(&body(api, &request(&conversation(shape, "id")))).join(" "), expected, "{api:?} {shape}");
    }
    assert_eq!(roles(&context(CHAT, &conversation("ssuus", "id"))).join(" "), "system system user user system");
}

#[test]
fn f14_anthropic_gets_no_blank_block() {
    let sent = body(ANTHROPIC, &request(&conversation("ue", "id")));
    assert_eq!(list(&sent)[2]["content"], json!([{ "type": "tool_result", "tool_use_id": "id" }]));
}

#[test]
fn images_from_tools_follow_all_the_results_in_chat_completions() {
    let mut messages = conversation("ui", "a");
    Arc::make_mut(&mut messages[1]).content.push(Block::ToolCall(ToolCall::new("b", "read", json!({}))));
    messages.push(Arc::new(Message::tool_result("b", vec![Block::text("output")])));
    let sent = body(CHAT, &request(&messages));
    assert_eq!(roles(&sent), ["user", "assistant", "tool", "tool", "user"]);
    assert_eq!(list(&sent)[4]["content"][1]["image_url"]["url"], "data:image/png;base64,AAAA");
}

#[test]
fn mistral_gets_its_own_kind_of_id_and_no_user_after_a_tool() {
    let sent = body(CHAT, &Request { model: "Devstral-small".into(), ..request(&conversation("ucu", "toolu_01")) });
    assert_eq!(roles(&sent), ["user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(list(&sent)[2]["tool_call_id"].as_str().unwrap().len(), 9);
}

#[test]
fn a_call_that_the_model_botched_is_sent_in_a_form_that_servers_parse() {
    let call = Block::ToolCall(ToolCall::from_text("id", "no such.tool", "{\"cut"));
    let sent = body(CHAT, &request(&shared(vec![Message::assistant(vec![call])])));
    assert_eq!(
        list(&sent)[0]["tool_calls"][0]["function"],
        json!({ "name": "no_such_tool", "arguments": r#"{"input":"{\"cut"}"# })
    );
}

#[test]
fn f10_item_ids_go_when_their_reasoning_does() {
    let mut messages = decode(RESPONSES, &histories::built(RESPONSES, &[(1, "text".into())]));
    assert!(body(RESPONSES, &request(&messages)).to_string().contains("fc_private"));
    Arc::make_mut(&mut messages[2]).content.remove(0);
    assert!(!body(RESPONSES, &request(&messages)).to_string().contains("fc_private"));
}

#[test]
fn f10_anthropic_is_asked_to_think_only_where_it_would_agree() {
    let signed = decode(ANTHROPIC, &histories::built(ANTHROPIC, &[(1, "text".into())]));
    let budget = |tokens: u32| json!({ "type": "enabled", "budget_tokens": tokens });
    for (case, model, messages, max_tokens, expected) in [
        ("a new turn", "claude-haiku-4-5", conversation("u", "id"), None, budget(8192)),
        ("room for a reply", "claude-sonnet-4-20250514", conversation("u", "id"), Some(4000), budget(2976)),
        ("no room", "m", conversation("u", "id"), Some(1500), Value::Null),
        ("a loop that opened with thinking", "m", signed[..5].to_vec(), None, budget(8192)),
        ("a loop that did not", "m", conversation("uc", "id"), None, Value::Null),
        ("a later model", "claude-opus-4-6", conversation("uca", "id"), None, json!({ "type": "adaptive" })),
    ] {
        let thinking = Some(ThinkingLevel::Medium);
        let sent = body(ANTHROPIC, &Request { model: model.into(), max_tokens, thinking, ..request(&messages) });
        assert_eq!((&sent["thinking"], roles(&sent).pop()), (&expected, Some("user")), "{case}");
    }
}

#[test]
fn cache_markers_end_the_system_prompt_and_the_last_two_user_turns() {
    let sent = body(ANTHROPIC, &Request { cache: true, ..request(&conversation("suauc", "id")) });
    let marked = |item: &Value| item.to_string().contains("cache_control");
    assert!(marked(&sent["system"]));
    assert_eq!(list(&sent).iter().map(marked).collect::<Vec<_>>(), [false, false, true, false, true]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn f30_ids_are_valid_and_unique_and_each_request_extends_the_last(
        rounds in vec(("[ucie]{1,3}", "(a|b|functions.ls:1|x{70}|call_1\\|fc_1)"), 1..6),
    ) {
        for api in Api::ALL {
            let (mut messages, mut last) = (conversation("su", ""), Vec::new());
            for (shape, id) in &rounds {
                messages.extend(conversation(&format!("a{shape}"), id));
                let sent = body(api, &request(&messages));
                prop_assert!(list(&sent).starts_with(&last));
                last = list(&sent).clone();

                let decoded = decode(api, &sent);
                let calls: Vec<&str> = decoded.iter().flat_map(|message| message.calls()).map(|call| &*call.id).collect();
                let results: Vec<&str> = decoded.iter().filter_map(|message| message.tool_call_id.as_deref()).collect();
                prop_assert_eq!(&calls, &results);
                prop_assert_eq!(calls.iter().collect::<HashSet<_>>().len(), calls.len());
                prop_assert!(calls.iter().all(|id| id.len() <= 40 && id.chars().all(char::is_alphanumeric)));
            }
        }
    }
}
