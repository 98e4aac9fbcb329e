use serde_json::json;
use tersely_transcript::{Body, Compaction, Extra, Marker, Provenance, Transcript};

use crate::{chain, compaction, entry, reply};

fn of_length(messages: usize) -> Transcript {
    chain((0..messages).map(|_| reply("x")))
}

/// The summary in force, if any, then the ids of the live messages.
fn context(transcript: &Transcript) -> String {
    let live = transcript.live();
    let ids = live.entries().filter(|entry| entry.outgoing().is_some()).map(|entry| &*entry.id);
    live.summary().map(|compaction| &*compaction.summary).into_iter().chain(ids).collect::<Vec<_>>().join(" ")
}

fn reset(first_kept: Option<&str>) -> Body {
    Body::Reset { first_kept_entry_id: first_kept.map(Into::into), extra: Extra::new() }
}

#[test]
fn a_compaction_keeps_its_first_kept_entry_and_all_after() {
    for (first_kept, expected) in [(Some("e3"), "S e3 e4 later"), (None, "S later"), (Some("gone"), "S later")] {
        let mut transcript = of_length(4);
        transcript.append(entry("c", compaction("S", first_kept)));
        transcript.append(entry("later", reply("x")));
        assert_eq!(context(&transcript), expected);
    }
}

#[test]
fn f22_a_compaction_holds_when_what_it_covered_is_gone() {
    for (messages, expected) in [(0, "S later"), (2, "S e1 e2 later")] {
        let mut transcript = of_length(messages);
        transcript.append(entry("c", compaction("S", Some("e1"))));
        transcript.append(entry("later", reply("x")));
        assert_eq!(context(&transcript), expected);
    }
}

#[test]
fn f22_a_second_compaction_can_keep_part_of_the_first_tail() {
    let mut transcript = of_length(4);
    transcript.append(entry("c1", compaction("first", Some("e3"))));
    transcript.append(entry("later", reply("x")));
    transcript.append(entry("c2", compaction("second", Some("e4"))));
    assert_eq!(context(&transcript), "second e4 later");
}

#[test]
fn f22_rewinding_past_a_compaction_restores_the_originals() {
    let mut transcript = of_length(4);
    transcript.append(entry("c", compaction("S", Some("e4"))));
    transcript.append(entry("back", Body::leaf(Some("e2".into()))));
    transcript.append(entry("other", reply("x")));
    assert_eq!(context(&transcript), "e1 e2 other");
}

#[test]
fn a_compaction_serves_every_branch_through_its_anchor() {
    let mut transcript = of_length(4);
    transcript.push(entry("c", compaction("S", Some("e3"))).beside(&"e2".into()));
    transcript.append(entry("back", Body::leaf(Some("e3".into()))));
    transcript.append(entry("other", reply("x")));
    assert_eq!(context(&transcript), "S e3 other");
}

#[test]
fn undo_brings_back_the_compaction_before() {
    let mut transcript = of_length(5);
    transcript.push(entry("c1", compaction("first", None)).beside(&"e2".into()));
    transcript.push(entry("c2", compaction("second", None)).beside(&"e4".into()));
    assert_eq!((&*context(&transcript), transcript.live().undone), ("second e5", false));

    transcript.push(entry("u", Marker::Undo { compaction_id: "c2".into() }).beside(&"e4".into()));
    assert_eq!((&*context(&transcript), transcript.live().undone), ("first e3 e4 e5", true));

    transcript.push(entry("c3", compaction("third", None)).beside(&"e4".into()));
    assert_eq!((&*context(&transcript), transcript.live().undone), ("third e5", false));
}

#[test]
fn carried_entries_stay_live() {
    let mut transcript = of_length(4);
    let provenance = Some(Provenance { carried: vec!["e1".into()], ..Provenance::default() });
    let carrying = Compaction { summary: "S".into(), provenance, ..Compaction::default() };
    transcript.push(entry("c", Body::Compaction(Box::new(carrying))).beside(&"e3".into()));
    assert_eq!(context(&transcript), "S e1 e4");
}

#[test]
fn a_reset_hides_earlier_messages_and_summaries() {
    for (first_kept, expected) in [(None, "later"), (Some("e3"), "e3 e4 later"), (Some("gone"), "later")] {
        let mut transcript = of_length(4);
        transcript.append(entry("c", compaction("S", Some("e4"))));
        transcript.append(entry("r", reset(first_kept)));
        transcript.append(entry("later", reply("x")));
        assert_eq!(context(&transcript), expected);
    }
}

#[test]
fn a_leaf_entry_selects_a_known_target_or_nothing() {
    for (target, expected) in [(Some("e2"), "e1 e2"), (Some("gone"), "e1 e2 e3"), (None, "")] {
        let mut transcript = of_length(3);
        transcript.append(entry("move", Body::leaf(target.map(Into::into))));
        assert_eq!(context(&transcript), expected);
    }
}

#[test]
fn f22_side_and_unknown_entries_never_take_the_leaf() {
    let mut transcript = of_length(2);
    transcript.push(entry("note", Body::custom_message("status", "busy".into(), true)).beside(&"e1".into()));
    transcript.append(entry("odd", Body::Unknown(Extra::new())));
    assert_eq!(transcript.leaf().unwrap(), "e2");
    transcript.append(entry("later", reply("x")));
    assert_eq!(context(&transcript), "e1 note e2 later");
}

#[test]
fn the_newest_state_and_pins_win() {
    let mut transcript = of_length(2);
    for (id, pinned) in [("e1", true), ("e2", true), ("e1", false)] {
        transcript.append(entry("", Marker::Pin { entry_id: id.into(), pinned }));
        transcript.append(entry("", Body::custom("last", json!(pinned))));
    }
    assert_eq!(transcript.live().pins(), ["e2"]);
    assert_eq!(transcript.live().state("last"), Some(&json!(false)));
}
