//! The awkward transcripts. Each is something that real sessions contain.

use std::sync::Arc;

use serde_json::json;
use tersely_compaction::{Brief, IdentifierPolicy, SessionInfo};
use tersely_transcript::{Block, Entry, Message, Reason, ToolCall};

pub struct Case {
    pub name: &'static str,
    pub brief: Brief,
    pub conditions: Conditions,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Conditions {
    Normal,
    ModelDown,
    NoGrants,
}

pub fn all() -> Vec<Case> {
    let case = |name, brief| Case { name, brief, conditions: Conditions::Normal };
    let image = Block::Image { data: "AAAA".into(), mime_type: "image/png".into(), extra: Default::default() };
    let scripts = "日本語のテスト 👩‍👩‍👧 שלום e\u{301} \0 \u{2028} \u{1b}[31m\r\n".repeat(40);
    let odd_call = Block::ToolCall(ToolCall::from_text("odd", "", "{\"cut\": \"off"));
    let null_call = Block::ToolCall(ToolCall::new("null", "ping", json!(null)));
    vec![
        case("an ordinary session", brief(turn(0))),
        case("one short message", brief([Message::user("hi")])),
        case("no entries, only a previous summary", Brief { previous_summary: Some(earlier(1)), ..brief([]) }),
        case("blank text and an image", brief([Message::new(Default::default(), vec![image]), say(""), say(" \n")])),
        case("nothing from a person", brief([Message::harness("<reminder>Be brief.</reminder>"), say("Done.")])),
        case("other scripts and control characters", brief([Message::user(&*scripts), say(&scripts)])),
        case(
            "malformed and unanswered calls",
            brief([Message::user("Go on."), Message::assistant(vec![odd_call, null_call]), result("none", "", true)]),
        ),
        case(
            "a cut inside a turn",
            Brief {
                split_turn: Some(6),
                first_kept: Some("kept".into()),
                mid_turn: true,
                reason: Reason::Overflow,
                ..brief((0..2).flat_map(turn).take(9))
            },
        ),
        case(
            "a long previous summary, with instructions",
            Brief {
                previous_summary: Some(earlier(400)),
                instructions: vec!["Keep {braces} and 100% of the $ports.".into()],
                identifier_policy: IdentifierPolicy::Custom,
                reason: Reason::Threshold,
                ..brief(turn(0))
            },
        ),
        case("a budget of 30 tokens", Brief { token_budget: 30, ..brief((0..3).flat_map(turn)) }),
        case("a message of 1 MB on one line", brief([Message::user("0123456789abcdef".repeat(1 << 16)), say("Seen.")])),
        case("3,000 entries", Brief { reason: Reason::Bytes, ..brief((0..500).flat_map(turn)) }),
        Case { name: "a model that is down", brief: brief(turn(0)), conditions: Conditions::ModelDown },
        Case { name: "no grants", brief: brief(turn(0)), conditions: Conditions::NoGrants },
    ]
}

fn brief(messages: impl IntoIterator<Item = Message>) -> Brief {
    // Imported messages often have no time.
    let time = |n: usize| if n % 4 == 3 { String::new() } else { "2026-05-01T10:00:00.000Z".into() };
    let entry = |(n, message)| Arc::new(Entry::with_id(format!("e{}", n + 1), time(n), message));
    let entries: Vec<_> = messages.into_iter().enumerate().map(entry).collect();
    Brief {
        tokens_before: entries.iter().map(|entry| entry.tokens()).sum(),
        entries,
        token_budget: 1200,
        context_budget: 24_000,
        session: SessionInfo { key: "agent:main:main".into(), id: "test".into(), model: None },
        ..Brief::default()
    }
}

fn turn(n: usize) -> [Message; 6] {
    let call = |id: &str, name, arguments| Block::ToolCall(ToolCall::new(format!("{id}{n}"), name, arguments));
    let path = format!("src/billing/invoice_{n}.py");
    [
        Message::user(format!("Invoice {n} is a cent out. Fix it, and never change the public API.")),
        Message::assistant(vec![
            Block::text("I'll run the tests first."),
            call("a", "bash", json!({"command": "pytest"})),
        ]),
        result(&format!("a{n}"), &format!("{path}:41: AssertionError: 10.01 != 10.00"), true),
        Message::assistant(vec![call("b", "edit", json!({"path": path, "old": "round(", "new": "quantize("}))]),
        result(&format!("b{n}"), "Edited.", false),
        say("Each line was rounded by itself; now only the total is.\n- [x] fix the rounding\n- [ ] add a test"),
    ]
}

fn say(text: &str) -> Message {
    Message::assistant(vec![Block::text(text)])
}

fn result(call_id: &str, text: &str, failed: bool) -> Message {
    Message { is_error: Some(failed), ..Message::tool_result(call_id, vec![Block::text(text)]) }
}

fn earlier(lines: usize) -> String {
    (0..lines).map(|n| format!("- Moved service {n} to port {}.\n", 8000 + n)).collect()
}
