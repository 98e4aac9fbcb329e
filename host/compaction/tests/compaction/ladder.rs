use tersely_compaction::ladder::{Ladder, Step};
use tersely_transcript::{Entry, Marker, Message, View};

use crate::support::{Session, call, prose, result, say};

const ROOM: u32 = 2000;

/// The steps up to the first trim, if no compaction helps.
fn climb(messages: Vec<Message>) -> Vec<&'static str> {
    let mut session = Session::new(ROOM, messages);
    let (live, mut ladder, mut steps) = (session.transcript.live(), Ladder::default(), Vec::new());
    let view = View::of(&live);
    assert!(view.tokens() > ROOM);
    while let Some(step) = ladder.next(&live, &view, ROOM) {
        match step {
            Step::Compact { restart } => steps.push(if restart { "restart" } else { "compact" }),
            Step::Trim(trims) => {
                session.transcript.append(Entry::new(Marker::Rewrite { compaction_id: None, trims, model: None }));
                assert!(View::of(&session.transcript.live()).tokens() <= ROOM, "a trim was not enough");
                steps.push("trim");
                break;
            }
        }
    }
    steps
}

#[test]
fn the_least_lossy_step_that_is_enough_comes_first() {
    let turns = |count, words| (0..count).flat_map(|_| [Message::user(prose(words)), say(&prose(words))]).collect();
    let huge_result =
        vec![Message::user("Read it."), call("c", "read", serde_json::json!({})), result("c", &prose(9000))];
    for (case, messages, expected) in [
        ("one huge result", huge_result, &["trim"][..]),
        ("a few long messages", turns(3, 1500), &["compact", "compact", "trim"]),
        ("too many to trim", turns(100, 100), &["compact", "compact", "restart"]),
    ] {
        assert_eq!(climb(messages), expected, "{case}");
    }
}
