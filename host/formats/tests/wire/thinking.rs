use serde_json::json;
use tersely_formats::wire::ThinkingLevel::*;
use tersely_formats::wire::{Inbound, claude_version, interruption, without_reasoning};

use crate::*;

#[test]
fn a_level_is_clamped_down_where_it_can_be_and_never_to_no_thinking() {
    for (asked, supported, expected) in [
        (Xhigh, &[Low, High, Max][..], High),
        (Max, &[Low, Xhigh], Xhigh),
        (Minimal, &[Disabled, Low, High], Low),
        (Disabled, &[Disabled, Low], Disabled),
        (Disabled, &[Medium, High], Medium),
        (High, &[Disabled], Off),
        (Off, &[Low], Off),
    ] {
        assert_eq!(asked.clamped_to(supported), expected, "{asked:?} in {supported:?}");
    }
}

#[test]
fn a_clients_level_is_read_in_each_api() {
    for (api, mut request, expected) in [
        (CHAT, json!({ "reasoning_effort": "none" }), Some(Disabled)),
        (RESPONSES, json!({ "reasoning": { "effort": "max" } }), Some(Max)),
        (RESPONSES, json!({ "reasoning": { "effort": "unheard-of" } }), None),
        (ANTHROPIC, json!({ "thinking": { "type": "adaptive" }, "output_config": { "effort": "low" } }), Some(Low)),
        (ANTHROPIC, json!({ "thinking": { "type": "enabled", "budget_tokens": 10_000 } }), Some(Medium)),
        (ANTHROPIC, json!({}), None),
    ] {
        request[if api == RESPONSES { "input" } else { "messages" }] = json!([]);
        let request = request.to_string();
        assert_eq!(Inbound::parse(api, request.as_bytes()).unwrap().thinking_level(), expected, "{request}");
    }
}

#[test]
fn a_date_is_no_part_of_claudes_version() {
    for (id, version) in [
        ("claude-sonnet-4-20250514", Some((4, 0))),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", Some((4, 5))),
        ("anthropic/claude-opus-4.6", Some((4, 6))),
        ("claude-opus-5", Some((5, 0))),
        ("claude-3-7-sonnet-20250219", None),
    ] {
        assert_eq!(claude_version(id), version, "{id}");
    }
}

#[test]
fn reasoning_is_removed_however_it_is_marked() {
    for text in [
        "<think>hm</think>\n## Notes",
        "<THINKING>hm\n## Draft</think>## Notes",
        "## Draft\nhm\n</think>\n\n## Notes",
        "hm.</think>## Notes",
        "## Draft\nhm.</think>\n## Notes",
        "Sure. <think>hm</think>\n## Notes",
        "hm\n```\nhm</think>\n## Notes",
        "<reason>They use <think> tags.</reason>\n## Notes",
        "<seed:think>hm</seed:think>\n<reasoning>more</reasoning>\n## Notes",
        "[THINK]hm[/THINK]## Notes",
        "◁think▷hm◁/think▷## Notes",
        "<|START_THINKING|>hm<|END_THINKING|>## Notes",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>## Notes",
        "## Notes\n<think>and now, cut o",
    ] {
        assert_eq!(without_reasoning(text), "## Notes", "{text}");
    }
    assert_eq!(without_reasoning("<think>never closed"), "");
}

#[test]
fn a_mark_that_is_only_talked_about_stays() {
    for text in [
        "The parser drops <think> and </think> now.",
        "It fails on `</think>` alone.",
        "## Notes\n<analysis>\nkept",
        "## Done\n- We strip </think>\n## Open",
        "## Open\n- Handle a lone </think>\n- Ship",
        "Sample:\n```\n<think>\nhm\n</think>\n```\nEnd",
    ] {
        assert_eq!(without_reasoning(text), text);
    }
}

#[test]
fn a_refusal_is_told_from_an_unusual_name_for_a_normal_end() {
    let chat = |message: Value, reason: &str| json!({ "choices": [{ "message": message, "finish_reason": reason }] });
    let declined = json!({ "role": "assistant", "content": [{ "type": "refusal", "refusal": "No." }] });
    for (api, reply, expected) in [
        (CHAT, chat(json!({ "content": "Half" }), "content_filter"), Some("content_filter")),
        (CHAT, chat(json!({ "refusal": "No." }), "stop"), Some("refusal")),
        (CHAT, chat(json!({ "content": "All", "refusal": null }), "eos_token"), None),
        (ANTHROPIC, json!({ "content": [], "stop_reason": "refusal" }), Some("refusal")),
        (RESPONSES, json!({ "status": "completed", "output": [declined] }), Some("refusal")),
    ] {
        assert_eq!(interruption(&api.decode_reply(reply.to_string().as_bytes()).unwrap()), expected, "{reply}");
    }
}

#[test]
fn streamed_reasoning_details_are_joined_by_block() {
    let text = |text: &str| json!({ "type": "reasoning.text", "index": 0, "text": text });
    let signed =
        |text: &str, signature| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let encrypted = |data| json!({ "type": "reasoning.encrypted", "index": 0, "data": data });
    let mut assembler = CHAT.assembler();
    for piece in [text("a"), text("b"), signed("", "s1"), signed("c", "s2"), encrypted("x"), encrypted("y")] {
        assembler.feed(&json!({ "choices": [{ "delta": { "reasoning_details": [piece] } }] }).to_string()).unwrap();
    }
    assembler.feed(r#"{"choices":[{"delta":{"content":"ok"},"finish_reason":"stop"}]}"#).unwrap();
    let sent = context(CHAT, &shared(vec![assembler.finish().unwrap()]));
    let expected = json!([signed("ab", "s1"), signed("c", "s2"), encrypted("x"), encrypted("y")]);
    assert_eq!(sent["messages"][0]["reasoning_details"], expected);
}
