use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use tersely_formats::wire::ErrorClass::*;
use tersely_formats::wire::classify;

use crate::*;

#[test]
#[ignore = "needs ../shared; tests/run includes it where that exists"]
fn f15_every_collected_error_gets_its_class_and_counts() {
    let rows =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/overflow-errors.jsonl")).unwrap();
    for row in rows.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let (status, message) = (row["status"].as_u64().map(|status| status as u16), row["message"].as_str().unwrap());
        for body in [message.to_owned(), json!({ "error": { "message": message } }).to_string()] {
            let found = classify(status, &body);
            assert_eq!(
                json!([found.class, found.tokens, found.limit]),
                json!([row["class"], row["tokens"], row["limit"]]),
                "{body}"
            );
        }
    }
}

#[test]
fn f15_an_overflow_gives_the_counts_that_it_states() {
    for (body, tokens, limit) in [
        ("Input length (265330) exceeds model's maximum context length (262144).", 265_330, 262_144),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 9000, 8192),
        ("Input length 5000 exceeds the maximum allowed input length of 4,096 tokens.", 5000, 4096),
        ("Prompt has 70,001 tokens, but the configured context size is 65,536 tokens", 70_001, 65_536),
        ("Your request exceeded model token limit: 8192 (requested: 9001)", 9001, 8192),
        ("request (5021 tokens) exceeds the available context size (4096 tokens), try increasing it", 5021, 4096),
        (r#"{"error":{"message":"prompt is too long: 9 tokens \u003e 8 maximum"}}"#, 9, 8),
        (
            r#"{"error":{"message":"Provider returned error","metadata":{"raw":"prompt is too long: 9 tokens > 8 maximum"}}}"#,
            9,
            8,
        ),
        (
            "'max_tokens' is too large: 4000. This model's maximum context length is 8192 tokens and your request has 5000 input tokens",
            9000,
            8192,
        ),
        ("litellm.ContextWindowExceededError: Max Input Tokens=8192, Got=9100", 9100, 8192),
        ("Input prompt (15681 tokens) is too long and exceeds limit of 2560", 15_681, 2560),
        ("The conversation, at 9100 tokens, does not fit in a limit of 8192", 0, 8192),
        ("Your messages (all 40 of them) are larger than the tokens that we can take", 0, 0),
        ("Range of input length should be [1, 30720]", 0, 30_720),
        ("Requested token count exceeds the model's maximum context length of 131072 tokens", 0, 131_072),
        ("Prompt exceeds max length", 0, 0),
        (r#"{"error":{"code":"context_length_exceeded"}}"#, 0, 0),
    ] {
        let found = classify(Some(400), body);
        assert_eq!(
            (found.class, found.tokens.unwrap_or(0), found.limit.unwrap_or(0)),
            (ContextOverflow, tokens, limit),
            "{body}"
        );
    }
}

#[test]
fn f15_nothing_else_is_taken_for_an_overflow() {
    for (status, body, class) in [
        (429, "Too many tokens", RateLimit),
        (400, "Token limit exceeded: 100000 tokens per day", RateLimit),
        (529, r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#, RateLimit),
        (413, "", PayloadTooLarge),
        (400, "decoded body exceeds 50331648 bytes", PayloadTooLarge),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", Signature),
        (400, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.", Signature),
        (400, "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified", Signature),
        (400, "The encrypted content for item rs_1 could not be verified.", Signature),
        (400, "Function call is missing a thought_signature in functionCall parts.", Signature),
        (400, "Item 'fc_1' of type 'function_call' was provided without its required 'reasoning' item", Signature),
        (403, "The request signature we calculated does not match the signature you provided", Other),
        (400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", Other),
        (400, "`max_tokens` must be greater than `thinking.budget_tokens`", Other),
        (500, "context deadline exceeded", Other),
        (504, "The request took too long", Other),
        (400, "messages.3: tool name is too long, in a request of 900 tokens", Other),
        (400, "The request exceeds the number of images allowed. Each takes 85 tokens", PayloadTooLarge),
        (400, "A cached prompt must have more than 1024 tokens", Other),
        (422, r#"{"detail":[{"msg":"Field required","input":"my prompt is too long"}]}"#, Other),
    ] {
        assert_eq!(classify(Some(status), body).class, class, "{body}");
    }
}

#[test]
fn an_output_limit_gives_its_cap_and_a_spent_quota_is_final() {
    for (body, cap) in [
        ("max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens", 8192),
        ("This model supports at most 4096 completion tokens, whereas you provided 6000.", 4096),
        ("The maximum tokens you requested exceeds the model limit of 2048", 2048),
        ("maxOutputTokens value of 9000 but the supported range is from 1 (inclusive) to 8193 (exclusive)", 8192),
    ] {
        let found = classify(Some(400), body);
        assert_eq!((found.class, found.output_cap()), (OutputLimit, Some(cap)), "{body}");
    }
    for (body, is_final) in [
        ("tokens per min (TPM): Limit 300, Requested 301.", true),
        ("tokens per min (TPM): Limit 300, Used 200, Requested 150. Add a payment method at /account/billing", false),
        ("You exceeded your current quota, please check your plan and billing details.", true),
    ] {
        assert_eq!(classify(Some(429), body).is_final(), is_final, "{body}");
    }
}

#[test]
fn a_delay_in_the_body_is_read_unless_the_quota_outlasts_it() {
    let gemini = |quota: &str| {
        let details = json!([{ "violations": [{ "quotaId": quota }] }, { "retryDelay": "34s" }]);
        let message = "You exceeded your current quota, please check your plan and billing details.";
        json!([{ "error": { "code": 429, "message": message, "details": details } }]).to_string()
    };
    for (body, millis, is_final) in [
        (gemini("GenerateRequestsPerMinutePerProjectPerModel"), Some(34_000), false),
        (gemini("GenerateRequestsPerDayPerProjectPerModel-FreeTier"), None, true),
        ("Check your plan and billing details. Please retry in 2.500000001s.".into(), Some(2500), false),
        ("Rate limit reached. Please try again in 7m12.5s.".into(), Some(432_500), false),
        ("Please retry after 20 seconds.".into(), Some(20_000), false),
    ] {
        let found = classify(Some(429), &body);
        assert_eq!((found.retry_after.map(|wait| wait.as_millis()), found.is_final()), (millis, is_final), "{body}");
    }
}

#[test]
fn a_refused_thinking_level_gives_those_that_are_taken() {
    for (body, levels) in [
        ("This model does not support effort level 'xhigh'. Supported levels: high, max.", json!(["high", "max"])),
        (
            "Unsupported value: 'minimal' is not supported with the 'm' model. Supported values are: 'none', and 'low'.",
            json!(["none", "low"]),
        ),
        ("\"llama3\" does not support thinking", json!([])),
        ("Unsupported value: 'temperature' does not support 0.2", Value::Null),
    ] {
        assert_eq!(json!(classify(Some(400), body).thinking_levels()), levels, "{body}");
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_body_gives_one_short_printable_line(
        status in proptest::option::of(0..600_u16),
        words in vec(select(vec![
            "context length ", "is ", "99999999999 ", "4294967295 + ", "4294967295 > ", "0 ", "max_tokens: ", "to 1 (exclusive)",
            "\u{1b}[2J", "漢😀", "\r\n", "{\"error\":", "[", "\"\\ud83d\"", "}", "limit 1, requested ",
        ]), 0..200),
    ) {
        let found = classify(status, &words.concat());
        prop_assert!(found.message.len() <= 1200 && !found.message.contains(char::is_control));
        prop_assert!(found.limit != Some(0) && found.output_cap() != Some(0));
        prop_assert!(found.class == ContextOverflow || found.tokens.is_none());
    }
}
