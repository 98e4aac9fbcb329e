//! Conversations in each API that use its odd corners. Whatever only that API may see holds "private".

use serde_json::{Value, json};
use tersely_formats::wire::Api;

/// A request's system prompt and opening, and exchanges that may follow it in any order.
pub fn of(api: Api, text: &str, n: usize) -> (Value, Vec<Value>) {
    let (a, b) = (format!("call_a{n}"), format!("call_b{n}"));
    match api {
        Api::OpenAiCompletions => chat(text, &a, &b),
        Api::AnthropicMessages => anthropic(text, &a, &b),
        Api::OpenAiResponses => responses(text, &a, &b),
    }
}

/// The opening, and then the exchanges that `picks` choose, each with its own text.
pub fn built(api: Api, picks: &[(usize, String)]) -> Value {
    let mut history = of(api, "Hello", 0).0;
    for (n, (pick, text)) in picks.iter().enumerate() {
        let exchanges = of(api, text, n).1;
        let exchange = exchanges[pick % exchanges.len()].as_array().unwrap();
        history["messages"].as_array_mut().unwrap().extend(exchange.iter().cloned());
    }
    history
}

pub fn whole(api: Api) -> Value {
    built(api, &(0..of(api, "", 0).1.len()).map(|pick| (pick, "text".to_owned())).collect::<Vec<_>>())
}

fn chat(text: &str, a: &str, b: &str) -> (Value, Vec<Value>) {
    let opening = json!({ "messages": [
        { "role": "system", "content": "Be brief." },
        { "role": "developer", "content": [{ "type": "text", "text": "Use tools." }] },
        { "role": "user", "content": text, "name": "private-ann" },
    ]});
    let exchanges = vec![
        json!([
            { "role": "assistant", "content": text, "refusal": null, "x-private": { "a": [1.5] } },
            { "role": "user", "content": [
                { "type": "text", "text": text, "private": true },
                { "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA", "detail": "private" } },
                { "type": "image_url", "image_url": { "url": "https://example.com/a.png" } },
                { "type": "file", "file": { "file_id": "private" } },
            ]},
        ]),
        json!([
            { "role": "assistant", "content": null, "reasoning_content": "private thought", "tool_calls": [
                { "id": a, "type": "function", "function": { "name": "read", "arguments": "{ \"n\": 1.0 }" },
                  "extra_content": { "google": { "thought_signature": "private" } } },
                { "id": b, "type": "custom", "custom": { "name": "patch", "input": text } },
            ]},
            { "role": "tool", "tool_call_id": a, "content": "", "name": "private" },
            { "role": "tool", "tool_call_id": b, "content": [{ "type": "text", "text": text }] },
        ]),
        json!([
            { "role": "assistant", "content": text, "reasoning": "private",
              "reasoning_details": [{ "type": "reasoning.encrypted", "data": "private" }],
              "tool_calls": [{ "id": a, "type": "function", "function": { "name": "run", "arguments": "{\"cut" } }] },
            { "role": "tool", "tool_call_id": a, "content": text },
            { "role": "system", "content": text },
            { "role": "user", "content": text },
        ]),
    ];
    (opening, exchanges)
}

fn anthropic(text: &str, a: &str, b: &str) -> (Value, Vec<Value>) {
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "AAAA" } });
    let opening = json!({ "system": [{ "type": "text", "text": "Be brief." }], "messages": [{ "role": "user", "content": text }] });
    let exchanges = vec![
        json!([
            { "role": "assistant", "content": [
                { "type": "server_tool_use", "id": "private", "name": "web_search", "input": { "query": "q" } },
                { "type": "web_search_tool_result", "tool_use_id": "private", "content": [] },
                { "type": "text", "text": text, "citations": [{ "encrypted_index": "private" }] },
            ]},
            { "role": "user", "content": [
                image,
                { "type": "image", "source": { "type": "url", "url": "https://example.com/a.png" } },
                { "type": "document", "source": { "type": "file", "file_id": "private" } },
            ]},
        ]),
        json!([
            { "role": "assistant", "content": [
                { "type": "thinking", "thinking": "private thought", "signature": "private" },
                { "type": "redacted_thinking", "data": "private" },
                { "type": "tool_use", "id": a, "name": "read", "input": { "path": text }, "caller": { "type": "private" } },
                { "type": "tool_use", "id": b, "name": "look", "input": {} },
            ]},
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": a, "content": text, "is_error": true, "toolset_name": "private" },
                { "type": "tool_result", "tool_use_id": b, "content": [image, { "type": "text", "text": text }] },
                { "type": "text", "text": text },
            ]},
        ]),
        json!([
            { "role": "assistant", "content": [
                { "type": "compaction", "content": "What happened", "encrypted_content": "private" },
                { "type": "tool_use", "id": a, "name": "run", "input": {} },
            ]},
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": a }] },
        ]),
        json!([{ "role": "assistant", "content": text }, { "role": "user", "content": text }]),
    ];
    (opening, exchanges)
}

fn responses(text: &str, a: &str, b: &str) -> (Value, Vec<Value>) {
    let opening = json!({ "messages": [
        { "role": "developer", "content": "Be brief." },
        { "type": "message", "role": "user", "content": [{ "type": "input_text", "text": text }] },
    ]});
    let said = json!({ "type": "output_text", "text": text, "annotations": [{ "file_id": "private" }] });
    let exchanges = vec![
        json!([
            { "type": "web_search_call", "id": "private", "status": "completed" },
            { "type": "message", "id": "private", "role": "assistant", "phase": "commentary", "content": [said, said] },
            { "type": "message", "role": "assistant", "content": [{ "type": "refusal", "refusal": "No." }] },
            { "role": "assistant", "content": text },
            { "role": "user", "content": [
                { "type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "private" },
                { "type": "input_image", "image_url": "https://example.com/a.png" },
                { "type": "input_file", "file_id": "private" },
            ]},
        ]),
        json!([
            { "type": "reasoning", "id": "rs_private", "summary": [{ "type": "summary_text", "text": "private thought" }],
              "encrypted_content": "private" },
            { "type": "function_call", "id": "fc_private", "call_id": a, "name": "read", "arguments": "{ }" },
            { "type": "custom_tool_call", "call_id": b, "name": "patch", "input": text, "status": "private" },
            { "type": "function_call_output", "call_id": a, "output": [{ "type": "input_text", "text": text }] },
            { "type": "custom_tool_call_output", "call_id": b, "output": text },
        ]),
        json!([
            { "type": "shell_call", "call_id": a, "action": { "commands": [text] } },
            { "type": "computer_call", "call_id": b, "action": { "type": "screenshot" } },
            { "type": "shell_call_output", "call_id": a, "output": [{ "stdout": text, "stderr": "" }] },
            { "type": "computer_call_output", "call_id": b,
              "output": { "type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA" } },
        ]),
        json!([{ "type": "compaction", "encrypted_content": "private" }, { "role": "user", "content": text }]),
    ];
    (opening, exchanges)
}
