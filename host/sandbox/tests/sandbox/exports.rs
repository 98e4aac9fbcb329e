//! What crosses the boundary in each export, and what a call leaves behind.

use serde_json::json;
use tersely_compaction::{Brief, Decision, Hook, Provider, SessionInfo, Summary};
use tersely_sandbox::{CustomMessage, DIGEST, Event, Export, Grant, PluginsSettings, Sandbox, Scope, Source};
use tersely_transcript::{AttemptOutcome, Block, Message, Reason, ToolCall};

use crate::support::*;

#[tokio::test]
async fn the_bundled_digest_summarises_within_its_budget() {
    let source = Source::Bundled(DIGEST.into());
    let digest = Sandbox::new(shared_cache()).load(source, &PluginsSettings::default()).await.unwrap();
    assert_eq!((digest.id(), digest.exports()), (DIGEST, &[Export::Provider][..]));
    let text = digest.bind(Scope::default()).summarize(&brief()).await.unwrap().text;
    assert_has(&text, &["login page"]);
    assert!(tersely_transcript::tokens::of_text(&text) <= brief().token_budget);
}

#[tokio::test]
async fn a_plugin_describes_itself() {
    let report = unruly(json!({"allow": ["model"]})).await.report();
    assert_eq!((report.id.as_str(), report.version.as_str()), ("unruly", "0.1.0"));
    assert_eq!(report.exports, [Export::Provider, Export::Hook, Export::Extension]);
    assert_eq!(report.missing(), [Grant::History]);
}

#[tokio::test]
async fn a_guest_sees_typed_entries_and_the_plan() {
    let call = Block::ToolCall(ToolCall::new("c1", "read", json!({"path": "a.rs"})));
    let entries = vec![
        entry("e1", Message::user("<system-reminder>secret</system-reminder>\n修正して")),
        entry("e2", Message::assistant(vec![Block::text("Looking."), call])),
        entry("e3", Message { is_error: Some(true), ..Message::tool_result("c1", vec![Block::text("gone")]) }),
    ];
    let previous_summary = Some("Earlier.".into());
    let brief = Brief { entries, split_turn: Some(1), previous_summary, reason: Reason::Overflow, ..brief() };
    let plugin = unruly(json!({"config": {"provider": "echo"}})).await;
    let seen = plugin.bind(Scope::default()).summarize(&brief).await.unwrap().text;
    assert_has(
        seen,
        &[
            r#"role: Role::User, origin: Origin::Person, text: "修正して""#,
            r#"ToolCall { id: "c1", name: "read", arguments: "{\"path\":\"a.rs\"}" }"#,
            r#"origin: Origin::Tool, text: "gone", tool-calls: [], tool-call-id: Some("c1"), is-error: true"#,
            r#"split-turn: Some(1)"#,
            r#"previous-summary: Some("Earlier.")"#,
            "token-budget: 500",
            "Reason::Overflow",
        ],
    );
}

#[tokio::test]
async fn each_decision_of_a_hook_arrives() {
    let proceed = |instructions: Option<&str>, pins: &[&str]| Decision::Proceed {
        instructions: instructions.map(String::from),
        pins: pins.iter().map(|&id| id.into()).collect(),
    };
    let summary = Summary { text: "Mine.".into(), details: None };
    for (act, decision) in [
        (json!("empty"), proceed(None, &[])),
        (json!({"say": "Keep ports."}), proceed(Some("Keep ports."), &[])),
        (json!({"pin": ["e1"]}), proceed(None, &["e1"])),
        (json!({"cancel": "busy"}), Decision::Cancel { reason: "busy".into() }),
        (
            json!({"supply": {"text": "Mine.", "firstKept": "e1"}}),
            Decision::Supply { summary, first_kept: Some("e1".into()) },
        ),
    ] {
        let hook = unruly(json!({"config": {"hook": act}})).await.bind(Scope::default());
        assert_eq!(hook.before_compact(&brief()).await, Ok(decision), "{act}");
    }
}

#[tokio::test]
async fn each_event_reaches_an_extension() {
    let session = SessionInfo { key: "agent:main:main".into(), ..SessionInfo::default() };
    let extension = unruly(json!({"config": {"extension": "echo"}})).await.bind(Scope::default());
    let compacted =
        Event::AfterCompaction { summary: "S".into(), provider: "p".into(), tokens_before: 9, tokens_after: 4 };
    for (event, seen) in [
        (Event::SessionStart, "Event::SessionStart"),
        (Event::BeforePromptBuild(brief().entries), r#"Event::BeforePromptBuild([Entry { id: "e1""#),
        (Event::TurnEnd(brief().entries), r#"Event::TurnEnd([Entry { id: "e1""#),
        (compacted, r#"summary: "S", provider: "p", tokens-before: 9, tokens-after: 4"#),
        (Event::BeforeReset(brief().entries), r#"Event::BeforeReset([Entry { id: "e1""#),
    ] {
        assert_has(&extension.on_event(&session, &event).await.unwrap()[0].text, &["agent:main:main", seen]);
    }
}

#[tokio::test]
async fn blank_messages_are_dropped_and_huge_ones_refused() {
    let messages = async |text: String| {
        let extension = unruly(json!({"config": {"extension": {"say": text}}})).await.bind(Scope::default());
        extension.on_event(&SessionInfo::default(), &Event::SessionStart).await
    };
    assert_eq!(messages("Hi".into()).await, Ok(vec![CustomMessage { text: "Hi".into(), display: true }]));
    assert_eq!(messages(" \n".into()).await, Ok(Vec::new()));
    assert_has(messages("x".repeat(2 << 20)).await.unwrap_err(), &["messages cannot be stored", "1024 KB"]);
}

#[tokio::test]
async fn state_passes_from_call_to_call_unless_the_call_fails() {
    let plugin = unruly(json!({"config": {"provider": "count", "hook": ["count", "fail"]}})).await;
    let bound = plugin.bind(Scope { state: Some(json!(40)), ..Scope::default() });
    assert_eq!(bound.summarize(&brief()).await.unwrap().text, "count 41");
    bound.before_compact(&brief()).await.unwrap_err();
    assert_eq!(bound.summarize(&brief()).await.unwrap().text, "count 42");
    assert_eq!(bound.take_effects().state, Some(json!(42)));
    assert_eq!(bound.take_effects().state, None);
    assert_eq!(bound.summarize(&brief()).await.unwrap().text, "count 43");
}

#[tokio::test]
async fn state_that_did_not_change_is_not_written_again() {
    let plugin = unruly(json!({"config": {"provider": {"setState": "{ \"a\": 1 }"}}})).await;
    let bound = plugin.bind(Scope { state: Some(json!({"a": 1})), ..Scope::default() });
    bound.summarize(&brief()).await.unwrap();
    assert_eq!(bound.take_effects().state, None);
}

#[tokio::test]
async fn state_and_details_must_be_json_that_can_be_stored_and_read_back() {
    let plugin = unruly(json!({"config": {"provider": {"details": "{\"n\":1}"}}})).await;
    assert_eq!(plugin.bind(Scope::default()).summarize(&brief()).await.unwrap().details, Some(json!({"n": 1})));
    for (text, cause) in [
        ("{".to_owned(), "not JSON"),
        (format!("{}1{}", "[".repeat(120), "]".repeat(120)), "nested more than"),
        (format!("\"{}\"", "x".repeat(2 << 20)), "1024 KB"),
    ] {
        for (name, what) in [("setState", "its state"), ("details", "its details")] {
            let failure = act(json!({ name: text }), json!({}), Scope::default()).await.unwrap_err();
            assert_eq!(failure.outcome, AttemptOutcome::Failed);
            assert_has(failure, &[what, cause]);
        }
    }
}

#[tokio::test]
async fn the_example_restores_a_to_do_list_after_compaction() {
    let example = load_bytes(&patched("todo-list", &[])).await.unwrap();
    assert_eq!((example.id(), example.exports()), ("todo-list", &[Export::Hook, Export::Extension][..]));
    let bound = example.bind(Scope::default());
    let entries = vec![entry("e1", Message::user("- [x] parse\n- [ ] print"))];
    bound.before_compact(&Brief { entries, ..brief() }).await.unwrap();
    let event = Event::AfterCompaction { summary: "S".into(), provider: "p".into(), tokens_before: 9, tokens_after: 4 };
    assert_has(&bound.on_event(&SessionInfo::default(), &event).await.unwrap()[0].text, &["- [x] parse\n- [ ] print"]);
}
