//! Finds and removes the settings that OpenClaw once had, and that nothing reads any more.

use jsonc_parser::cst::{CstObject, CstObjectProp};
use tersely_engine::Result;
use tersely_gateway::Home;
use tersely_gateway::config::{Config, edit};

use super::finding::{Finding, Fix, Level};

const RETIRED: [&str; 4] = [
    "session.maintenance.rotateBytes",
    "session.parentForkMaxTokens",
    "session.writeLock.staleMs",
    "session.writeLock.maxHoldMs",
];

pub(super) fn retired(home: &Home) -> Option<Finding> {
    let (_, keys) = cleaned(home).ok().filter(|(_, keys)| !keys.is_empty())?;
    let message = format!("retired settings keep the configuration from loading: {}", keys.join(", "));
    let finding = Finding::warning("config", message, "`tersely doctor --fix` removes them");
    Some(Finding { level: Level::Error, fix: Some(Fix::RemoveSettings { keys }), ..finding })
}

/// The configuration as it would be after the fix, so that one run shows what else is wrong.
pub(super) fn without_retired(home: &Home) -> Result<Config> {
    Ok(Config::parse(&cleaned(home)?.0, &home.config())?)
}

pub(super) fn remove(home: &Home) -> Result<()> {
    edit::write(home, &cleaned(home)?.0)
}

/// The file's text without the retired keys, and which of them it had.
fn cleaned(home: &Home) -> Result<(String, Vec<&'static str>)> {
    let (text, mut found) = (edit::read(home)?, Vec::new());
    let edited = edit::edit(&text, |root| {
        found.extend(RETIRED.into_iter().filter(|key| setting(&root, key).map(CstObjectProp::remove).is_some()));
        Some(())
    });
    // Text that cannot be edited gets a better message from the parser that loads it.
    Ok((edited.ok().filter(|_| !found.is_empty()).unwrap_or(text), found))
}

fn setting(root: &CstObject, key: &str) -> Option<CstObjectProp> {
    let (parents, name) = key.rsplit_once('.')?;
    parents.split('.').try_fold(root.clone(), |parent, name| parent.object_value(name))?.get(name)
}
