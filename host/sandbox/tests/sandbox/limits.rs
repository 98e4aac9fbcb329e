//! A plugin can only fail its own call, and the failure says why.

use std::time::Duration;

use serde_json::json;
use tersely_compaction::Provider;
use tersely_sandbox::{LogLevel, PluginSettings, PluginsSettings, Sandbox, Scope, Source};
use tersely_transcript::AttemptOutcome::{Crashed, Declined, Failed};

use crate::support::*;

#[tokio::test]
async fn w5_a_failure_names_the_plugin_the_export_and_the_cause() {
    for (acts, settings, outcome, cause, key) in [
        (json!("decline"), json!({}), Declined, "not today", None),
        (json!("fail"), json!({}), Failed, "it went wrong", None),
        (json!("trap"), json!({}), Crashed, "the unruly guest gave up", None),
        (json!([{"print": "Traceback: \u{1b}[2J"}, "trap"]), json!({}), Crashed, "Traceback: [2J", None),
        (json!("recurse"), json!({}), Crashed, "overflowed its stack", None),
        (json!("hoard"), json!({}), Crashed, "resource table", None),
        (json!("spin"), json!({"cpuMs": 50}), Crashed, "50 ms of CPU time", Some("cpuMs")),
        (json!("sleep"), json!({"timeoutMs": 50}), Crashed, "50 ms of wall time", Some("timeoutMs")),
        (json!("memory"), json!({"memoryMb": 8}), Crashed, "8 MB of memory", Some("memoryMb")),
        (json!("flood"), json!({}), Crashed, "16384 KB of output", Some("maxOutputKb")),
    ] {
        let failure = act(acts.clone(), settings, Scope::default()).await.unwrap_err();
        assert_eq!(failure.outcome, outcome, "{acts}");
        assert_has(&failure, &["plugin `unruly`", "provider.summarize", cause]);
        if let Some(key) = key {
            assert_has(failure.hint.unwrap(), &[&format!("plugins.entries.unruly.{key}")]);
        }
    }
}

#[tokio::test]
async fn w8_limits_are_each_plugins_own() {
    let flood = |settings| act(json!("flood"), settings, Scope::default());
    assert_eq!(flood(json!({"maxOutputKb": 40_000})).await.unwrap().len(), 32 << 20);
    assert_has(flood(json!({"maxOutputKb": 40_000, "memoryMb": 16})).await.unwrap_err(), &["16 MB of memory"]);
}

#[tokio::test]
async fn w4_w5_a_crash_keeps_its_last_words_and_the_next_call_starts_afresh() {
    let settings = json!({"entries": {"unruly": {"maxLogKb": 1, "config": {"provider": ["chatter", "trap"]}}}});
    let settings: PluginsSettings = serde_json::from_value(settings).unwrap();
    let plugin = Sandbox::new(shared_cache()).load(Source::File(guest("unruly")), &settings).await.unwrap();
    let failure = plugin.bind(Scope::default()).summarize(&brief()).await.unwrap_err();
    assert_has(&failure, &["gave up", "printed 9999"]);
    assert!(failure.message.len() < 2000);

    let calm = plugin.with_settings(PluginSettings::default());
    assert_has(calm.bind(Scope::default()).summarize(&brief()).await.unwrap().text, &["1 entries"]);
    let activity = calm.report().activity;
    assert_eq!((activity.calls, activity.failures, &activity.errors[0].message), (2, 1, &failure.message));
    assert!(activity.logs.iter().any(|line| line.level == LogLevel::Info && line.message == "logged 9999"));
    assert!(activity.logs.iter().map(|line| line.message.len()).sum::<usize>() < 2200);
}

/// `tokio::test` has one thread.
#[tokio::test]
async fn w3_a_spin_a_sleep_and_a_stalled_import_all_end_by_the_deadline() {
    for acts in [json!("spin"), json!("sleep"), json!({"complete": "Hello"})] {
        let (scope, _unanswered) = with_model();
        let settings = json!({"allow": ["model"], "timeoutMs": 100, "cpuMs": 600_000});
        assert_has(act(acts, settings, scope).await.unwrap_err(), &["100 ms of wall time"]);
    }
}

#[tokio::test]
async fn w3_dropping_a_call_stops_the_guest_and_what_it_waits_for() {
    for then in ["spin", "sleep", "wait"] {
        let (scope, mut asked) = with_model();
        let acts = if then == "wait" { json!({"complete": "Hello"}) } else { json!([{"complete": "Hello"}, then]) };
        let call = tokio::spawn(act(acts, json!({"allow": ["model"], "cpuMs": 600_000}), scope));
        let (_, reply) = asked.recv().await.unwrap();
        let _held = if then == "wait" { Some(reply) } else { reply.send("Hi".into()).err().and(None) };
        call.abort();
        // The channel closes when the last holder of the model, the guest's instance, is gone.
        assert!(tokio::time::timeout(Duration::from_secs(30), asked.recv()).await.unwrap().is_none(), "{then}");
    }
}

#[tokio::test]
async fn waiting_for_the_model_costs_no_cpu_time() {
    let (scope, mut asked) = with_model();
    let patient = tokio::spawn(act(json!({"complete": "Hello"}), json!({"allow": ["model"], "cpuMs": 100}), scope));
    let (_, reply) = asked.recv().await.unwrap();
    // Meanwhile another guest uses up more time than the first is allowed.
    act(json!("spin"), json!({"cpuMs": 200}), Scope::default()).await.unwrap_err();
    reply.send("Hi".into()).unwrap();
    assert_eq!(patient.await.unwrap().unwrap(), "Hi");
}

#[tokio::test]
async fn a_guest_is_served_while_others_spin_on_every_thread() {
    let (scope, mut asked) = with_model();
    let mut spinners = tokio::task::JoinSet::new();
    for _ in 0..std::thread::available_parallelism().unwrap().get().min(8) {
        let settings = json!({"allow": ["model"], "cpuMs": 600_000});
        spinners.spawn(act(json!([{"complete": "Ready"}, "spin"]), settings, scope.clone()));
        asked.recv().await.unwrap().1.send("Go".into()).unwrap();
    }
    assert_eq!(act(json!({"say": "served"}), json!({}), Scope::default()).await.unwrap(), "served");
    assert!(spinners.try_join_next().is_none());
}

/// Runs in a process of its own, since it changes and measures the whole process.
#[cfg(target_os = "linux")]
#[test]
fn w8_memory_stays_flat_over_10_000_calls_under_an_address_space_cap() {
    if std::env::var_os("CAPPED").is_none() {
        guest("unruly");
        let mut capped = std::process::Command::new(std::env::current_exe().unwrap());
        let output = capped.arg("w8_memory_stays_flat").env("CAPPED", "1").output().unwrap();
        return assert_has(String::from_utf8_lossy(&output.stdout), &["1 passed"]);
    }
    let plugin = guest("unruly");
    let cap = rustix::process::Rlimit { current: Some(3 << 30), maximum: Some(3 << 30) };
    rustix::process::setrlimit(rustix::process::Resource::As, cap).unwrap();
    let resident_pages =
        || -> u64 { std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap() };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let plugin = Sandbox::new(shared_cache()).load(Source::File(plugin), &Default::default()).await.unwrap();
        let mut early = 0;
        for n in 0..10_000 {
            plugin.bind(Scope::default()).summarize(&brief()).await.unwrap();
            if n == 1000 {
                early = resident_pages();
            }
        }
        assert!(resident_pages() < early + 500, "{early} pages grew to {}", resident_pages());
    });
}
