//! What every agent's module plans from, and what it gives back.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempPath;
use tersely_gateway::Home;
use tersely_gateway::config::Config;

use crate::output::hinted;
use crate::route::{Proxy, Route, add_provider_hint, configured_url, variable};
use crate::settings::{Edit, Files};

/// The name under which an agent knows Tersely's MCP server.
pub const SERVER: &str = "tersely";
/// More tokens than any window holds.
pub const NO_LIMIT: u32 = 100_000_000;
const AT: &str = "--at";

pub type Variables = Vec<(&'static str, String)>;

/// What an agent's configuration is planned from.
pub struct Site<'a> {
    pub home: &'a Home,
    pub proxy: &'a Proxy,
    /// The user's own settings, with any set-up undone in memory.
    pub files: &'a Files,
}

/// An agent's command line for one run.
#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<OsString>,
    pub variables: Variables,
    /// Removed when the run ends.
    pub temporary_file: Option<TempPath>,
}

/// What `tersely setup` is to change.
pub struct Plan {
    pub edits: Vec<Edit>,
    /// None for an agent whose script asks for a route as it runs.
    pub route: Option<Route>,
}

/// A set-up, as an agent's own files show it.
pub struct Installed {
    pub program: PathBuf,
    pub home: Home,
    /// Where the agent calls the daemon. None if it asks as it runs.
    pub address: Option<SocketAddr>,
    pub route: Option<Route>,
}

impl Installed {
    /// From what [`Site::recall_server`] gave.
    pub(super) fn of(server: &Value) -> Option<Self> {
        let (program, home) = (server["command"].as_str()?, server["env"]["TERSELY_HOME"].as_str()?);
        Some(Self { program: program.into(), home: Home::new(home.into()), address: None, route: None })
    }

    /// From what [`Site::server_at_address`] gave, and the agent's base URL.
    pub(super) fn calling(server: &Value, base_url: &Value) -> Option<Self> {
        let address = server["args"][2].as_str().filter(|_| server["args"][1] == AT)?.parse().ok()?;
        Some(Self { address: Some(address), route: base_url.as_str().and_then(Route::parse), ..Self::of(server)? })
    }

    /// The base URL that the route must have replaced. Without it, that host's key would go to the provider `default`.
    pub(super) fn own_base_url(&self, default: &str) -> Option<Value> {
        let route = self.route.as_ref().filter(|route| route.provider != default)?;
        configured_url(&Config::load(&self.home).ok()?, route).map(Value::from)
    }
}

impl Site<'_> {
    /// How to start `tersely mcp`, in the keys that MCP clients share.
    pub(super) fn recall_server(&self) -> Result<Value> {
        let program = this_program()?;
        let (command, home) = (text_of(&program)?, text_of(self.home.path())?);
        Ok(json!({ "command": command, "args": ["mcp"], "env": { "TERSELY_HOME": home } }))
    }

    /// The same, for an agent whose base URL is fixed before it starts.
    pub(super) fn server_at_address(&self) -> Result<Value> {
        let mut server = self.recall_server()?;
        server["args"] = json!(["mcp", AT, self.proxy.address.to_string()]);
        Ok(server)
    }

    /// The URL is not shown, as it can hold a key.
    pub(super) fn unknown_address(&self, setting: &str, api: &str) -> anyhow::Error {
        hinted(format!("no provider of Tersely's has the address in {setting}"), add_provider_hint(self.home, api))
    }
}

/// By its link on PATH if it has one, as a package manager moves the file itself on each upgrade.
pub fn this_program() -> Result<PathBuf> {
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
