//! A year of traffic with nobody tending it.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use tersely_engine::history::HistoryQuery;
use tersely_gateway::channels::{CronJob, RunEnding, RunOutcome};
use tersely_gateway::upkeep::Verb;

use crate::{HOUR, World, key, prose, read_archive};

const BUDGET: u64 = 2 << 20;
const SETTINGS: &str = "{
    session: {resetByType: {direct: {mode: 'idle', idleMinutes: 10080}, group: {mode: 'daily'}},
              maintenance: {maxDiskBytes: '2mb', maxEntries: 25}},
}";

fn text_of(entry: &Value) -> Option<String> {
    let content = &entry["message"]["content"];
    content.as_str().or(content[0]["text"].as_str()).map(str::to_owned)
}

#[tokio::test]
async fn a_year_stays_within_its_disk_budget_and_loses_no_message() {
    let (world, mut random) = (World::new(SETTINGS).await, fastrand::Rng::with_seed(365));
    let job = CronJob::new("main", "digest").unwrap();
    let (mut said, mut transcripts, mut verbs) = (HashSet::new(), HashMap::new(), Vec::new());
    for day in 0..365 {
        let run = world.gateway.cron.start_run(&job).await.unwrap();
        // People come and go: each writes for some weeks, and never again.
        let mut person = || format!("tg:direct:{}", day / 4 + random.u32(..10));
        for session in [run.key.clone(), person(), person(), "tg:group:1".into(), format!("hook:{day}"), "main".into()]
        {
            let text = format!("{} {}", said.len(), prose(if session == "main" { 20 } else { 300 }, &mut random));
            transcripts.insert(world.say(&session, &text).await, session);
            said.insert(text);
            world.wait(4 * HOUR);
        }
        world
            .gateway
            .cron
            .end_run(&job, run.run_id, RunEnding { status: RunOutcome::Ok, summary: None })
            .await
            .unwrap();
        if day % 4 != 0 {
            continue;
        }
        // As the daemon does, this keeps the search index up to date, which takes room too.
        world.gateway.engine.history.search("river", Some(&key("main")), 1).await.unwrap();
        verbs.extend(world.cleanup(false).await.actions.into_iter().map(|action| action.action));
        assert!(world.bytes_on_disk() <= BUDGET, "{} bytes on day {day}", world.bytes_on_disk());
    }
    assert!(said.iter().map(String::len).sum::<usize>() as u64 > BUDGET);
    assert!([Verb::Archive, Verb::Delete, Verb::DeleteTranscript].iter().all(|verb| verbs.contains(verb)));

    let mut found: Vec<_> =
        world.archives().iter().flat_map(read_archive).filter_map(|entry| text_of(&entry)).collect();
    for (session_id, session) in transcripts {
        let query = HistoryQuery { session_id: Some(session_id), limit: Some(5000), ..HistoryQuery::default() };
        let entries =
            world.gateway.engine.history.page(&key(&session), query).await.map_or(Vec::new(), |page| page.entries);
        found.extend(entries.iter().filter_map(|json| text_of(&serde_json::from_str(json.get()).unwrap())));
    }
    assert_eq!(found.len(), said.len());
    assert!(found.into_iter().collect::<HashSet<_>>() == said);
}
