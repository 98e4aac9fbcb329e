//! What a plugin costs: `cargo bench --workspace --bench calls -- FILE.wasm…`, with absolute paths.
//!
//! Each must be a provider. Its own work is in the figures, so a trivial one shows what the sandbox adds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tersely_compaction::{Brief, Provider};
use tersely_sandbox::{DIGEST, PluginsSettings, Sandbox, Scope, Source};
use tersely_transcript::{Block, Entry, Message};

#[tokio::main]
async fn main() {
    let files = std::env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let mut sources: Vec<_> = files.map(|path| Source::File(path.into())).collect();
    if sources.is_empty() {
        sources.push(Source::Bundled(DIGEST.into()));
    }
    let cache = tempfile::tempdir().expect("a temporary folder");
    for source in sources {
        println!("{source}");
        tokio::spawn(measure(Sandbox::new(cache.path().into()), source)).await.expect("the plugin works");
    }
}

async fn measure(sandbox: Sandbox, source: Source) {
    let settings = PluginsSettings::default();
    let load = || async { sandbox.load(source.clone(), &settings).await.unwrap() };
    time("compile", 1, load).await;
    time("load from the cache", 21, load).await;

    let plugin = &load().await;
    let call = |brief| async move {
        plugin.bind(Scope::default()).summarize(brief).await.unwrap();
    };
    let small = brief(2, "Rename the port setting. ");
    let ascii = brief(1000, &"The build fails on line 42 of main.rs.\n ".repeat(50));
    let mixed = brief(1000, &"Die Größe stimmt nicht: 大小不对 ok\n".repeat(48));
    time("warm call", 1001, || call(&small)).await;
    time("2 MB of entries", 31, || call(&ascii)).await;
    time("2 MB, not ASCII", 31, || call(&mixed)).await;

    let mut resident = Vec::new();
    for n in 1..=10_000 {
        call(&small).await;
        if n == 1000 || n == 10_000 {
            resident.extend(resident_mb());
        }
    }
    if let [early, late] = resident[..] {
        println!("  {:<20} {early:.1} MB after 1,000 calls, {late:.1} MB after 10,000", "memory");
    }
}

async fn time<F: Future>(name: &str, runs: usize, run: impl Fn() -> F) {
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..runs {
        let started = Instant::now();
        let _result = run().await;
        times.push(started.elapsed());
    }
    times.sort();
    println!("  {name:<20} median {:>9.2?}   p90 {:>9.2?}", times[runs / 2], times[runs * 9 / 10]);
}

fn brief(entries: usize, text: &str) -> Brief {
    let message = |n| if n % 2 == 0 { Message::user(text) } else { Message::assistant(vec![Block::text(text)]) };
    let entries = (0..entries).map(|n| Arc::new(Entry::new(message(n)))).collect();
    Brief { entries, token_budget: 2000, ..Brief::default() }
}

/// Only Linux has this file.
fn resident_mb() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kb: f64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kb / 1024.0)
}
