//! `tersely import`, `export` and `backup`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use axum::http::Method;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tersely_gateway::Home;
use tersely_gateway::upkeep::Progress;
use tersely_transfer::{
    BackupOptions, BackupReport, ExportOptions, ExportReport, ImportOptions, ImportReport, Imported, Omission, Outcome,
};

use crate::client::Client;
use crate::output::{count, hinted, print, print_json, print_table, warn};

const POLL: Duration = Duration::from_millis(200);
/// With more transcripts than this, only the totals are printed.
const LISTED: usize = 50;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// OpenClaw's state folder, an export, an archive, or a transcript in any readable format
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The key for a single transcript, in place of import:<its file's name>
    #[arg(long)]
    key: Option<String>,
    /// Leave config.json5 as it is
    #[arg(long)]
    no_settings: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A new or empty folder
    #[arg(default_value = "tersely-export")]
    folder: PathBuf,
    /// Only this agent's sessions
    #[arg(long, conflicts_with = "key")]
    agent: Option<String>,
    /// Only this session
    #[arg(long)]
    key: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct BackupArgs {
    /// A new or empty folder; tersely-backup-<time> if unset
    folder: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn import(args: ImportArgs, home: Home) -> Result<()> {
    if args.key.is_some() && args.paths.len() > 1 {
        return Err(hinted("a key is for a single transcript", "leave it out, or name one file"));
    }
    // A mistyped path stops the command before anything is imported.
    let find = |path: &PathBuf| {
        let found = path.metadata().and_then(|_| std::path::absolute(path));
        found.map_err(|cause| hinted(format!("cannot read {}: {cause}", path.display()), "check the path"))
    };
    let mut report = ImportReport::default();
    for path in args.paths.iter().map(find).collect::<Result<Vec<_>>>()? {
        let options = ImportOptions { path, key: args.key.clone(), no_settings: args.no_settings };
        let more: ImportReport = with_bar(home.clone(), "Importing", "/v1/import/path", &options).await?;
        report.transcripts.extend(more.transcripts);
        report.failed.extend(more.failed);
        report.skipped.extend(more.skipped);
        report.settings.carried.extend(more.settings.carried);
        report.settings.left_out.extend(more.settings.left_out);
    }
    for Imported { name, warnings, .. } in report.transcripts.iter().filter(|one| one.outcome != Outcome::Unchanged) {
        warnings.iter().for_each(|warning| warn(format!("{name}: {warning}")));
    }
    if args.json {
        print_json(&report)?;
    } else if !report.transcripts.is_empty() || report.failed.is_empty() {
        print_import(&report)?;
    }
    let Some((last, others)) = report.failed.split_last() else { return Ok(()) };
    others.iter().for_each(|failure| warn(format!("{} was not imported: {}", failure.name, failure.problem)));
    Err(hinted(format!("{} was not imported: {}", last.name, last.problem), &last.hint))
}

fn print_import(report: &ImportReport) -> Result<()> {
    let ImportReport { transcripts, skipped, settings, .. } = report;
    if (1..=LISTED).contains(&transcripts.len()) {
        let row = |one: &Imported| {
            let outcome = format!("{:?}{}", one.outcome, if one.current { "" } else { ", earlier" }).to_lowercase();
            vec![one.key.clone(), one.session_id.clone(), count(one.entries), outcome]
        };
        print_table(&["KEY", "SESSION", "ENTRIES", "RESULT"], transcripts.iter().map(row))?;
    }
    let with = |outcome| count(transcripts.iter().filter(|one| one.outcome == outcome).count() as u64);
    print(format!(
        "Transcripts: {} imported, {} extended, {} unchanged. Entries added: {}.",
        with(Outcome::Imported),
        with(Outcome::Extended),
        with(Outcome::Unchanged),
        count(transcripts.iter().map(|one| u64::from(one.added)).sum::<u64>())
    ))?;
    if !settings.carried.is_empty() {
        print(format!("Added to config.json5: {}.", settings.carried.join(", ")))?;
    }
    let mut left_out: Vec<_> = skipped.iter().chain(&settings.left_out).collect();
    left_out.sort_by_key(|omission| &omission.reason);
    for alike in left_out.chunk_by(|one, next| one.reason == next.reason) {
        let names: Vec<_> = alike.iter().take(LISTED).map(|omission| &*omission.name).collect();
        let more = if alike.len() > LISTED { format!(" and {} more", alike.len() - LISTED) } else { String::new() };
        print(format!("Left out ({}): {}{more}.", alike[0].reason, names.join(", ")))?;
    }
    Ok(())
}

pub async fn export(args: ExportArgs, home: Home) -> Result<()> {
    let options = ExportOptions { path: std::path::absolute(args.folder)?, agent: args.agent, key: args.key };
    let report: ExportReport = with_bar(home, "Exporting", "/v1/export", &options).await?;
    let ExportReport { sessions, transcripts, entries, .. } = report;
    let totals =
        format!("Sessions: {}. Transcripts: {}. Entries: {}.", count(sessions), count(transcripts), count(entries));
    if args.json { print_json(&report) } else { print(format!("Exported to {}\n{totals}", options.path.display())) }?;
    fail_on(&report.failed, "was not exported whole")
}

pub async fn backup(args: BackupArgs, home: Home) -> Result<()> {
    let dated = || jiff::Timestamp::now().strftime("tersely-backup-%Y%m%dT%H%M%SZ").to_string().into();
    let options = BackupOptions { path: std::path::absolute(args.folder.unwrap_or_else(dated))? };
    let report: BackupReport = with_bar(home, "Copying", "/v1/backup", &options).await?;
    let (folder, sessions) = (options.path.display(), count(report.sessions));
    let text = format!("Copied to {folder}\nSessions: {sessions}. To use the copy, point TERSELY_HOME at it.");
    if args.json { print_json(&report) } else { print(text) }?;
    fail_on(&report.failed, "was copied as it is")
}

fn fail_on(failed: &[Omission], consequence: &str) -> Result<()> {
    let lines: Vec<_> =
        failed.iter().map(|agent| format!("agent {} {consequence}: {}", agent.name, agent.reason)).collect();
    if lines.is_empty() { Ok(()) } else { Err(hinted(lines.join("\n"), "`tersely doctor` checks the stores")) }
}

/// Posts a request, and shows its progress on a terminal.
pub async fn with_bar<T: DeserializeOwned>(
    home: Home,
    message: &'static str,
    path: &str,
    body: &impl Serialize,
) -> Result<T> {
    let style = ProgressStyle::with_template("{msg} {bar:40} {percent:>3}% {elapsed}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(message).with_finish(ProgressFinish::AndClear);
    let watch = async |client: &Client| loop {
        tokio::time::sleep(POLL).await;
        if let Ok(Progress { done, total: total @ 1.. }) = client.get("/v1/progress").await {
            bar.set_length(total);
            bar.set_position(done);
        }
    };
    Client::with(home, async |client| {
        tokio::select! {
            answer = client.call(Method::POST, path, body) => answer,
            never = watch(client) => never,
        }
    })
    .await
}
