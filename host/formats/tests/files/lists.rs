use serde_json::{Value, json};
use tersely_formats::files::Format;

use crate::{branch, jsonl, read};

fn chat_call(id: &str, name: &str) -> Value {
    let call = json!({ "id": id, "type": "function", "function": { "name": name, "arguments": "{}" } });
    json!({ "role": "assistant", "content": null, "tool_calls": [call] })
}

pub fn chat() -> Vec<Value> {
    let result = json!({ "role": "tool", "tool_call_id": "c", "content": "ok" });
    vec![json!({ "role": "user", "content": "go" }), chat_call("c", "run"), result]
}

#[test]
fn every_api_is_read_in_every_layout() {
    let go = json!({ "role": "user", "content": "go" });
    let anthropic = vec![
        go.clone(),
        json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": "c", "name": "run", "input": {} }] }),
        json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c", "content": "ok" }] }),
    ];
    let responses = vec![
        go,
        json!({ "type": "function_call", "call_id": "c", "name": "run", "arguments": "{}" }),
        json!({ "type": "function_call_output", "call_id": "c", "output": "ok" }),
    ];
    for (format, list) in
        [(Format::OpenAi, chat()), (Format::Anthropic, anthropic), (Format::OpenAiResponses, responses)]
    {
        let documents = ["messages", "input", "history", "traj"].map(|field| json!({ "info": {}, field: list }));
        let layouts =
            documents.into_iter().chain([json!(list)]).flat_map(|json| [format!("{json}"), format!("{json:#}")]);
        for text in layouts.chain([jsonl(&list)]) {
            let reading = read(&text);
            assert_eq!((reading.format, &*reading.warnings), (format, &[][..]), "{text}");
            assert_eq!(branch(&reading), ["person: go", "assistant: run()", "run: ok"], "{text}");
        }
    }
}

#[test]
fn a_system_prompt_beside_the_list_comes_first() {
    let list = json!([{ "role": "user", "content": "go" }]);
    for (format, body) in [
        (Format::Anthropic, json!({ "system": "Be brief.", "messages": list })),
        (Format::Anthropic, json!({ "system": [{ "type": "text", "text": "Be brief." }], "messages": list })),
        (Format::OpenAiResponses, json!({ "instructions": "Be brief.", "input": list })),
    ] {
        let reading = read(body.to_string());
        assert_eq!((reading.format, branch(&reading)), (format, vec!["system: Be brief.".into(), "person: go".into()]));
    }
}

#[test]
fn f01_results_find_their_calls_in_an_agents_log() {
    let result = |text| json!({ "role": "tool", "tool_call_ids": ["same"], "content": text, "agent": "main" });
    let reading = read(
        json!({ "history": [chat_call("same", "a"), result(""), chat_call("same", "b"), result("B")] }).to_string(),
    );
    assert_eq!(branch(&reading), ["assistant: a()", "a: ", "assistant: b()", "b: B"]);
    assert!(!json!(reading.transcript.entries()).to_string().contains("main"));
}

#[test]
fn a_bad_message_is_reported_and_the_rest_read() {
    let list =
        json!([{ "role": "user", "content": "one" }, { "role": "oracle" }, { "role": "user", "content": "two" }]);
    for (text, place) in [(format!("{list:#}"), "line 6: "), (json!({ "messages": list }).to_string(), "message 2 ")] {
        let reading = read(text);
        assert_eq!(branch(&reading), ["person: one", "person: two"]);
        assert!(reading.warnings[0].to_string().starts_with(place), "{:?}", reading.warnings);
    }
}

#[test]
fn a_block_of_an_unknown_type_is_reported_and_keeps_its_text() {
    for (field, beside) in [("messages", "system"), ("messages", "model"), ("input", "model")] {
        let said = |block| json!({ "role": "user", "content": [block] });
        let misspelt = said(json!({ "type": "txet", "text": "go" }));
        let result = said(json!({ "type": "tool_reslt", "content": "ok" }));
        let own = said(json!({ "type": "web_search_tool_result", "content": [] }));
        let reading = read(json!({ beside: "s", field: [misspelt, misspelt, result, own] }).to_string());
        assert_eq!(branch(&reading).iter().filter(|line| *line == "person: go").count(), 2);
        let warnings: Vec<_> = reading.warnings.iter().map(ToString::to_string).collect();
        assert!(matches!(&warnings[..], [a, b] if a.contains("tool_reslt") && b.contains("txet")), "{warnings:?}");
    }
}
