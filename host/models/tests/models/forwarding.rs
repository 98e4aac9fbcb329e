use http::{HeaderMap, Method};

use crate::*;

async fn forward(
    models: &Models,
    path: &str,
    headers: &[(&'static str, &str)],
    with_key: bool,
) -> Result<reqwest::Response, ModelError> {
    let headers: HeaderMap =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    models.forward("p", Method::POST, path, headers, r#"{"x":1}"#.into(), with_key).await
}

#[tokio::test]
async fn f28_a_path_lands_under_the_base_with_its_query() {
    let server = Server::scripted(vec![Answer::ok()]).await;
    for (base, path, expected) in [
        ("", "/v1/messages?beta=true&a=%20", "/v1/messages?beta=true&a=%20"),
        ("/v1/", "/v1/chat/completions", "/v1/chat/completions"),
        ("/v1", "/chat/completions", "/v1/chat/completions"),
        ("/v1", "/api/tags", "/api/tags"),
        ("/api/v1", "/v1/models", "/api/v1/models"),
        ("/api/v1", "/api/v1/models", "/api/v1/models"),
        ("/team", "/v1/messages/count_tokens", "/team/v1/messages/count_tokens"),
        ("/team", "/responses", "/team/responses"),
        (
            "/openai",
            "/deployments/d/chat/completions?api-version=2",
            "/openai/deployments/d/chat/completions?api-version=2",
        ),
        (
            "/openai/deployments/d?api-version=1",
            "/v1/chat/completions",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
        ("/team", "/teammate", "/team/teammate"),
        ("/team", "//other/x", "/team/other/x"),
    ] {
        forward(&models(&server, json!({ "baseUrl": base })), path, &[], false).await.unwrap();
        assert_eq!(server.seen().pop().unwrap().path, expected, "{base} {path}");
    }
}

#[tokio::test]
async fn a_path_that_climbs_is_refused() {
    let server = Server::scripted(vec![Answer::ok()]).await;
    let models = models(&server, json!({ "baseUrl": "/team/v1" }));
    for path in ["/../x", "/v1/../../x", "/%2E%2e/x", "/..%2fx", "/..\\x", "/..;/x", "/.\t./x", "/.. "] {
        assert_eq!(forward(&models, path, &[], true).await.unwrap_err(), ModelError::BadPath { provider: "p".into() });
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn f28_headers_pass_except_those_of_one_hop_and_an_error_comes_back_once() {
    let server = Server::scripted(vec![Answer::raw(429, "retry-after: 0\r\n", "the provider's words")]).await;
    let models = models(&server, json!({ "apiKey": KEY, "headers": { "anthropic-beta": "ours" } }));
    let sent = [
        ("authorization", "Bearer theirs"),
        ("anthropic-beta", "unknown"),
        ("host", "tersely"),
        ("connection", "X-Hop"),
        ("x-hop", "1"),
        ("x-tersely-session", "s"),
        ("content-length", "999"),
    ];
    let response = forward(&models, "/v1/messages", &sent, false).await.unwrap();
    assert!(response.headers().contains_key("retry-after") && !response.headers().contains_key("connection"));
    assert_eq!((response.status().as_u16(), &*response.text().await.unwrap()), (429, "the provider's words"));
    forward(&models, "/v1/messages", &sent, true).await.unwrap();

    let [theirs, ours] = &server.seen()[..] else { panic!("a request was repeated") };
    let headers = |seen: &server::Seen| {
        let names = ["authorization", "x-api-key", "anthropic-beta", "x-hop", "x-tersely-session"];
        json!(names.map(|name| seen.headers.get(name)))
    };
    assert_eq!(headers(theirs), json!(["Bearer theirs", null, "unknown", null, null]));
    assert_eq!(headers(ours), json!([null, KEY, "unknown,ours", null, null]));
    assert!(server.url.ends_with(&theirs.headers["host"]) && theirs.body == json!({ "x": 1 }));
}
