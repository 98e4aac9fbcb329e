//! What survives a provider that remembers nothing.

use serde_json::json;
use tersely_compaction::*;
use tersely_transcript::{Message, tokens};

use crate::support::*;

const UUID: &str = "3f2b8c1e-9d4a-4e6f-b7a0-5c1d2e3f4a5b";

#[tokio::test]
async fn f08_a_rule_a_uuid_and_a_path_outlast_many_compactions_in_bounded_space() {
    let deploy = call("d", "bash", json!({ "command": format!("deploy --id {UUID} /etc/app/prod.toml") }));
    let opening =
        vec![Message::user("Hello."), say("Hi."), Message::user("Never push to main."), deploy, result("d", "done")];
    let mut session = Session::new(8000, opening);
    let mut stored = Vec::new();
    for round in 0..30 {
        session.add(turns(round * 20..round * 20 + 20));
        let draft = session.compact(forgetful()).await.draft.unwrap();
        stored.push(serde_json::to_string(&draft.entry).unwrap().len());
        let summary = session.summary();
        assert_eq!(summary.matches("Never push to main.").count(), 1, "{round}");
        assert!(round >= 5 || summary.contains(UUID) && summary.contains("/etc/app/prod.toml"), "{round}: {summary}");
        assert!(tokens::of_text(&summary) < 8000 / 3);
    }
    assert!(session.summary().contains("more are left out; they are among the entries e1 to"));
    assert!(stored[29] < stored[19] * 5 / 4, "{stored:?}");
}

#[tokio::test]
async fn f04_the_open_request_and_its_failure_survive_a_cut_in_mid_turn() {
    let mut session = Session { restart: true, ..Session::new(8000, turns(0..10)) };
    session.compact(forgetful()).await.draft.unwrap();
    assert!(!session.summary().contains("still open"));

    let request = "Now migrate the users table.\n  Keep the old ids.";
    let failed = result("m", "Traceback (most recent call last):\nValueError: column is locked");
    session.add(
        [turns(10..14), vec![Message::user(request), call("m", "bash", json!({ "command": "migrate" })), failed]]
            .concat(),
    );
    session.compact(forgetful()).await.draft.unwrap();
    let summary = session.summary();
    let open = summary.split("still open").nth(1).unwrap().split("\n## ").next().unwrap();
    assert!(open.contains(request) && !open.contains("Look at file"), "{summary}");
    assert!(summary.contains("bash migrate → ValueError: column is locked"));
}

#[tokio::test]
async fn a_pinned_entry_is_quoted_whole_however_old() {
    let mut session = Session::new(6000, [turns(0..1), vec![say("The plan:\n1. Measure.\n2. Cut.")]].concat());
    session.pinned = vec![session.transcript.entries()[4].clone()];
    for round in 0..4 {
        session.add(turns(round * 20..round * 20 + 20));
        session.compact(forgetful()).await.draft.unwrap();
    }
    assert!(session.summary().contains("## Pinned\n[e5] The agent: The plan:\n1. Measure.\n2. Cut."));
}

#[tokio::test]
async fn f31_credentials_are_masked_and_code_that_names_them_is_not() {
    for (text, secret) in [
        ("use ghp_AbCdEf0123456789AbCdEf0123456789", Some("AbCdEf01")),
        ("export DB_PASSWORD=hunter2hunter2", Some("hunter2")),
        ("my password is tr0ub4dor&3", Some("tr0ub4dor")),
        ("{\"api_key\": \"9f8e7d6c5b4a\"}", Some("9f8e7d")),
        ("curl -H 'Authorization: Bearer abc123def456'", Some("abc123")),
        ("postgres://app:s3cretpw@db.internal/main", Some("s3cretpw")),
        ("-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\n-----END PRIVATE KEY-----", Some("MIIEvQ")),
        ("token = self.next_token and hf_hub_download_with_retries", None),
    ] {
        let leak = vec![
            Message::user(text),
            call("c", "bash", json!({ "command": text })),
            result("c", &format!("Error: {text}")),
        ];
        let mut session = Session { restart: true, ..Session::new(8000, [turns(0..10), leak].concat()) };
        let stored = serde_json::to_string(&session.compact(forgetful()).await.draft.unwrap().entry).unwrap();
        assert!(secret.map_or(stored.contains(text), |secret| !stored.contains(secret)), "{text}");
    }
}

#[tokio::test]
async fn names_are_grouped_by_source_and_a_logs_noise_is_left_out() {
    let log: String = (0..200).map(|n| format!("09:14:{:02}.{n:03}Z sent evt_{n:08x}\n", n % 60)).collect();
    let messages = vec![
        Message::user("Why?"),
        call("a", "read", json!({ "path": "src/queue.rs" })),
        result("a", "fn claim_batch(lease_until: u64)"),
        call("b", "bash", json!({ "command": "cat worker.log" })),
        result("b", &log),
    ];
    let mut session = Session { restart: true, ..Session::new(32_000, messages) };
    session.compact(forgetful()).await.draft.unwrap();
    let summary = session.summary();
    assert!(summary.contains("- queue.rs: claim_batch lease_until") && !summary.contains("evt_"), "{summary}");

    let mut without = Session { restart: true, ..Session::new(32_000, turns(0..20)) };
    without.settings.identifier_policy = IdentifierPolicy::Off;
    without.compact(forgetful()).await.draft.unwrap();
    assert!(!without.summary().contains("## Exact names"));
}
