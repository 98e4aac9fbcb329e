//! `tersely plugin`: from a new project to an installed component.

mod build;
mod config;
mod dev;
mod embedded;
mod install;
mod language;
mod list;
mod new;
mod test;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tersely_gateway::Home;
use tersely_gateway::config::Config;
use tersely_sandbox::{Grant, Plugin, PluginError, PluginsSettings, Registry, Source};

use crate::output::{hinted, spinner};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a project in Rust, Python, JavaScript or C
    New(new::Args),
    /// Build a project into its plugin.wasm
    Build(build::Args),
    /// Build a project and try it on a transcript, at each save
    Dev(dev::Args),
    /// Check a plugin's answers on awkward transcripts
    Test(Target),
    /// Show what a plugin exports, the grants that it needs, and its errors and log
    Inspect {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        format: list::Format,
    },
    /// Install or update a plugin; a running daemon takes it up at once
    Install(install::Args),
    /// List the installed plugins
    List(list::Format),
    /// Remove a plugin and its grants
    Remove { id: String },
}

pub async fn run(command: Command, home: Home) -> Result<()> {
    match command {
        Command::New(args) => new::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Dev(args) => dev::run(&args, &home).await,
        Command::Test(target) => test::run(&target, &home).await,
        Command::Inspect { target, format } => list::inspect(&target, &format, &home).await,
        Command::Install(args) => install::install(&args, &home).await,
        Command::List(format) => list::list(&format, &home).await,
        Command::Remove { id } => install::remove(&id, &home).await,
    }
}

#[derive(clap::Args)]
pub struct Target {
    /// An installed plugin's id, a .wasm file, or a project's folder, which is built first
    #[arg(default_value = ".")]
    plugin: String,
}

impl Target {
    fn may_be_id(&self) -> bool {
        !self.plugin.contains(['/', '.'])
    }

    /// A name that could be either is the file or folder, if there is one.
    ///
    /// A project gets the settings under its id, as its build has run unconfined anyway. A file must hold the id.
    async fn load(&self, home: &Home) -> Result<Arc<Plugin>> {
        let settings = Config::load(home)?.plugins;
        let path = Path::new(&self.plugin);
        if path.is_dir() {
            return load(component(path)?, &settings, home).await.map_err(explained);
        }
        let is_file = !self.may_be_id() || path.exists();
        let name = if is_file { std::path::absolute(path)?.display().to_string() } else { self.plugin.clone() };
        let _working = spinner("Compiling");
        synced(&settings, home).await.find(&name).await.map_err(|error| match error {
            PluginError::Unknown { id, .. } => not_installed(&id),
            other => explained(other),
        })
    }
}

/// The file itself, or what a project builds into.
fn component(path: &Path) -> Result<Source> {
    Ok(Source::File(if path.is_dir() { build::compile(path)? } else { path.into() }))
}

async fn load(source: Source, settings: &PluginsSettings, home: &Home) -> Result<Arc<Plugin>, PluginError> {
    let _working = spinner("Compiling");
    Registry::new(home.path()).sandbox().load(source, settings).await
}

/// The other plugins' faults are for `plugin list` to show.
async fn synced(settings: &PluginsSettings, home: &Home) -> Registry {
    let registry = Registry::new(home.path());
    registry.sync(settings).await;
    registry
}

fn explained(error: PluginError) -> anyhow::Error {
    hinted(&error, error.hint())
}

fn not_installed(id: &str) -> anyhow::Error {
    hinted(format!("no plugin `{id}` is installed"), "`tersely plugin list` shows those that are")
}

fn joined(grants: &[Grant]) -> String {
    if grants.is_empty() { "none".into() } else { grants.iter().map(Grant::to_string).collect::<Vec<_>>().join(", ") }
}

fn indented(text: &str, columns: usize) -> String {
    text.lines().map(|line| format!("{:columns$}{line}", "")).collect::<Vec<_>>().join("\n")
}
