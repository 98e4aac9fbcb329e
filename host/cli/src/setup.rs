//! `tersely setup`: writes into an agent's own settings what `tersely run` gives it for one run.
//!
//! The state folder keeps a list of the changes. A set-up first undoes the last one in memory, so it
//! always starts from the user's own values, and running it twice changes nothing.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tersely_gateway::Home;
use tersely_gateway::config::Config;

use crate::harness::{Harness, Site};
use crate::output::{self, hinted};
use crate::route::Proxy;
use crate::serve;
use crate::settings::{Applied, Files};

#[derive(clap::Args)]
pub struct Args {
    agent: Harness,
    /// Put back what was changed
    #[arg(long)]
    undo: bool,
    /// Only show the changes
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, home: &Home) -> Result<()> {
    let (mut files, record, name) = (Files::default(), record_file(home, args.agent), args.agent.name());
    let earlier: Vec<Applied> = match files.text(&record)? {
        Some(text) => serde_json::from_str(&text).with_context(|| format!("{} is damaged", record.display()))?,
        None => Vec::new(),
    };
    let mut undone = Vec::new();
    for applied in earlier.iter().rev() {
        if applied.undo(&mut files)? {
            undone.insert(0, applied.clone());
        } else if args.undo {
            output::warn(format!(
                "you have changed this in {}, so yours stays: {applied}",
                applied.edit.file.display()
            ));
        }
    }
    let applied = if args.undo { Vec::new() } else { apply(args.agent, home, &mut files)? };
    let (gone, new): (Vec<_>, Vec<_>) = (
        undone.iter().filter(|change| !applied.contains(change)).collect(),
        applied.iter().filter(|change| !undone.contains(change)).collect(),
    );

    if !args.dry_run && args.undo {
        files.change(&record, None);
        files.commit()?;
    } else if !args.dry_run {
        // First, so that a set-up that fails halfway can be undone.
        let mut list = Files::default();
        list.change(&record, Some(serde_json::to_string_pretty(&applied)?));
        list.commit()?;
        files.commit()?;
    }
    show(&gone, &new)?;
    output::print(match (args.dry_run, args.undo, gone.is_empty() && new.is_empty()) {
        (_, true, true) => format!("`{name}` has no set-up to undo."),
        (_, false, true) => format!("`{name}` is set up already; nothing has changed."),
        (true, ..) => "Nothing was written.".into(),
        (_, true, _) => format!("`{name}` no longer goes through Tersely."),
        _ => format!("`{name}` now goes through Tersely. To put this back: tersely setup {name} --undo"),
    })
}

/// Whether any agent's settings name the configured port.
pub fn is_any(home: &Home) -> bool {
    Harness::value_variants().iter().any(|&agent| record_file(home, agent).exists())
}

fn apply(agent: Harness, home: &Home, files: &mut Files) -> Result<Vec<Applied>> {
    let config = Config::load(home)?;
    if config.gateway.port == 0 {
        return Err(hinted(
            "with `gateway.port` at 0, the daemon has no lasting address",
            "set a port in config.json5",
        ));
    }
    let address = serve::reachable((config.gateway.bind, config.gateway.port).into());
    if let Some(running) = home.lock().err().and(home.address()).filter(|&running| running != address) {
        output::warn(format!(
            "the agent will call {address}, but the daemon is at {running}\n\
             hint: restart the daemon, or set `gateway.port` and run this again"
        ));
    }
    let edits = agent.setup(&Site { home, proxy: &Proxy::new(config, address, None)?, files })?;
    edits.into_iter().filter_map(|edit| edit.apply(files).transpose()).collect()
}

fn show(gone: &[&Applied], new: &[&Applied]) -> Result<()> {
    let mut changes: Vec<_> =
        gone.iter().map(|change| ('-', change)).chain(new.iter().map(|change| ('+', change))).collect();
    changes.sort_by_key(|(_, change)| &change.edit.file);
    for of_file in changes.chunk_by(|(_, a), (_, b)| a.edit.file == b.edit.file) {
        output::print(of_file[0].1.edit.file.display())?;
        of_file.iter().try_for_each(|(sign, change)| output::print(format!("  {sign} {change}")))?;
    }
    Ok(())
}

fn record_file(home: &Home, agent: Harness) -> PathBuf {
    home.path().join(format!("setup-{}.json", agent.name()))
}
