use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use tersely_store::{Row, SqliteStore, Store};
use tersely_transcript::Entry;

use crate::{add_session, entry};

/// Each step goes on from the newest entry or from any earlier one, or hangs beside it.
fn grown(steps: &[(Option<Index>, bool)]) -> Vec<Arc<Entry>> {
    let (mut entries, mut chain) = (vec![entry("e0", None, "hi")], vec!["e0".to_owned()]);
    for (from, is_side) in steps {
        let (id, parent) =
            (format!("e{}", entries.len()), &chain[from.map_or(chain.len() - 1, |at| at.index(chain.len()))]);
        let new = entry(&id, Some(parent), "hi");
        entries.push(if *is_side { Arc::new(Entry::clone(&new).beside(parent)) } else { new });
        chain.extend((!is_side).then_some(id));
    }
    entries
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::with_cases(48) })]

    #[test]
    fn branches_end_at_exactly_the_entries_that_nothing_goes_on_from(
        steps in prop::collection::vec((prop::option::weighted(0.3, any::<Index>()), prop::bool::weighted(0.2)), 0..30),
    ) {
        let entries = grown(&steps);
        let chain: Vec<_> = entries.iter().filter(|entry| !entry.is_side()).cloned().collect();
        let is_end = |end: &&Arc<Entry>| chain.iter().all(|entry| entry.parent_id.as_ref() != Some(&end.id));
        let found = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let store = SqliteStore::in_memory().unwrap();
            add_session(&store, "k", Row::default(), entries).await;
            store.branch_ends("k", 100).await.unwrap()
        });
        prop_assert_eq!(found, chain.iter().rev().filter(is_end).cloned().collect::<Vec<_>>());
    }
}
