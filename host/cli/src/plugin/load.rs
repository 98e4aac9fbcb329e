//! Finds and loads the plugin that a command names.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use tersely_gateway::Home;
use tersely_gateway::config::Config;
use tersely_sandbox::{Plugin, PluginError, PluginsSettings, Registry, Source};

use super::build;
use crate::output::{hinted, spinner};

#[derive(clap::Args)]
pub struct Target {
    /// An installed plugin's id, a .wasm file, or a project's folder, which is built first
    #[arg(default_value = ".")]
    pub plugin: String,
}

impl Target {
    pub fn may_be_id(&self) -> bool {
        !self.plugin.contains(['/', '.'])
    }

    /// A name that could be either is the file or folder, if there is one.
    ///
    /// A project gets the settings under its id, as its build has run unconfined anyway. A file must hold the id.
    pub async fn load(&self, home: &Home) -> Result<Arc<Plugin>> {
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
pub fn component(path: &Path) -> Result<Source> {
    Ok(Source::File(if path.is_dir() { build::compile(path)? } else { path.into() }))
}

pub async fn load(source: Source, settings: &PluginsSettings, home: &Home) -> Result<Arc<Plugin>, PluginError> {
    let _working = spinner("Compiling");
    Registry::new(home.path()).sandbox().load(source, settings).await
}

/// The other plugins' faults are for `plugin list` to show.
pub async fn synced(settings: &PluginsSettings, home: &Home) -> Registry {
    let registry = Registry::new(home.path());
    registry.sync(settings).await;
    registry
}

pub fn explained(error: PluginError) -> anyhow::Error {
    hinted(&error, error.hint())
}

pub fn not_installed(id: &str) -> anyhow::Error {
    hinted(format!("no plugin `{id}` is installed"), "`tersely plugin list` shows those that are")
}
