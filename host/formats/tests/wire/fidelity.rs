use serde_json::json;
use tersely_transcript::has_large_integer;

use crate::*;

#[test]
fn only_an_integer_beyond_64_bits_is_large() {
    for (json, is_large) in [
        ("[18446744073709551615, -9223372036854775808]", false),
        ("[18446744073709551616]", true),
        (r#"{"a":-9223372036854775809}"#, true),
        ("[0.18446744073709551616000, 184467440737095516160.5, 184467440737095516160e3]", false),
        (r#"["18446744073709551616", "\" 18446744073709551616"]"#, false),
        (r#"["\\", 18446744073709551616]"#, true),
    ] {
        assert_eq!(has_large_integer(json), is_large, "{json}");
    }
}

#[test]
fn calls_that_round_alike_keep_their_own_integers_and_are_stored_on_one_line() {
    let call =
        |id, number| format!("{{\"type\":\"tool_use\",\"id\":\"{id}\",\"name\":\"f\",\"input\":{{\n\"n\":{number}}}}}");
    let numbers = ["18446744073709551617", "18446744073709551618"];
    let json = format!(r#"[{{"role":"assistant","content":[{},{}]}}]"#, call("a", numbers[0]), call("b", numbers[1]));
    let messages = Api::AnthropicMessages.decode_json(&json).unwrap();

    let stored = serde_json::to_string(&messages[0]).unwrap();
    assert_eq!(serde_json::from_str::<Message>(&stored).unwrap().content, messages[0].content);
    assert_eq!(messages[0].calls().count(), 2);
    for (call, number) in messages[0].calls().zip(numbers) {
        assert!(stored.contains(&format!(r#""id":"{}","name":"f","arguments":{{"n":{number}}}"#, call.id)), "{stored}");
        // The proxy's stored ids are hashes of this spelling.
        assert_eq!(call.arguments.to_string(), r#"{"n":1.8446744073709552e+19}"#);
    }
}

#[test]
fn an_empty_message_is_refused_only_if_its_words_are_elsewhere() {
    let call = json!([{ "id": "c", "function": { "name": "f", "arguments": "{}" } }]);
    let [chat, anthropic, responses] = Api::ALL;
    for (api, message, is_read) in [
        (chat, json!({ "role": "assistant", "content": "", "name": "Ann", "finish_reason": "stop" }), true),
        (chat, json!({ "role": "assistant", "content": null, "audio": { "id": "a" } }), true),
        (chat, json!({ "role": "tool", "content": "", "tool_call_id": "c" }), true),
        (chat, json!({ "role": "user", "content": "Hi", "parts": ["Hi"] }), true),
        (chat, json!({ "role": "assistant", "tool_calls": call }), true),
        (anthropic, json!({ "role": "assistant", "tool_calls": call }), false),
        (anthropic, json!({ "role": "system", "content": [], "output_config": { "effort": "low" } }), true),
        (chat, json!({ "role": "tool", "tool_call_id": "c", "output": "Done" }), false),
        (responses, json!({ "type": "function_call_output", "call_id": "c", "output": "" }), true),
        (responses, json!({ "type": "function_call_output", "call_id": "c", "content": "Done" }), false),
    ] {
        assert_eq!(api.decode_messages(&json!([message])).is_ok(), is_read, "{message}");
    }
}
