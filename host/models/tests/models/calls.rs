use std::time::{Duration, Instant};

use http::HeaderMap;
use tersely_formats::wire::{Api, ErrorClass, ThinkingLevel};
use tersely_models::ReplyTap;
use tersely_transcript::{Block, Role};

use crate::*;

#[tokio::test]
async fn f25_a_keyless_server_is_called_with_no_key_and_its_reply_says_who_wrote_it() {
    let whole = Answer::json(json!({ "choices": [{ "message": { "content": "ok" } }] }));
    for answer in [Answer::ok(), Answer::ok().then_stall(), whole] {
        let server = Server::scripted(vec![answer]).await;
        let (reply, delivered) = call(&models(&server, json!({}))).await;
        let reply = reply.unwrap();
        assert_eq!((&*reply.text(), &*delivered), ("ok", "ok"));
        assert_eq!([reply.api, reply.provider, reply.model].map(Option::unwrap), ["openai-completions", "p", "m"]);
        assert!(!server.seen()[0].headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn each_api_gets_its_path_and_its_header_and_errors_never_show_the_key() {
    let bearer = format!("Bearer {KEY}");
    for (mut provider, path, header, value) in [
        (json!({}), "/v1/chat/completions", "authorization", &*bearer),
        (json!({ "baseUrl": "/v1beta/openai/" }), "/v1beta/openai/chat/completions", "authorization", &bearer),
        (json!({ "baseUrl": "/v1", "api": "openai-responses" }), "/v1/responses", "authorization", &bearer),
        (
            json!({ "baseUrl": "?api-version=1" }),
            "/openai/deployments/m/chat/completions?api-version=1",
            "api-key",
            KEY,
        ),
        (
            json!({ "baseUrl": "/openai/deployments/d?api-version=1", "auth": "token" }),
            "/openai/deployments/d/chat/completions?api-version=1",
            "authorization",
            &bearer,
        ),
        (
            json!({ "baseUrl": "/openai/deployments/d?api-version=1", "api": "openai-responses" }),
            "/openai/responses?api-version=1",
            "api-key",
            KEY,
        ),
        (json!({ "baseUrl": "/v1", "api": "anthropic-messages" }), "/v1/messages", "x-api-key", KEY),
        (
            json!({ "baseUrl": "/v1/me", "api": "anthropic-messages", "authHeader": true }),
            "/v1/me/v1/messages",
            "authorization",
            &bearer,
        ),
    ] {
        let server = Server::scripted(vec![Answer::error(401, &format!("Incorrect API key: {KEY}."))]).await;
        provider["apiKey"] = "${THE_KEY}".into();
        let models = models(&server, provider);
        let error = call(&models).await.0.unwrap_err();
        assert_eq!(error.to_string(), "`p/m` refused the request (401): Incorrect API key: <key>.");
        assert_eq!(error.hint(), "check `models.providers.p.apiKey`");
        assert!(!format!("{models:?} {error:?}").contains(KEY));
        assert_eq!((&*server.seen()[0].path, &*server.seen()[0].headers[header]), (path, value));
    }
}

#[tokio::test]
async fn f15_only_what_may_pass_is_tried_again() {
    let elsewhere = Server::scripted(vec![Answer::ok()]).await;
    for (case, first, calls) in [
        ("a rate limit", Answer::error(429, "Slow down"), 2),
        ("a server error", Answer::error(503, ""), 2),
        ("a date gone by", Answer::raw(429, "retry-after: Wed, 21 Oct 2015 07:28:00 GMT\r\n", ""), 2),
        ("a cut before any text", Answer::stream("", ""), 2),
        ("an error before any text", Answer::stream("", "data: {\"error\":\"busy\"}\n\n"), 2),
        ("told to", Answer::raw(400, "x-should-retry: true\r\nretry-after: 0\r\n", ""), 2),
        ("told not to", Answer::raw(503, "x-should-retry: false\r\n", ""), 1),
        ("a long wait in the body", Answer::raw(429, "", "Please retry in 600s."), 1),
        ("a long wait", Answer::raw(429, "retry-after: 86400\r\n", ""), 1),
        ("a date far ahead", Answer::raw(429, "retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n", ""), 1),
        ("more than the whole quota", Answer::error(429, "TPM: Limit 10, Requested 11"), 1),
        ("an overflow with status 500", Answer::error(500, "context length exceeded"), 1),
        ("a bad request", Answer::error(400, "No"), 1),
        ("a redirect", Answer::raw(307, &format!("location: {}\r\n", elsewhere.url), ""), 1),
        ("a web page", Answer::raw(200, "content-type: text/html\r\n", "<html>"), 1),
    ] {
        let server = Server::scripted(vec![first, Answer::ok()]).await;
        let reply = call(&models(&server, json!({}))).await.0;
        assert_eq!((server.seen().len(), reply.is_ok()), (calls, calls == 2), "{case}");
    }
}

#[tokio::test]
async fn retries_wait_as_long_as_asked_and_then_end() {
    let server =
        Server::scripted(vec![Answer::raw(429, "retry-after-ms: 300\r\n", ""), Answer::error(429, "Still busy")]).await;
    let start = Instant::now();
    let error = call(&models(&server, json!({}))).await.0.unwrap_err();
    assert!(start.elapsed() >= Duration::from_millis(300));
    assert_eq!((error.refusal().unwrap().class, server.seen().len()), (ErrorClass::RateLimit, 4));
}

#[tokio::test]
async fn f24_f29_a_reply_that_breaks_off_after_text_fails_and_is_not_repeated() {
    for (ending, expected) in
        [("", "broke off"), ("data: {\"choi", "broke off"), ("error: {\"message\":\"boom\"}\n\n", "boom")]
    {
        let server = Server::scripted(vec![Answer::stream("half", ending), Answer::ok()]).await;
        let (reply, delivered) = call(&models(&server, json!({}))).await;
        assert!(reply.unwrap_err().to_string().contains(expected));
        assert_eq!((&*delivered, server.seen().len()), ("half", 1));
    }
}

#[tokio::test]
async fn f07_silence_times_out_and_a_dropped_call_closes_its_connection() {
    let server = Server::scripted(vec![Answer::stream("half", "").then_stall()]).await;
    let error = call(&models(&server, json!({ "timeoutSeconds": 1 }))).await.0.unwrap_err();
    assert_eq!(error, ModelError::TimedOut { model: "p/m".into(), seconds: 1 });
    server.left.notified().await;

    let (models, began) = (models(&server, json!({})), tokio::sync::Notify::new());
    let (target, mut on_delta) = (models.target("p/m").unwrap(), |_| began.notify_one());
    tokio::select! {
        reply = models.complete(&target, hello(), &mut on_delta) => panic!("{reply:?}"),
        () = began.notified() => {}
    }
    tokio::time::timeout(Duration::from_secs(10), server.left.notified()).await.unwrap();
}

#[tokio::test]
async fn a_dead_server_is_named() {
    // Bound but not listening, so that the port is refused and stays this test's.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let error = call(&configured(json!({ "providers": { "p": { "baseUrl": url } } })).unwrap()).await.0.unwrap_err();
    assert!(error.to_string().starts_with(&format!("cannot reach provider `p` at {url}: ")), "{error}");
}

#[tokio::test]
async fn the_output_limit_and_its_name_are_corrected_once_and_remembered() {
    let server = Server::scripted(vec![
        Answer::error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        Answer::error(400, "max_tokens is too large: 9000. This model supports at most 4096 completion tokens"),
        Answer::ok(),
    ])
    .await;
    let models = models(&server, json!({}));
    call(&models).await.0.unwrap();
    call(&models).await.0.unwrap();
    let sent: Vec<_> =
        server.seen().iter().map(|s| json!([s.body["max_tokens"], s.body["max_completion_tokens"]])).collect();
    assert_eq!(json!(sent), json!([[9000, null], [null, 9000], [null, 4096], [null, 4096]]));
}

#[tokio::test]
async fn a_model_is_not_sent_what_its_settings_say_it_cannot_take() {
    let server = Server::scripted(vec![Answer::ok()]).await;
    let models =
        models(&server, json!({ "models": [{ "id": "m", "reasoning": false, "input": ["text"], "maxTokens": 100 }] }));
    let image = Block::Image { data: "AAAA".into(), mime_type: "image/png".into(), extra: Default::default() };
    let messages = vec![Arc::new(Message::new(Role::User, vec![image]))];
    let request = Request { messages, thinking: Some(ThinkingLevel::High), ..hello() };
    models.complete(&models.target("p/m").unwrap(), request, &mut |_| {}).await.unwrap();
    let body = &server.seen()[0].body;
    assert_eq!((&body["max_tokens"], body.get("reasoning_effort")), (&json!(100), None));
    assert!(body["messages"][0]["content"].is_string());
}

#[tokio::test]
async fn a_callers_credentials_take_the_place_of_all_the_configured_ones() {
    let server = Server::scripted(vec![Answer::ok()]).await;
    let models = models(&server, json!({ "apiKey": KEY, "headers": { "x-gateway": "secret" } }));
    let mut headers = HeaderMap::new();
    headers.insert("authorization", "Bearer theirs".parse().unwrap());
    headers.insert("content-encoding", "zstd".parse().unwrap());
    models.complete(&models.target("p/m").unwrap().with_credentials(headers), hello(), &mut |_| {}).await.unwrap();
    let headers = &server.seen()[0].headers;
    assert_eq!(headers["authorization"], "Bearer theirs");
    assert!(!headers.contains_key("x-gateway") && !headers.contains_key("content-encoding"));
}

#[test]
fn f29_the_tap_reads_a_stream_however_it_is_split_and_its_lines_end() {
    let stream =
        "\u{feff}data:{\"choices\":[{\"delta\":\ndata: {\"content\":\"é😀\"}}]}\n\n: ping\n\nevent: x\ndata: [DONE]";
    for newline in ["\n", "\r\n", "\r"] {
        let bytes = stream.replace('\n', newline).into_bytes();
        let read = |bytes: &[u8], size| {
            let mut tap = ReplyTap::new(Api::OpenAiCompletions, "text/event-stream; charset=utf-8");
            bytes.chunks(size).for_each(|chunk| tap.push(chunk));
            tap.finish().map(|reply| reply.text().into_owned())
        };
        for size in 1..bytes.len() {
            assert_eq!(read(&bytes, size).as_deref(), Some("é😀"));
            assert_eq!(read(&bytes[..size], size), None);
        }
    }
}
