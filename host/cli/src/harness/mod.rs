//! How to put Tersely in front of each coding agent: for one run, or in its settings for good.
//!
//! An agent's own compaction is switched off only if its requests are known to reach the proxy, and
//! Tersely compacts them. Recall is the MCP server `tersely mcp`.

mod arguments;
mod claude;
mod codex;
mod extension;
mod opencode;
mod pi;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::{Value, json};
use tempfile::TempPath;
use tersely_gateway::Home;

use crate::output::hinted;
use crate::route::{Proxy, variable};
use crate::settings::{Edit, Files};

/// The name under which an agent knows Tersely's MCP server.
const SERVER: &str = "tersely";
/// More tokens than any window holds.
const NO_LIMIT: u32 = 100_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Harness {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    Pi,
    Opencode,
}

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

impl Harness {
    /// The agent that a command's name or path stands for.
    pub fn of_program(program: &OsStr) -> Option<Self> {
        Self::from_str(Path::new(program).file_name()?.to_str()?.trim_end_matches(".exe"), false).ok()
    }

    /// Its command.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Pi => "pi",
            Self::Opencode => "opencode",
        }
    }

    /// None if the arguments ask for something that holds no conversation. An error says why Tersely cannot serve.
    pub fn launch(self, site: &Site, arguments: &[OsString]) -> Result<Option<Launch>> {
        match self {
            Self::Claude => claude::launch(site, arguments),
            Self::Codex => codex::launch(site, arguments).map(Some),
            Self::Pi => pi::launch(site, arguments),
            Self::Opencode => opencode::launch(site, arguments).map(Some),
        }
    }

    pub fn setup(self, site: &Site) -> Result<Vec<Edit>> {
        match self {
            Self::Claude => claude::setup(site),
            Self::Codex => codex::setup(site),
            Self::Pi => pi::setup(site),
            Self::Opencode => opencode::setup(site),
        }
    }
}

impl Site<'_> {
    /// How to start `tersely mcp`, in the keys that MCP clients share.
    fn recall_server(&self) -> Result<Value> {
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

fn text_of(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| hinted(format!("{} is not UTF-8, so no settings can name it", path.display()), "rename it"))
}

/// The folder that the variable `name` gives, or else `default` in the user's home.
fn folder(name: &str, default: &str) -> Result<PathBuf> {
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
fn unknown_address(setting: &str) -> anyhow::Error {
    hinted(
        format!("no provider of Tersely's has the address in {setting}"),
        "add it to config.json5, as `models.providers.<name>.baseUrl`",
    )
}
