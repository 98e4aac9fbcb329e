use proptest::prelude::*;
use serde_json::json;
use tersely_formats::wire::{Delta, ErrorClass, ReplyError};
use tersely_transcript::StopReason;

use crate::*;

fn chunk(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

fn call_chunk(call: Value) -> Value {
    chunk(json!({ "tool_calls": [call] }))
}

/// One reply's events, of which only the last ends it, and the same reply as a client sends it back.
fn stream(api: Api) -> (Vec<Value>, Value) {
    match api {
        CHAT => {
            let usage = json!({ "prompt_tokens": 30, "completion_tokens": 5, "prompt_tokens_details": { "cached_tokens": 20 } });
            let events = vec![
                chunk(json!({ "role": "assistant", "content": "", "reasoning_content": "hm" })),
                chunk(json!({ "content": "Hé" })),
                chunk(json!({ "content": "llo", "refusal": null })),
                call_chunk(json!({ "index": 0, "id": "a", "type": "function", "function": { "name": "read" } })),
                call_chunk(json!({ "index": 1, "id": "b", "function": { "name": "list", "arguments": "{" } })),
                call_chunk(json!({ "index": 0, "id": "", "function": { "name": "read", "arguments": "{\"n\":" } })),
                call_chunk(json!({ "index": 1, "function": { "arguments": "}" } })),
                call_chunk(json!({ "index": 0, "function": { "name": null, "arguments": " 1}" } })),
                json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }], "usage": usage }),
            ];
            let call = |id, name, arguments| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
            let calls = [call("a", "read", "{\"n\": 1}"), call("b", "list", "{}")];
            (
                events,
                json!([{ "role": "assistant", "content": "Héllo", "reasoning_content": "hm", "tool_calls": calls }]),
            )
        }
        ANTHROPIC => {
            let start =
                |index, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
            let delta = |index, kind, key: &str, piece| json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, key: piece } });
            let call = |id, name, input| json!({ "type": "tool_use", "id": id, "name": name, "input": input });
            let events = vec![
                json!({ "type": "message_start", "message": { "usage": { "input_tokens": 10, "cache_read_input_tokens": 20 } } }),
                start(0, json!({ "type": "thinking", "thinking": "", "signature": "" })),
                delta(0, "thinking_delta", "thinking", "hm"),
                delta(0, "signature_delta", "signature", "sig"),
                start(1, json!({ "type": "text", "text": "Hé" })),
                json!({ "type": "ping" }),
                delta(1, "text_delta", "text", "llo"),
                start(2, call("a", "read", json!({}))),
                delta(2, "input_json_delta", "partial_json", "{\"n\":"),
                delta(2, "input_json_delta", "partial_json", " 1}"),
                start(3, call("b", "list", json!({}))),
                json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "input_tokens": null, "output_tokens": 5 } }),
                json!({ "type": "message_stop" }),
            ];
            let thinking = json!({ "type": "thinking", "thinking": "hm", "signature": "sig" });
            let content = [
                thinking,
                json!({ "type": "text", "text": "Héllo" }),
                call("a", "read", json!({ "n": 1 })),
                call("b", "list", json!({})),
            ];
            (events, json!([{ "role": "assistant", "content": content }]))
        }
        RESPONSES => {
            let items = [
                json!({ "type": "reasoning", "summary": [{ "type": "summary_text", "text": "hm" }], "encrypted_content": "sig" }),
                json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Héllo" }] }),
                json!({ "type": "function_call", "call_id": "a", "name": "read", "arguments": "{\"n\": 1}" }),
                json!({ "type": "function_call", "call_id": "b", "name": "list", "arguments": "{}" }),
            ];
            let usage =
                json!({ "input_tokens": 30, "output_tokens": 5, "input_tokens_details": { "cached_tokens": 20 } });
            let mut events = vec![
                json!({ "type": "response.created", "response": { "status": "in_progress", "error": null } }),
                json!({ "type": "response.reasoning_summary_text.delta", "delta": "hm" }),
                json!({ "type": "response.output_text.delta", "delta": "Hé" }),
                json!({ "type": "response.output_text.delta", "delta": "llo" }),
            ];
            events.extend(
                [0, 1, 3, 2]
                    .map(|at| json!({ "type": "response.output_item.done", "output_index": at, "item": items[at] })),
            );
            events.push(json!({ "type": "response.completed", "response": { "output": [], "usage": usage } }));
            (events, json!(items))
        }
    }
}

fn assemble(api: Api, events: &[Value]) -> (Vec<Delta>, Result<Message, ReplyError>) {
    let mut assembler = api.assembler();
    let deltas = events.iter().flat_map(|event| assembler.feed(&event.to_string()).unwrap_or_default()).collect();
    (deltas, assembler.finish())
}

#[test]
fn f29_a_streamed_reply_equals_the_one_that_the_client_sends_back() {
    for api in Api::ALL {
        let (events, echoed) = stream(api);
        let (deltas, reply) = assemble(api, &events);
        let reply = reply.unwrap();
        assert_eq!(deltas, [Delta::Thinking("hm".into()), Delta::Text("Hé".into()), Delta::Text("llo".into())]);
        assert_eq!(reply.content, decode(api, &echoed)[0].content, "{api:?}");
        let usage = reply.usage.unwrap();
        assert_eq!(
            (usage.input, usage.cache_read, usage.output, reply.stop_reason),
            (10, 20, 5, Some(StopReason::ToolUse))
        );
    }
}

#[test]
fn f29_a_stream_cut_anywhere_is_a_failure() {
    for api in Api::ALL {
        let events = stream(api).0;
        for end in 0..events.len() {
            assert_eq!(assemble(api, &events[..end]).1, Err(ReplyError::Cut), "{api:?} {end}");
        }
    }
}

#[test]
fn f29_an_error_after_200_is_a_failure_even_if_the_stream_then_ends_well() {
    let failed = json!({ "status": "failed", "error": { "code": "context_length_exceeded", "message": "No." } });
    for (api, error, class) in [
        (CHAT, json!({ "error": { "code": 429, "message": "Later." } }), ErrorClass::RateLimit),
        (CHAT, json!({ "choices": [{ "finish_reason": "error" }] }), ErrorClass::Other),
        (
            ANTHROPIC,
            json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Busy" } }),
            ErrorClass::RateLimit,
        ),
        (RESPONSES, json!({ "type": "error", "code": "server_error", "message": "Oops" }), ErrorClass::Other),
        (RESPONSES, json!({ "type": "response.failed", "response": failed }), ErrorClass::ContextOverflow),
    ] {
        let mut events = stream(api).0;
        events.insert(3, error.clone());
        for reply in [assemble(api, &events).1, api.decode_reply(error.to_string().as_bytes())] {
            assert!(matches!(&reply, Err(ReplyError::Refused(refusal)) if refusal.class == class), "{reply:?}");
        }
    }
}

#[test]
fn f29_calls_that_share_an_index_or_have_none_stay_apart() {
    for index in [json!(0), Value::Null] {
        let call = |id| call_chunk(json!({ "index": index, "id": id, "function": { "name": "f", "arguments": "{}" } }));
        let reply =
            assemble(CHAT, &[call("a"), call("b"), json!({ "choices": [{ "finish_reason": "tool_calls" }] })]).1;
        assert_eq!(reply.unwrap().calls().map(|call| &call.id).collect::<Vec<_>>(), ["a", "b"]);
    }
}

#[test]
fn f03_a_length_stop_is_reported() {
    for (api, reply) in [
        (CHAT, json!({ "choices": [{ "message": { "content": "x" }, "finish_reason": "length" }] })),
        (ANTHROPIC, json!({ "content": [], "stop_reason": "max_tokens" })),
        (
            RESPONSES,
            json!({ "output": [], "status": "incomplete", "incomplete_details": { "reason": "max_output_tokens" } }),
        ),
    ] {
        assert_eq!(api.decode_reply(reply.to_string().as_bytes()).unwrap().stop_reason, Some(StopReason::Length));
        assert!(matches!(api.decode_reply(b"{}"), Err(ReplyError::Malformed(_))));
    }
}

/// Replaces the value that `path` leads to, or the last one on the way.
fn damage(value: &mut Value, path: &[usize], with: Value) {
    let children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    let count = children.len().max(1);
    match path.first().and_then(|step| children.into_iter().nth(step % count)) {
        Some(child) => damage(child, &path[1..], with),
        None => *value = with,
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn damaged_input_gives_an_error_or_messages_that_every_api_can_encode(
        path in proptest::collection::vec(0..60_usize, 2..8),
        with in proptest::sample::select(vec![json!(null), json!(u64::MAX), json!(-1), json!("x"), json!([]), json!([[1]]), json!({})]),
    ) {
        for api in Api::ALL {
            let (mut events, mut history) = (json!(stream(api).0), histories::whole(api));
            damage(&mut events, &path, with.clone());
            damage(&mut history, &path, with.clone());
            let mut messages = api.decode_messages(&history).unwrap_or_default();
            messages.extend(assemble(api, events.as_array().unwrap()).1);
            let request = Request { cache: true, ..request(&shared(messages)) };
            for to in Api::ALL {
                prop_assert!(!body(to, &request).to_string().contains("$tersely"));
            }
        }
    }
}
