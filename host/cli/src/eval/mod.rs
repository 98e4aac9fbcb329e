//! `tersely eval`: compares providers on the user's own transcripts.

mod replay;
mod score;

use std::path::PathBuf;

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;
use tersely_formats::files;
use tersely_gateway::Home;

use self::replay::{Trial, replay, requests};
use self::score::{Loss, Score};
use crate::compact;
use crate::output::{count, print, print_json, print_table, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Transcripts, in any format that `tersely compact` reads
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A plugin's id, a .wasm file, or summarizeInStages; repeat it to compare
    #[arg(long = "provider", value_name = "ID|FILE.wasm", default_value = "digest")]
    providers: Vec<String>,
    /// The window that the replay must fit
    #[arg(long, value_name = "TOKENS", default_value_t = 32_000, value_parser = clap::value_parser!(u32).range(2000..))]
    window: u32,
    /// The summary model, in place of the configured one
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line {
    provider: String,
    /// Whether Tersely's record followed the provider's text, as it does in use.
    record: bool,
    #[serde(flatten)]
    score: Score,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let read = |path: &PathBuf| Ok(files::originals(&compact::read(path)?.transcript));
    let transcripts = args.files.iter().map(read).collect::<Result<Vec<_>>>()?;
    let count_of_requests: usize = transcripts.iter().map(|entries| requests(entries).len()).sum();
    let progress = ProgressBar::new((count_of_requests * args.providers.len() * 2) as u64);

    // All are opened first, so that a mistyped name shows before any model is paid.
    let mut gateways = Vec::new();
    for name in &args.providers {
        gateways.push((name, compact::open(home.clone(), Some(name), args.model.as_deref(), None).await?));
    }
    let mut lines = Vec::new();
    for ((name, gateway), record) in gateways.iter().flat_map(|opened| [(opened, true), (opened, false)]) {
        let trial = Trial { provider: compact::absolute_provider(name)?, with_record: record, window: args.window };
        let mut score = Score::default();
        for entries in &transcripts {
            score.add(replay(gateway, entries, &trial, || progress.inc(1)).await?);
        }
        lines.push(Line { provider: name.to_string(), record, score });
    }
    progress.finish_and_clear();

    if lines.iter().all(|line| line.score.compactions == 0) {
        warn(format!("nothing was compacted in a window of {} tokens; try a smaller --window", count(args.window)));
    }
    for Line { provider, score, .. } in &lines {
        let times = score.provider_failures;
        score.first_failure.iter().for_each(|why| {
            warn(format!("{provider} gave no summary {times} times, and a fallback was scored: {why}"))
        });
    }
    if args.json { print_json(&serde_json::json!({ "window": args.window, "results": lines })) } else { report(&lines) }
}

fn report(lines: &[Line]) -> Result<()> {
    let share = |loss: &Loss| format!("{:.1}%", 100.0 * loss.lost as f64 / loss.needed.max(1) as f64);
    let row = |Line { provider, record, score }: &Line| {
        vec![
            provider.clone(),
            if *record { "with" } else { "without" }.into(),
            format!("{} of {}", count(score.names.lost), count(score.names.needed)),
            share(&score.user_lines),
            share(&score.notes),
            count(score.billed_tokens),
            count(score.compactions),
            format!("{} ms", count(score.compaction_ms / score.compactions.max(1))),
            count(score.failed_requests),
        ]
    };
    let header = [
        "PROVIDER",
        "RECORD",
        "NAMES LOST",
        "USER LINES LOST",
        "NOTES LOST",
        "BILLED",
        "COMPACTIONS",
        "EACH",
        "FAILED",
    ];
    print_table(&header, lines.iter().map(row))?;

    for Line { provider, score, .. } in lines.iter().filter(|line| line.record) {
        let kinds = [("name", &score.names), ("user line", &score.user_lines), ("note", &score.notes)];
        let examples =
            kinds.iter().flat_map(|(kind, loss)| loss.examples.iter().take(3).map(move |example| (kind, example)));
        let examples: String = examples
            .map(|(kind, lost)| format!("\n  {kind}, at entry {}: {:.100}", lost.entry_id, lost.text))
            .collect();
        if !examples.is_empty() {
            print(format!("\nLost with {provider} and the record, for example:{examples}"))?;
        }
    }
    print("\nThis measures literal recall, not whether an agent would finish its task.")
}
