//! Each import, with its grant and without.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use serde_json::{Value, json};
use tersely_compaction::{Failure, Provider};
use tersely_sandbox::{Grant, PluginSettings, Scope};
use tersely_transcript::{AttemptOutcome, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::support::*;

#[tokio::test]
async fn w9_nothing_is_granted_by_default_and_a_denial_names_the_key() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.local_addr().unwrap();
    for (acts, grant) in [
        (json!("window"), "model"),
        (json!({"complete": "Hello"}), "model"),
        (json!({"search": "login"}), "history"),
        (json!({"entries": ["e1"]}), "history"),
        (json!({"read": "a.md"}), "workspace"),
        (json!({"write": ["a.md", "A"]}), "workspace:write"),
        (json!({"fetch": format!("http://{address}/")}), &format!("http:{address}")),
    ] {
        let others: Vec<_> =
            ["model", "history", "workspace", "workspace:write"].into_iter().filter(|&g| g != grant).collect();
        for settings in [json!({}), json!({ "allow": others })] {
            let failure = act(acts.clone(), settings, with_model().0).await.unwrap_err();
            assert_eq!(failure.outcome, AttemptOutcome::Failed);
            assert_has(failure, &[&format!("add \"{grant}\" to `plugins.entries.unruly.allow`")]);
        }
    }
}

#[test]
fn w9_grants_are_read_strictly() {
    for (text, spelt) in [
        ("workspace:write", Some("workspace:write")),
        ("http:API.Example.test", Some("http:api.example.test")),
        ("http:localhost:80", Some("http:localhost:80")),
        ("http:[::1]", Some("http:[::1]")),
        ("http:[::1]:8080", Some("http:[::1]:8080")),
        ("models", None),
        ("http:", None),
        ("http:*", None),
        ("http://example.test", None),
        ("http:example.test/path", None),
        ("http:example.test?query", None),
        ("http:user@example.test", None),
        ("http:example.test:port", None),
    ] {
        assert_eq!(text.parse::<Grant>().ok().map(String::from).as_deref(), spelt, "{text}");
    }
    assert!(serde_json::from_value::<PluginSettings>(json!({"cpuMs": 0})).is_err());
}

#[tokio::test]
async fn w2_wasi_gives_nothing_and_what_the_host_lacks_is_refused_when_called() {
    assert_eq!(act(json!("surroundings"), json!({}), Scope::default()).await.unwrap(), "0 variables, 0 folders");
    let refusal = act(json!("wasiHttp"), json!({}), Scope::default()).await.unwrap_err();
    assert_has(refusal, &["wasi:http/types", "not given"]);
}

#[tokio::test]
async fn model_calls_run_in_parallel_and_answer_in_order() {
    let (scope, mut asked) = with_model();
    let acts = json!(["window", {"completeAll": ["a", "b", "c", "d", "e"]}]);
    let call = tokio::spawn(act(acts, json!({"allow": ["model"]}), scope));
    for at_once in [4, 1] {
        let mut waiting = Vec::new();
        while waiting.len() < at_once {
            waiting.push(asked.recv().await.unwrap());
        }
        assert!(asked.is_empty());
        for (prompt, reply) in waiting.into_iter().rev().filter(|(prompt, _)| prompt.user != "c") {
            assert_eq!((prompt.system.as_str(), prompt.max_tokens), ("Be brief.", 64));
            reply.send(prompt.user.to_uppercase()).unwrap();
        }
    }
    assert_eq!(call.await.unwrap().unwrap(), "8192\nA\nB\nthe model is down\nD\nE");
}

#[tokio::test]
async fn model_calls_are_metered() {
    // A call may cost 74 tokens, and does cost 50.
    let one = json!({"complete": "a"});
    for (acts, answered) in [(json!([one, one, one, one]), 3), (json!({"completeAll": ["a", "a", "a", "a"]}), 2)] {
        let (scope, mut asked) = with_model();
        let call = tokio::spawn(act(acts, json!({"allow": ["model"], "maxModelTokens": 180}), scope));
        let mut calls = 0;
        while let Some((_, reply)) = asked.recv().await {
            calls += 1;
            reply.send("A".into()).unwrap();
        }
        let said = call.await.unwrap().unwrap_or_else(|failure| failure.message);
        assert!(calls >= answered && calls * 50 <= 180, "{calls} calls");
        assert_has(said, &["plugins.entries.unruly.maxModelTokens"]);
    }
}

#[tokio::test]
async fn a_granted_model_that_is_not_configured_says_so() {
    let failure = act(json!("window"), json!({"allow": ["model"]}), Scope::default()).await.unwrap_err();
    assert_has(failure, &["agents.defaults.model"]);
}

#[tokio::test]
async fn history_is_searched_and_read() {
    let branch = vec![entry("e1", Message::user("Hello.\nThe port is 8443.")), entry("e2", Message::user("Bye."))];
    let scope = Scope { history: Arc::new(branch), ..Scope::default() };
    let acts = json!([{"search": "PORT 8443"}, {"entries": ["e2", "elsewhere"]}]);
    assert_eq!(act(acts, json!({"allow": ["history"]}), scope).await.unwrap(), "e1: The port is 8443.\nBye.");
}

const FILES: [&str; 2] = ["workspace", "workspace:write"];

#[tokio::test]
async fn writes_are_seen_by_the_guest_and_reach_the_disk_only_on_commit() {
    let dir = tempfile::tempdir().unwrap();
    let workspace = dir.path().join("not-yet");
    let acts = json!([{"read": "notes/a.md"}, {"write": ["./notes/a.md", "A"]}, {"read": "notes/a.md"}]);
    let plugin = unruly(json!({"allow": FILES, "config": {"provider": acts}})).await;
    let scope = Scope { workspace: workspace.clone(), ..Scope::default() };
    let bound = plugin.bind(scope.clone());
    assert_eq!(bound.summarize(&brief()).await.unwrap().text, "no such file\nA");
    assert!(!workspace.exists());

    bound.take_effects().write_files().unwrap();
    assert_eq!(fs::read_dir(workspace.join("notes")).unwrap().count(), 1);
    assert_eq!(plugin.bind(scope).summarize(&brief()).await.unwrap().text, "A\nA");
}

#[tokio::test]
async fn no_path_or_link_leads_out_of_the_workspace() {
    let dir = tempfile::tempdir().unwrap();
    let (workspace, outside) = (dir.path().join("workspace"), dir.path().join("outside.txt"));
    fs::create_dir_all(workspace.join("folder")).unwrap();
    fs::write(&outside, "private").unwrap();
    symlink(&outside, workspace.join("link")).unwrap();
    symlink("..", workspace.join("up")).unwrap();
    let scope = Scope { workspace: workspace.clone(), ..Scope::default() };
    for path in ["../outside.txt", outside.to_str().unwrap(), "link", "up/outside.txt", "up/new.txt", "folder", ""] {
        for acts in [json!({"read": path}), json!({"write": [path, "changed"]})] {
            assert_has(act(acts, json!({"allow": FILES}), scope.clone()).await.unwrap_err(), &[path]);
        }
    }

    let bound = unruly(json!({"allow": FILES, "config": {"provider": {"write": ["late/outside.txt", "changed"]}}}));
    let bound = bound.await.bind(scope);
    bound.summarize(&brief()).await.unwrap();
    symlink("..", workspace.join("late")).unwrap();
    bound.take_effects().write_files().unwrap_err();
    assert_eq!(fs::read_to_string(outside).unwrap(), "private");
}

#[tokio::test]
async fn files_are_bounded() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("big"), "x".repeat(5000)).unwrap();
    let scope = Scope { workspace: dir.path().into(), ..Scope::default() };
    let write = |path| json!({"write": [path, "x".repeat(3000)]});
    for acts in [json!({"read": "big"}), json!([write("a"), write("b")])] {
        let failure = act(acts, json!({"allow": FILES, "maxOutputKb": 4}), scope.clone()).await.unwrap_err();
        assert_has(failure, &["plugins.entries.unruly.maxOutputKb"]);
    }
}

/// Answers one request and gives its text.
async fn serve(status: &str, body: &str) -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let response = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let served = tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        let mut request = Vec::new();
        while !request.ends_with(b"ping") {
            request.push(socket.read_u8().await.unwrap());
        }
        socket.write_all(response.as_bytes()).await.unwrap();
        String::from_utf8(request).unwrap()
    });
    (address, served)
}

async fn fetch(url: String, mut settings: Value, granted: &str) -> Result<String, Failure> {
    settings["allow"] = json!([format!("http:{granted}")]);
    act(json!({ "fetch": url }), settings, Scope::default()).await
}

#[tokio::test]
async fn http_reaches_the_granted_host_and_port_alone() {
    let (address, served) = serve("201 Created", "pong").await;
    let (other, _) = serve("200 OK", "other").await;
    for (url, granted) in [
        (format!("http://{other}/"), address.as_str()),
        (format!("http://{address}@{other}/"), &address),
        (format!("http://{address}/"), "127.0.0.1"),
    ] {
        assert_has(fetch(url, json!({}), granted).await.unwrap_err(), &["plugins.entries.unruly.allow"]);
    }
    assert_eq!(fetch(format!("http://{address}/a?b"), json!({}), &address).await.unwrap(), "201 pong");
    assert_has(served.await.unwrap(), &["POST /a?b ", "x-guest: unruly", &format!("host: {address}")]);
}

#[tokio::test]
async fn http_follows_no_redirect_and_bounds_the_body() {
    let (other, _) = serve("200 OK", "other").await;
    let (address, _) = serve(&format!("307 Moved\r\nlocation: http://{other}/"), "moved").await;
    assert_eq!(fetch(format!("http://{address}/"), json!({}), &address).await.unwrap(), "307 moved");

    let (address, _) = serve("200 OK", &"x".repeat(5000)).await;
    let failure = fetch(format!("http://{address}/"), json!({"maxOutputKb": 4}), &address).await.unwrap_err();
    assert_has(failure, &["plugins.entries.unruly.maxOutputKb"]);
}
