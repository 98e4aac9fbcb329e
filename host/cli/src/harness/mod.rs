//! How to put Tersely in front of each coding agent: for one run, or in its settings for good.
//!
//! An agent's own compaction is switched off only if its requests are known to reach the proxy, and
//! Tersely compacts them. Recall is the MCP server `tersely mcp`.

mod arguments;
pub mod claude;
mod codex;
mod extension;
mod opencode;
mod pi;
mod site;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
pub use site::{Installed, Launch, Plan, Site};

use crate::settings::Applied;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Harness {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    Pi,
    Opencode,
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
            Self::Codex => codex::launch(site, arguments),
            Self::Pi => pi::launch(site, arguments),
            Self::Opencode => opencode::launch(site, arguments).map(Some),
        }
    }

    /// Starts it as if it had never been set up.
    pub fn launch_alone(self, site: &Site, arguments: &[OsString]) -> Result<Launch> {
        match self {
            Self::Claude => claude::launch_alone(site, arguments),
            Self::Codex => codex::launch_alone(site, arguments),
            // Their scripts decide for themselves.
            Self::Pi | Self::Opencode => Ok(Launch { arguments: arguments.to_vec(), ..Launch::default() }),
        }
    }

    /// None if its files show no set-up, or cannot be read.
    pub fn installed(self) -> Option<Installed> {
        match self {
            Self::Claude => claude::installed(),
            Self::Codex => codex::installed(),
            Self::Pi => extension::installed(&pi::script_file().ok()?),
            Self::Opencode => extension::installed(&opencode::script_file().ok()?),
        }
    }

    /// The changes of a set-up whose list is gone, known by their shape.
    pub fn recognise(self, installed: &Installed) -> Result<Vec<Applied>> {
        match self {
            Self::Claude => claude::recognise(installed),
            Self::Codex => codex::recognise(installed),
            Self::Pi => extension::recognise(&pi::script_file()?),
            Self::Opencode => extension::recognise(&opencode::script_file()?),
        }
    }

    pub fn setup(self, site: &Site) -> Result<Plan> {
        match self {
            Self::Claude => claude::setup(site),
            Self::Codex => codex::setup(site),
            Self::Pi => pi::setup(site),
            Self::Opencode => opencode::setup(site),
        }
    }
}
