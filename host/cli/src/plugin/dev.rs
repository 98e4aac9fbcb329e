//! `tersely plugin dev`: builds a project and compacts a transcript with it, again at each save.
//!
//! The plugin runs as if it were installed, in a gateway that stores nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tersely_engine::SessionKey;
use tersely_engine::history::HistoryQuery;
use tersely_formats::files;
use tersely_gateway::config::Config;
use tersely_gateway::{Gateway, Home, Role};
use tersely_sandbox::{Export, Grant, Source};
use tersely_transcript::{Attempt, Body, Entry};

use super::build;
use super::list::print_activity;
use super::load::{explained, load};
use super::text::indented;
use crate::compact;
use crate::output::{print, report};

const POLL: Duration = Duration::from_millis(150);
/// Builds and package managers write these, as they do hidden files.
const NOT_SOURCES: [&str; 5] = ["plugin.wasm", "Cargo.lock", "target", "node_modules", "__pycache__"];

#[derive(clap::Args)]
pub struct Args {
    /// The project's folder
    dir: PathBuf,
    /// A transcript, in any format that `tersely compact` reads
    file: PathBuf,
    /// Compact as for a request that must fit in this many tokens, rather than by hand
    #[arg(long, value_name = "TOKENS")]
    budget: Option<u32>,
    /// Grants for these runs, besides the configured ones
    #[arg(long, value_name = "GRANT", value_delimiter = ',')]
    allow: Vec<Grant>,
}

pub async fn run(args: &Args, home: &Home) -> Result<()> {
    build::Project::open(&args.dir)?;
    let originals = files::originals(&compact::read(&args.file)?.transcript);
    loop {
        // Taken first, so that a save during the build is not missed.
        let built = sources(&args.dir, home);
        if let Err(error) = try_once(args, home, originals.clone()).await {
            report(&error);
        }
        print(format!("\nWatching {} for changes; Ctrl-C ends it.\n", args.dir.display()))?;
        while sources(&args.dir, home) == built {
            tokio::time::sleep(POLL).await;
        }
    }
}

async fn try_once(args: &Args, home: &Home, originals: Vec<Entry>) -> Result<()> {
    let file = std::path::absolute(build::compile(&args.dir)?)?;
    let mut config = Config::load(home)?;
    let plugin = load(Source::File(file.clone()), &config.plugins, home).await.map_err(explained)?;
    let id = plugin.id();

    let entry = config.plugins.entries.entry(id.into()).or_default();
    (entry.enabled, entry.path) = (true, Some(file.clone()));
    entry.allow.extend_from_slice(&args.allow);
    let settings = config.scratch_compaction();
    settings.enabled = true;
    if plugin.exports().contains(&Export::Provider) {
        settings.provider = Some(id.into());
    }
    let (gateway, key) = (Gateway::open(home.clone(), config, Role::Scratch).await?, SessionKey::parse("file")?);
    gateway.engine.intake.append_entries(&key, originals).await?;
    let result = compact::compact(&gateway, &key, args.budget).await;

    if let Ok(result) = &result {
        let account = result.account.as_ref().map(|text| format!("{}\n\n", text.trim_end()));
        print(format!("{}{}", account.unwrap_or_default(), compact::figures(result)))?;
        for Attempt { provider, outcome, error, duration_ms, .. } in &result.attempts {
            let cause = error.as_ref().and_then(|text| text.lines().next()).map(|line| format!(": {line}"));
            let outcome = format!("{outcome:?}").to_lowercase();
            print(format!("  {provider} {outcome} in {duration_ms} ms{}", cause.unwrap_or_default()))?;
        }
    }
    print_written(&gateway, &key, id).await?;
    gateway
        .config
        .plugins()
        .reports()
        .iter()
        .filter(|report| report.path.as_ref() == Some(&file))
        .try_for_each(print_activity)?;
    gateway.engine.shutdown().await;
    result.map(drop)
}

/// The plugin's messages and state, which come at the end of the session.
async fn print_written(gateway: &Gateway, key: &SessionKey, id: &str) -> Result<()> {
    for json in gateway.engine.history.page(key, HistoryQuery::default()).await?.entries {
        let entry: Entry = serde_json::from_str(json.get())?;
        match (&entry.body, entry.outgoing()) {
            (Body::CustomMessage { custom_type, display, .. }, Some(message)) if custom_type == id => {
                let title = if *display { "Message" } else { "Hidden message" };
                print(format!("\n{title}:\n{}", indented(&message.text(), 2)))?;
            }
            (Body::Custom { custom_type, data, .. }, _) if custom_type.strip_prefix("plugin:") == Some(id) => {
                print(format!("\nState:\n  {data}"))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// When each of the project's files, and the configuration, last changed.
fn sources(dir: &Path, home: &Home) -> BTreeMap<PathBuf, Option<SystemTime>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![home.config(), dir.join("")]);
    while let Some(path) = pending.pop() {
        if !path.symlink_metadata().is_ok_and(|file| file.is_dir()) {
            found.insert(path.clone(), path.metadata().and_then(|file| file.modified()).ok());
            continue;
        }
        let is_source = |name: &str| !name.starts_with('.') && !NOT_SOURCES.contains(&name);
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        pending
            .extend(entries.filter(|entry| is_source(&entry.file_name().to_string_lossy())).map(|entry| entry.path()));
    }
    found
}
