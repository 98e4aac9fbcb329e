//! `tersely setup`: writes into an agent's own settings what `tersely run` gives it for one run.
//!
//! The state folder keeps a list of the changes. A set-up first undoes the last one in memory, so it
//! always starts from the user's own values, and running it twice changes nothing.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use tersely_gateway::Home;
use tersely_gateway::config::Config;

use crate::harness::{Harness, Site};
use crate::output::{self, hinted};
use crate::port::{self, Conflict, Holder};
use crate::record::Record;
use crate::route::Proxy;
use crate::serve;
use crate::settings::{Applied, Files};

const NOTHING_WRITTEN: &str = "Nothing was written.";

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
    let earlier = Record::read(home, args.agent)?;
    if earlier.file.is_none() && !earlier.changes.is_empty() {
        output::warn(format!(
            "{} is gone, so the values that the set-up replaced are not known\n\
             hint: check the agent's base URL and its limits, if you had your own",
            Record::file_of(home, args.agent).display()
        ));
    }
    if args.undo { undo(&args, &earlier) } else { set_up(&args, home, &earlier) }
}

fn set_up(args: &Args, home: &Home, earlier: &Record) -> Result<()> {
    let (name, config, mut files) = (args.agent.name(), Config::load(home)?, Files::default());
    let address = lasting_address(home, &config)?;
    let proxy = Proxy::new(config, address, earlier.session.clone())?;
    earlier.undo(&mut files)?;
    let plan = args.agent.setup(&Site { home, proxy: &proxy, files: &files })?;
    if plan.route.is_some() {
        check_port(home, address)?;
    }
    let applied: Vec<_> =
        plan.edits.into_iter().filter_map(|edit| edit.apply(&mut files).transpose()).collect::<Result<_>>()?;

    let on_disk = Files::default();
    let is_dropped = |old: &&Applied| !applied.iter().any(|new| new.edit.has_place_of(&old.edit));
    let gone = earlier.changes.iter().filter(is_dropped).filter(|old| old.edit.holds(&on_disk));
    let new = applied.iter().filter(|new| !new.edit.holds(&on_disk));
    let lines: Vec<_> = gone.map(undo_line).chain(new.map(|new| (&*new.edit.file, format!("+ {new}")))).collect();
    if !args.dry_run {
        write(&Record::file_of(home, args.agent), earlier, &applied, files)?;
    }

    let outcome = if lines.is_empty() {
        format!("`{name}` is set up already; nothing has changed.")
    } else if args.dry_run {
        NOTHING_WRITTEN.into()
    } else {
        format!("`{name}` now goes through Tersely. To put this back: tersely setup {name} --undo")
    };
    show(lines)?;
    if let Some(route) = plan.route {
        output::print(format!("Its requests, with its key, go on to {}.", proxy.destination(&route)))?;
    }
    output::print(outcome)
}

fn undo(args: &Args, record: &Record) -> Result<()> {
    let (name, mut files) = (args.agent.name(), Files::default());
    if record.changes.is_empty() {
        return output::print(format!("`{name}` has no set-up to undo."));
    }
    let kept = record.undo(&mut files)?;
    for change in &kept {
        output::warn(format!("you have changed this in {}, so yours stays: {change}", change.edit.file.display()));
    }
    if !args.dry_run {
        record.file.iter().for_each(|file| files.change(file, None));
        files.commit()?;
    }
    show(record.changes.iter().filter(|change| !kept.contains(change)).map(undo_line).collect())?;
    output::print(if args.dry_run {
        NOTHING_WRITTEN.into()
    } else if kept.is_empty() {
        format!("`{name}` no longer goes through Tersely.")
    } else {
        format!("The set-up of `{name}` is undone, except for what you have changed.")
    })
}

fn lasting_address(home: &Home, config: &Config) -> Result<SocketAddr> {
    if config.gateway.port == 0 {
        let hint = format!("set a port in {}", home.config().display());
        return Err(hinted("with `gateway.port` at 0, the daemon has no lasting address", hint));
    }
    Ok(serve::reachable((config.gateway.bind, config.gateway.port).into()))
}

fn check_port(home: &Home, address: SocketAddr) -> Result<()> {
    match port::holder(home, address)? {
        Holder::Wrong(taken @ Conflict::OtherProgram { .. }) => return Err(taken.error(home)),
        // That lasts only until the daemon ends.
        Holder::Wrong(elsewhere) => output::warn(elsewhere.error(home)),
        Holder::Daemon | Holder::Nobody | Holder::Unknown => {}
    }
    Ok(())
}

/// Until every file is written the list has both set-ups, so one that fails halfway can be undone.
fn write(list: &Path, earlier: &Record, applied: &[Applied], mut files: Files) -> Result<()> {
    let both: Vec<_> = earlier.changes.iter().filter(|old| !applied.contains(old)).chain(applied).collect();
    let mut first = Files::default();
    first.change(list, Some(serde_json::to_string_pretty(&both)?));
    first.commit()?;
    earlier.file.iter().for_each(|file| files.change(file, None));
    files.change(list, Some(serde_json::to_string_pretty(applied)?));
    files.commit()
}

fn undo_line(change: &Applied) -> (&Path, String) {
    (&change.edit.file, format!("- {}", change.describe_undo()))
}

fn show(mut lines: Vec<(&Path, String)>) -> Result<()> {
    lines.sort_by_key(|&(file, _)| file);
    for of_file in lines.chunk_by(|(a, _), (b, _)| a == b) {
        output::print(of_file[0].0.display())?;
        of_file.iter().try_for_each(|(_, line)| output::print(format!("  {line}")))?;
    }
    Ok(())
}
