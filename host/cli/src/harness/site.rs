//! What every agent's module plans from, and what it gives back.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempPath;
use tersely_gateway::Home;

use crate::output::hinted;
use crate::route::{Proxy, variable};
use crate::settings::Files;

/// The name under which an agent knows Tersely's MCP server.
pub const SERVER: &str = "tersely";
/// More tokens than any window holds.
pub const NO_LIMIT: u32 = 100_000_000;

/// What an agent's configuration is planned from.
pub struct Site<'a> {
    pub home: &'a Home,
    pub proxy: &'a Proxy,
    pub files: &'a Files,
}

/// An agent's command line for one run.
#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    /// Removed when the run ends.
    pub temporary_file: Option<TempPath>,
}

impl Site<'_> {
    /// How to start `tersely mcp`, in the keys that MCP clients share.
    pub(super) fn recall_server(&self) -> Result<Value> {
        let program = this_program()?;
        let (command, home) = (text_of(&program)?, text_of(self.home.path())?);
        Ok(json!({ "command": command, "args": ["mcp"], "env": { "TERSELY_HOME": home } }))
    }
}

/// By its link on PATH if it has one, as a package manager moves the file itself on each upgrade.
fn this_program() -> Result<PathBuf> {
    let program = std::env::current_exe().and_then(|path| path.canonicalize()).context("cannot find this program")?;
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut links =
        std::env::split_paths(&folders).filter(|folder| folder.is_absolute()).map(|folder| folder.join("tersely"));
    Ok(links.find(|link| link.canonicalize().is_ok_and(|target| target == program)).unwrap_or(program))
}

pub fn text_of(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| hinted(format!("{} is not UTF-8, so no settings can name it", path.display()), "rename it"))
}

/// The folder that the variable `name` gives, or else `default` in the user's home.
pub fn folder(name: &str, default: &str) -> Result<PathBuf> {
    let home = || std::env::home_dir().ok_or_else(|| hinted("there is no home folder", format!("set HOME or {name}")));
    match variable(name) {
        Some(set) => match set.strip_prefix("~/") {
            Some(below_home) => Ok(home()?.join(below_home)),
            None => Ok(std::path::absolute(set)?),
        },
        None => Ok(home()?.join(default)),
    }
}

/// The URL is not shown, as it can hold a key.
pub fn unknown_address(setting: &str) -> anyhow::Error {
    hinted(
        format!("no provider of Tersely's has the address in {setting}"),
        "add it to config.json5, as `models.providers.<name>.baseUrl`",
    )
}
