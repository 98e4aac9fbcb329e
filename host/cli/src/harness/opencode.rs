//! opencode loads the plugins in its folder, and those that its configuration names.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::site::{Launch, Plan, Site, folder, text_of};
use super::{arguments, extension};
use crate::output::hinted;
use crate::route::variable;
use crate::settings::json;

const SCRIPT: &str = include_str!("scripts/opencode.js");
/// Its text is merged over the configuration files.
const INLINE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

pub fn launch(site: &Site, given: &[OsString]) -> Result<Launch> {
    if arguments::first_of(given, &["--pure"]).is_some() {
        return Err(hinted("with --pure it loads no plugin", "leave that option out to use Tersely"));
    }
    let mut launch = extension::for_one_run(site, SCRIPT, Some(&script_file()?))?;
    if let Some(file) = &launch.temporary_file {
        let own = variable(INLINE_CONFIG).unwrap_or_default();
        let config = json::add(&own, &["plugin".into()], &text_of(file)?.into());
        launch.variables.push((INLINE_CONFIG, config.with_context(|| format!("cannot add to {INLINE_CONFIG}"))?));
    }
    Ok(Launch { arguments: given.to_vec(), ..launch })
}

pub fn setup(site: &Site) -> Result<Plan> {
    extension::setup(site, SCRIPT, &script_file()?)
}

pub fn script_file() -> Result<PathBuf> {
    Ok(folder("XDG_CONFIG_HOME", ".config")?.join("opencode/plugins/tersely.js"))
}
