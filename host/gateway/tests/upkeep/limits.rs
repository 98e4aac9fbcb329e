use std::time::SystemTime;

use tersely_engine::session::SessionPatch;
use tersely_gateway::channels::CronJob;
use tersely_gateway::upkeep::{Limit, StoreCleanup, Verb};

use crate::{DAY, HOUR, MINUTE, World, key, prose, read_archive};

const PROBE: &str = "explicit:model-run-123e4567-e89b-12d3-a456-426614174000";

fn done(report: &StoreCleanup) -> Vec<(Verb, Limit, String)> {
    let name = |text: &Option<String>| text.as_deref().map_or(String::new(), |text| key(text).rest().into());
    report.actions.iter().map(|action| (action.action, action.reason, name(&action.key))).collect()
}

fn backdate(path: impl AsRef<std::path::Path>) {
    std::fs::File::options().write(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
}

#[tokio::test]
async fn f13_age_comes_from_stored_activity_and_takes_no_conversation_out_of_the_store() {
    let world = World::new("{session: {maintenance: {resetArchiveRetention: '10d'}}}").await;
    for session in ["tg:direct:ann", "tg:direct:bob", "tg:group:1", "main", "hook:1", PROBE] {
        world.say(session, "hello").await;
        world.wait(MINUTE);
    }
    world.wait(29 * DAY);
    backdate(world.gateway.home.store("main"));
    assert_eq!(done(&world.cleanup(false).await), []);

    world.say("tg:direct:bob", "still here").await;
    world.wait(2 * DAY);
    let expected = [(Verb::Archive, "tg:direct:ann"), (Verb::Delete, "hook:1"), (Verb::Delete, PROBE)];
    assert_eq!(done(&world.cleanup(false).await), expected.map(|(verb, key)| (verb, Limit::AgeRetention, key.into())));
    assert_eq!(world.keys(true).await, ["tg:direct:ann"]);

    world.archives().iter().for_each(backdate);
    world.wait(9 * DAY);
    assert_eq!(done(&world.cleanup(false).await), []);
    world.wait(2 * DAY);
    assert_eq!(done(&world.cleanup(false).await), vec![(Verb::RemoveFile, Limit::ArchiveRetention, String::new()); 2]);
}

#[tokio::test]
async fn under_the_cap_old_probes_go_first_and_recent_sessions_can_be_preserved() {
    let world = World::new("{session: {maintenance: {maxEntries: 2, preserveRecent: '1h'}}}").await;
    for session in ["hook:oldest", PROBE] {
        world.say(session, "hello").await;
        world.wait(2 * DAY);
    }
    assert_eq!(done(&world.cleanup(false).await), []);
    world.say("hook:a", "hello").await;
    assert_eq!(done(&world.cleanup(false).await), [(Verb::Delete, Limit::ModelProbe, PROBE.into())]);

    world.say("hook:b", "hello").await;
    world.say("hook:c", "hello").await;
    assert_eq!(done(&world.cleanup(false).await), [(Verb::Delete, Limit::ActiveSessionCap, "hook:oldest".into())]);
    assert_eq!(world.keys(false).await, ["hook:a", "hook:b", "hook:c"]);
}

#[tokio::test]
async fn a_runs_session_goes_after_its_retention_and_a_run_that_never_ends_is_lost() {
    let world = World::new("{cron: {sessionRetention: '2h', runLog: {maxBytes: '2mb'}}}").await;
    let job = CronJob::new("main", "a:run:b").unwrap();
    let run = world.gateway.cron.start_run(&job).await.unwrap();
    let mut seen = Vec::new();
    for pause in [HOUR, 2 * HOUR, DAY, DAY + 1] {
        world.wait(pause);
        world.cleanup(false).await;
        let statuses = world.gateway.cron.runs(&job, 9).await.unwrap().into_iter().map(|run| run.status);
        seen.push(format!("{} {}", world.keys(false).await.len(), statuses.collect::<String>()));
    }
    assert_eq!(seen, ["2 running", "1 running", "1 lost", "1 "]);
    assert_eq!(read_archive(&world.archives()[0])[0]["tersely"]["key"], run.key);
}

#[tokio::test]
async fn f13_the_disk_budget_takes_the_least_wanted_first_and_never_a_file_that_is_not_its_own() {
    let world = World::new("{session: {maintenance: {maxDiskBytes: '200kb'}}}").await;
    let text = prose(30_000, &mut fastrand::Rng::with_seed(13));
    for session in ["tg:direct:gone", "tg:direct:filed", "tg:group:1"] {
        world.say(session, &text).await;
    }
    let by_hand = SessionPatch { archived: Some(true), ..SessionPatch::default() };
    world.gateway.engine.sessions.patch(&key("tg:direct:filed"), by_hand).await.unwrap();
    world.wait(31 * DAY);
    for session in ["hook:idle", "main"] {
        world.say(session, &text).await;
    }
    world.gateway.engine.intake.reset(&key("main")).await.unwrap();
    world.gateway.engine.intake.reset(&key("tg:group:1")).await.unwrap();
    world
        .gateway
        .engine
        .sessions
        .patch(&key("tg:group:1"), SessionPatch { pinned: Some(true), ..SessionPatch::default() })
        .await
        .unwrap();
    world.wait(2 * DAY);
    world.say("hook:fresh", &text).await;

    let [backup, torn] = ["sessions.bak", ".partial-x"].map(|name| world.archive_folder().join(name));
    std::fs::create_dir(world.archive_folder()).unwrap();
    [&backup, &torn].iter().for_each(|path| std::fs::write(path, "bytes").unwrap());
    [&backup, &torn].iter().for_each(backdate);
    let (before, planned) = (world.bytes_on_disk(), world.cleanup(true).await);
    assert_eq!((world.bytes_on_disk(), planned.bytes_before), (before, before));

    let report = world.cleanup(false).await;
    let expected = [
        (Verb::Archive, Limit::AgeRetention, "tg:direct:gone"),
        (Verb::RemoveFile, Limit::Unfinished, ""),
        (Verb::DeleteTranscript, Limit::DiskBudget, "main"),
        (Verb::Delete, Limit::DiskBudget, "hook:idle"),
        (Verb::Delete, Limit::DiskBudget, "tg:direct:gone"),
    ];
    assert_eq!(done(&report), expected.map(|(verb, limit, key)| (verb, limit, key.to_owned())));
    assert_eq!(done(&planned), done(&report));
    assert_eq!(world.keys(false).await, ["hook:fresh", "main", "tg:group:1"]);
    assert_eq!((backup.exists(), torn.exists(), world.archives().len()), (true, false, 3));
    assert_eq!((report.bytes_after, report.warnings.len()), (world.bytes_on_disk(), 1));
}

#[tokio::test]
async fn archives_yield_to_the_budget_only_where_they_have_a_retention() {
    for (retention, left, warnings) in [("false", 12, 1), ("'365d'", 6, 0)] {
        let limits = format!("maxDiskBytes: '1mb', resetArchiveRetention: {retention}");
        let (world, mut random) =
            (World::new(&format!("{{session: {{maintenance: {{{limits}}}}}}}")).await, fastrand::Rng::with_seed(1));
        for _ in 0..12 {
            world
                .say("main", &std::iter::repeat_with(|| random.alphanumeric()).take(150_000).collect::<String>())
                .await;
            world.gateway.engine.intake.reset(&key("main")).await.unwrap();
            world.wait(HOUR);
        }
        let report = world.cleanup(false).await;
        assert_eq!((world.archives().len(), report.warnings.len()), (left, warnings), "{retention}");
        assert_eq!(world.bytes_on_disk() > 1 << 20, warnings > 0);
    }
}
