//! Plans, hooks and the fallback chain.

use async_trait::async_trait;
use serde_json::json;
use tersely_compaction::*;
use tersely_transcript::{AttemptOutcome, Message, Reason, Role, View};

use crate::support::*;

fn authors(outcome: &Outcome) -> String {
    let mark = |ok| if ok { "" } else { "!" };
    let tried = outcome.attempts.iter().map(|a| format!("{}{} ", a.provider, mark(a.outcome == AttemptOutcome::Ok)));
    let by = outcome.draft.as_ref().ok().and_then(|draft| draft.entry.compaction()?.provenance.clone());
    tried.collect::<String>()
        + &by.map_or("→ none".into(), |by| format!("→ {}{}", by.provider, if by.stand_in { "*" } else { "" }))
}

#[tokio::test]
async fn f03_each_failure_hands_over_and_stand_ins_wait_until_they_are_needed() {
    let (good, blank) = (Scripted::new(8000, |_| writes(NOTES)), Scripted::new(8000, |_| writes(" ")));
    let (mine, empty) = (Says("mine", "Text."), Says("mine", " \n"));
    let long = Says("mine", prose(9000).leak());
    // ! failed, * stand-in
    for (provider, model, reason, expected) in [
        (None, None, Reason::Manual, "digest → digest"),
        (None, Some(&good), Reason::Manual, "summarizeInStages → summarizeInStages"),
        (Some(&mine), Some(&good), Reason::Manual, "mine → mine"),
        (Some(&empty), Some(&good), Reason::Manual, "mine! summarizeInStages → summarizeInStages"),
        (Some(&long), None, Reason::Threshold, "mine! digest → digest*"),
        (Some(&empty), Some(&blank), Reason::Threshold, "mine! summarizeInStages! → none"),
        (None, Some(&blank), Reason::Overflow, "summarizeInStages! digest → digest*"),
    ] {
        let mut session = Session { reason, ..Session::new(6000, turns(0..15)) };
        let outcome = session.compact(participants(provider.map(|p| p as _), model.map(|m| m as _))).await;
        assert_eq!(authors(&outcome), expected);
    }
    let broken = Participants { digest: &Says(DIGEST, ""), ..participants(None, None) };
    assert_eq!(authors(&Session::new(6000, turns(0..15)).compact(broken).await), "digest! → record*");
}

#[tokio::test]
async fn f01_a_call_that_awaits_its_result_stays_even_when_all_else_is_covered() {
    let mut session = Session { restart: true, ..Session::new(6000, turns(0..10)) };
    session.add(vec![Message::user("Run it."), call("slow", "bash", json!({ "command": "make" }))]);
    session.compact(forgetful()).await.draft.unwrap();
    session.add(vec![result("slow", "built")]);

    let view = View::of(&session.transcript.live());
    let roles: Vec<_> = view.parts.iter().map(|part| (part.message.role, part.is_original())).collect();
    assert_eq!(roles, [(Role::User, false), (Role::Assistant, true), (Role::ToolResult, true)]);
}

#[tokio::test]
async fn instructions_stay_verbatim_and_once_over_many_compactions() {
    let system = |text: &str| Message::new(Role::System, text.to_owned());
    let mut session = Session::new(6000, vec![system("Be brief."), Message::harness("# AGENTS.md\nUse tabs.")]);
    for round in 0..4 {
        session.add([turns(round * 20..round * 20 + 8), vec![system("Sandbox is on.")], turns(100..108)].concat());
        session.compact(forgetful()).await.draft.unwrap();
    }
    let view = View::of(&session.transcript.live());
    let opening: Vec<_> =
        view.parts.iter().take_while(|part| part.is_original()).map(|part| part.message.text()).collect();
    assert_eq!(opening, ["Be brief.", "# AGENTS.md\nUse tabs.", "Sandbox is on."]);
}

#[tokio::test]
async fn f05_a_useless_pass_is_refused_with_its_cause_and_a_useful_second_one_runs() {
    let crowded = Session::new(2000, [vec![Message::new(Role::System, prose(3000))], turns(0..5)].concat());
    assert!(matches!(crowded.plan(), Err(Skip::NoRoom { limit: 2000, needed }) if needed > 2000));
    let short = Session { restart: true, ..Session::new(2000, vec![Message::user("Hi"), say("Hello")]) };
    assert_eq!(short.plan().err(), Some(Skip::TooShort));

    let mut session = Session { restart: true, ..Session::new(60_000, turns(0..300)) };
    session.compact(forgetful()).await.draft.unwrap();
    assert_eq!(session.plan().err(), Some(Skip::TooShort));
    session.budget = 2000;
    assert!(View::of(&session.compact(forgetful()).await.draft.unwrap().live).tokens() < 2000);
}

struct Decides(Result<Decision, Failure>);

#[async_trait]
impl Hook for Decides {
    fn id(&self) -> &str {
        "hook"
    }

    async fn before_compact(&self, _: &Brief) -> Result<Decision, Failure> {
        self.0.clone()
    }
}

#[tokio::test]
async fn w6_a_hooks_summary_and_cut_are_validated() {
    let supply = |text: &str, first_kept: Option<&str>| {
        Ok(Decision::Supply {
            summary: Summary { text: text.into(), details: None },
            first_kept: first_kept.map(Into::into),
        })
    };
    for (decision, expected, first_kept) in [
        (supply("Mine.", None), "hook → hook", "e60"),
        // e51 is a tool result, so the cut backs up to its call.
        (supply("Mine.", Some("e51")), "hook → hook", "e50"),
        (supply("", None), "hook! digest → digest", "e60"),
        (supply("Mine.", Some("nowhere")), "hook! digest → digest", "e60"),
        (supply("Mine.", Some("e5")), "hook! digest → digest", "e60"),
        (Err(Failure::new("trapped")), "hook! digest → digest", "e60"),
        (Ok(Decision::Cancel { reason: "busy".into() }), "hook! → none", "e1"),
    ] {
        let (mut session, hook) = (Session::new(6000, turns(0..15)), Decides(decision));
        session.settings.keep_recent_tokens = Some(50);
        let outcome = session.compact(Participants { hooks: vec![&hook], ..participants(None, None) }).await;
        assert_eq!((authors(&outcome).as_str(), session.transcript.live().tail[0].id.as_str()), (expected, first_kept));
    }
}

#[test]
fn f12_limits_scale_with_the_window_and_leave_room_for_hello() {
    for window in [4096, 8192, 32_768, 200_000, 1_000_000] {
        for max_output in [None, Some(1024), Some(window)] {
            let Limits { fits, threshold } = Limits::of_window(window, max_output, &CompactionSettings::default());
            assert!(window / 3 < threshold && threshold < fits && fits < window, "{window} {max_output:?}");
        }
    }
}
