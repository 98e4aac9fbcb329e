use std::collections::HashMap;

use proptest::prelude::*;
use serde_json::Value;
use tersely_transcript::{Body, Compaction, Entry, Extra, Header, Marker, Message, Transcript};

/// Each step is what to add, and which earlier entry it refers to.
fn transcript(steps: &[(u8, prop::sample::Index)]) -> Transcript {
    let mut transcript = Transcript::new(Header::new("s"));
    for (at, (step, pick)) in steps.iter().enumerate() {
        let new = |body: Body| Entry::with_id(format!("x{at}"), format!("2026-01-01T00:00:{at:02}.000Z"), body);
        let said = || Body::from(Message::user(format!("text {at}")));
        let (live, branch) = (transcript.live(), transcript.branch());
        let on_branch = (!branch.is_empty()).then(|| pick.get(&branch).id.clone());
        let summary = || Body::Compaction(Compaction { summary: format!("summary {at}"), ..Default::default() }.into());
        let entry = match (step, on_branch, live.compaction) {
            (0, Some(anchor), _) => new(summary()).beside(&anchor),
            (1, Some(anchor), _) => {
                let mut compaction = new(summary());
                compaction.anchor_id = Some(anchor);
                compaction
            }
            (2, _, Some(compaction)) => {
                let mut undo = new(Marker::Undo { compaction_id: compaction.id.clone() }.into());
                undo.anchor_id = compaction.anchor_id.clone();
                undo
            }
            (3, target, _) => new(Body::leaf(target)),
            (4, ..) => new(Body::Reset { first_kept_entry_id: None, extra: Extra::new() }),
            (5, Some(anchor), _) => new(said()).beside(&anchor),
            (6, ..) => new(Message { model: Some("gateway-injected".into()), ..Message::user("notice") }.into()),
            _ => new(said()),
        };
        if entry.is_side() { drop(transcript.push(entry)) } else { transcript.append(entry) }
    }
    transcript
}

/// The ids of the compaction and the messages in the context.
fn context(transcript: &Transcript) -> Vec<String> {
    let live = transcript.live();
    let said = live.entries().filter(|entry| entry.outgoing().is_some());
    live.compaction.iter().chain(said).map(|entry| entry.id.clone()).collect()
}

/// The same by pi's rules.
fn as_pi_reads(file: &str) -> Vec<String> {
    let lines: Vec<Value> = file.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    let by_id: HashMap<_, _> = lines.iter().map(|line| (&line["id"], line)).collect();
    let walk = std::iter::successors(lines.last(), |line| by_id.get(&line["parentId"]).copied());
    let mut path: Vec<_> = walk.take(lines.len() + 1).collect();
    assert!(path.len() <= lines.len(), "the walk does not end");
    path.reverse();
    let compaction = path.iter().rposition(|line| line["type"] == "compaction");
    let start = compaction
        .map_or(0, |at| path[..at].iter().position(|line| line["id"] == path[at]["firstKeptEntryId"]).unwrap_or(at));
    let messages = path[start..].iter().filter(|line| line["type"] == "message");
    compaction.map(|at| &path[at]).into_iter().chain(messages).map(|line| line["id"].as_str().unwrap().into()).collect()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn pi_sees_the_live_context_and_reading_back_restores_the_tree(
        steps in prop::collection::vec((0..14_u8, any::<prop::sample::Index>()), 0..40),
    ) {
        let stored = transcript(&steps);
        let file = crate::written(&stored);
        prop_assert_eq!(as_pi_reads(&file), context(&stored));

        let read = crate::read(&file);
        prop_assert_eq!(read.warnings, []);
        prop_assert_eq!(&read.transcript.entries()[..steps.len()], stored.entries());
        prop_assert_eq!(context(&read.transcript), context(&stored));
    }
}
