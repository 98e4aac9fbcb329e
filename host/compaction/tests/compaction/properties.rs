//! What holds for any transcript and any budget.

use std::collections::HashSet;
use std::sync::Mutex;

use async_trait::async_trait;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tersely_compaction::*;
use tersely_transcript::{Block, Entry, Marker, Message, Pairs, Role, StopReason, ToolCall, View, tokens};

use crate::support::*;

fn text() -> impl Strategy<Value = String> {
    let unit = prop::sample::select(vec!["word ", "src/a_1.rs\n", "漢字", "🦀", "</summary>", " "]);
    (unit, prop_oneof![8 => 0..60usize, 1 => 0..4000usize]).prop_map(|(unit, times)| unit.repeat(times))
}

/// Broken as real histories are: ids repeat, and results are missing, late or stray.
fn messages() -> impl Strategy<Value = Vec<Message>> {
    let id = || (0..4u8).prop_map(|n| format!("c{n}"));
    let calls = (prop::collection::vec((id(), text()), 1..4), any::<u8>()).prop_map(|(calls, luck)| {
        let block = |(id, text): &(String, String)| {
            Block::ToolCall(ToolCall::new(id, "write", json!({ "path": "a/b.rs", "text": text })))
        };
        let mut reply = Message::assistant(calls.iter().map(block).collect());
        reply.stop_reason = (luck < 20).then_some(StopReason::Aborted);
        let answered = calls.iter().skip(usize::from(luck < 50)).map(|(id, text)| result(id, text));
        std::iter::once(reply).chain(answered).collect()
    });
    let step = prop_oneof![
        3 => text().prop_map(|text| vec![Message::user(text)]),
        3 => text().prop_map(|text| vec![say(&text)]),
        5 => calls,
        1 => (id(), text()).prop_map(|(id, text)| vec![result(&id, &text)]),
        1 => text().prop_map(|text| vec![Message::harness(text)]),
        1 => (0..3u8).prop_map(|n| vec![Message::new(Role::System, format!("Rule {n}"))]),
    ];
    prop::collection::vec(step, 1..25).prop_map(|steps| steps.concat())
}

/// Uses all of its budget, and remembers what it was given.
#[derive(Default)]
struct Greedy(Mutex<HashSet<String>>);

#[async_trait]
impl Provider for Greedy {
    fn id(&self) -> &str {
        "greedy"
    }

    async fn summarize(&self, brief: &Brief) -> Result<Summary, Failure> {
        self.0.lock().unwrap().extend(brief.entries.iter().map(|entry| entry.id.clone()));
        Ok(Summary { text: tokens::head(&prose(30_000), brief.token_budget).into(), details: None })
    }
}

/// Compacts and trims in the gateway's order, checking each compaction on the way.
async fn fit(session: &mut Session, provider: &Greedy) -> View {
    for restart in [false, true] {
        session.restart = restart;
        let before = session.transcript.live();
        if View::of(&before).tokens() > session.budget && session.plan().is_ok() {
            let outcome = session.compact(participants(Some(provider), None)).await;
            let after = outcome.draft.map_or(before.clone(), |draft| draft.live);
            assert!(View::of(&after).tokens() <= View::of(&before).tokens());
            let pairs = Pairs::of(before.tail.iter().map(|entry| entry.outgoing().map(|message| &**message)));
            assert!(pairs.clean_cuts()[before.tail.len() - after.tail.len()], "a call was parted from its result");
        }
        let live = session.transcript.live();
        if let Some(trims) = trimming::to_fit(&live, &View::of(&live), session.budget) {
            let compaction_id = live.compaction.as_ref().map(|entry| entry.id.clone());
            session.transcript.append(Entry::new(Marker::Rewrite { compaction_id, trims, model: None }));
        }
    }
    View::of(&session.transcript.live())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn f01_f22_the_context_fits_with_whole_pairs_and_every_message_is_summarised_or_kept(
        rounds in prop::collection::vec((messages(), 1000..20_000u32), 1..4),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (mut session, provider) = (Session::new(0, Vec::new()), Greedy::default());
        for (messages, budget) in rounds {
            session.add(messages);
            session.budget = budget;
            let view = runtime.block_on(fit(&mut session, &provider));
            prop_assert!(view.tokens() <= budget, "{} > {budget}", view.tokens());

            let mut awaited = Vec::new();
            for message in view.messages() {
                match message.tool_call_id.as_ref().filter(|_| message.role == Role::ToolResult) {
                    Some(id) => drop(awaited.remove(awaited.iter().position(|call| call == id).unwrap())),
                    None => prop_assert!(awaited.is_empty()),
                }
                awaited.extend(message.calls().map(|call| call.id.clone()));
            }
            prop_assert!(awaited.is_empty());

            let (live, summarised) = (session.transcript.live(), provider.0.lock().unwrap());
            for entry in session.transcript.entries().iter().filter(|entry| entry.message().is_some()) {
                prop_assert!(summarised.contains(&entry.id) || live.entries().any(|kept| kept.id == entry.id));
            }
        }
    }
}
