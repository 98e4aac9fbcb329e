//! pi loads the extensions in its folder, and those that `--extension` names.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use super::site::{Launch, Plan, Site, folder};
use super::{arguments, extension};

const SCRIPT: &str = include_str!("scripts/pi.js");
const SUBCOMMANDS: [&str; 6] = ["config", "install", "list", "remove", "uninstall", "update"];

pub fn launch(site: &Site, given: &[OsString]) -> Result<Option<Launch>> {
    if arguments::start_with(given, &SUBCOMMANDS) {
        return Ok(None);
    }
    let reads_its_folder = arguments::first_of(given, &["--no-extensions", "-ne"]).is_none();
    let installed = Some(script_file()?).filter(|_| reads_its_folder);
    let launch = extension::for_one_run(site, SCRIPT, installed.as_deref())?;
    let option = launch.temporary_file.iter().flat_map(|file| ["--extension".into(), file.into()]);
    let arguments = option.chain(given.iter().cloned()).collect();
    Ok(Some(Launch { arguments, ..launch }))
}

pub fn setup(site: &Site) -> Result<Plan> {
    extension::setup(site, SCRIPT, &script_file()?)
}

pub fn script_file() -> Result<PathBuf> {
    Ok(folder("PI_CODING_AGENT_DIR", ".pi/agent")?.join("extensions/tersely.js"))
}
