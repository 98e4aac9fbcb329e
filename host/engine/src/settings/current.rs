//! The settings in force. Their owner replaces them whole, so a reader never sees half of a change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tersely_models::Models;
use tokio::sync::watch;

use super::agent::AgentSettings;
use super::reset::ResetSettings;

pub struct EngineSettings {
    pub default_agent: Arc<AgentSettings>,
    /// The agents that have settings of their own.
    pub agents: BTreeMap<String, Arc<AgentSettings>>,
    pub models: Arc<Models>,
    pub resets: ResetSettings,
    /// How long an operator's change waits for the session's running turn.
    pub turn_wait: Duration,
    pub folders: Arc<dyn Folders>,
}

/// Where the files are that settings name.
pub trait Folders: Send + Sync {
    fn resolve(&self, configured: &Path) -> PathBuf;

    /// For an agent that has none configured.
    fn workspace(&self, agent: &str) -> PathBuf;
}

impl EngineSettings {
    pub fn agent(&self, id: &str) -> &Arc<AgentSettings> {
        self.agents.get(id).unwrap_or(&self.default_agent)
    }

    /// A configured provider's id, or the whole path of its file.
    pub fn provider_name(&self, configured: &str) -> String {
        match Path::new(configured) {
            path if path.extension().is_some() => self.folders.resolve(path).display().to_string(),
            _ => configured.into(),
        }
    }
}

#[derive(Clone)]
pub struct CurrentSettings(pub watch::Receiver<Arc<EngineSettings>>);

impl CurrentSettings {
    pub fn get(&self) -> Arc<EngineSettings> {
        self.0.borrow().clone()
    }
}
