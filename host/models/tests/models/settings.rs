use tersely_models::ModelsSettings;

use crate::*;

#[test]
fn predefined_providers_need_their_key_only_at_their_own_address() {
    let moved = json!({ "openai": { "baseUrl": "http://127.0.0.1:1" }, "anthropic": { "apiKey": "${THE_KEY}" } });
    for (providers, expected) in [(json!({}), [false, false, true]), (moved, [true; 3])] {
        let models = configured(json!({ "providers": providers })).unwrap();
        assert_eq!(
            ["openai/m", "anthropic/m", "ollama/m"].map(|name| models.target(name).unwrap().has_credentials()),
            expected
        );
    }
    assert!(!configured(json!({ "mode": "replace" })).unwrap().has_provider("openai"));
}

#[tokio::test]
async fn a_missing_variable_is_named_before_anything_is_sent() {
    let server = Server::scripted(vec![Answer::ok()]).await;
    let error = call(&models(&server, json!({ "apiKey": "${UNSET}" }))).await.0.unwrap_err();
    assert_eq!(error.to_string(), "provider `p` needs a key, and UNSET is not set");
    assert!(server.seen().is_empty());
}

#[test]
fn a_model_id_may_hold_slashes_and_a_bad_name_gets_a_hint() {
    let models = configured(json!({})).unwrap();
    let target = models.target("ollama/hf.co/a/b:q4").unwrap();
    assert_eq!((target.provider(), target.id()), ("ollama", "hf.co/a/b:q4"));
    for (name, hint) in [("gpt-4o", "provider/id"), ("openai/", "provider/id"), ("opnai/m", "ollama, openai")] {
        assert!(models.target(name).unwrap_err().hint().contains(hint), "{name}");
    }
}

#[test]
fn a_bad_setting_is_named_and_no_key_is_shown() {
    let url = "http://127.0.0.1:1";
    for (provider, key) in [
        (json!({}), "baseUrl"),
        (json!({ "baseUrl": "localhost:8080" }), "baseUrl"),
        (json!({ "baseUrl": format!("http://me:{KEY}@127.0.0.1:1") }), "baseUrl"),
        (json!({ "baseUrl": url, "apiKey": format!("{KEY}\n{KEY}") }), "apiKey"),
        (json!({ "baseUrl": url, "headers": { "a b": KEY } }), "headers"),
        (json!({ "baseUrl": url, "timeoutSeconds": 0 }), "timeoutSeconds"),
        (json!({ "baseUrl": url, "models": [{ "id": "m", "contextWindow": 0 }] }), "models[0].contextWindow"),
    ] {
        let error = configured(json!({ "providers": { "p": provider } })).unwrap_err().to_string();
        assert!(error.starts_with(&format!("`models.providers.p.{key}`")) && !error.contains(KEY), "{error}");
    }
    let settings: ModelsSettings = serde_json::from_value(json!({ "providers": { "p": { "apiKey": KEY } } })).unwrap();
    assert!(!format!("{settings:?}").contains(KEY));
}
