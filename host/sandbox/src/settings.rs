//! The `plugins` key of the configuration.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Grant;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PluginsSettings {
    /// By plugin id. Hooks and extensions run in this order.
    pub entries: IndexMap<String, PluginSettings>,
}

impl PluginsSettings {
    /// A plugin without an entry runs on the defaults, which grant nothing.
    pub fn of(&self, id: &str) -> PluginSettings {
        self.entries.get(id).cloned().unwrap_or_default()
    }
}

/// One plugin's settings. The limits are for each call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PluginSettings {
    pub enabled: bool,
    /// The component, if it is not in the `plugins` folder. A relative path starts at Tersely's home.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    pub allow: Vec<Grant>,
    /// The plugin's own settings.
    pub config: Value,
    /// Wall time; see [`PluginSettings::timeout`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<NonZeroU32>,
    /// Processor time, so waiting for the model costs none.
    pub cpu_ms: NonZeroU32,
    pub memory_mb: NonZeroU32,
    /// The most that passes at once: an answer, an import's arguments, a file, an HTTP body.
    pub max_output_kb: NonZeroU32,
    /// The newest log text is kept.
    pub max_log_kb: NonZeroU32,
    /// Prompts and completions together.
    pub max_model_tokens: NonZeroU32,
}

impl Default for PluginSettings {
    fn default() -> Self {
        let limit = |value| NonZeroU32::new(value).expect("the defaults are not zero");
        Self {
            enabled: true,
            path: None,
            allow: Vec::new(),
            config: Value::Object(Default::default()),
            timeout_ms: None,
            cpu_ms: limit(10_000),
            memory_mb: limit(512),
            max_output_kb: limit(16 * 1024),
            max_log_kb: limit(64),
            max_model_tokens: limit(2_000_000),
        }
    }
}

impl PluginSettings {
    /// Unless set, only a plugin that may wait for a model is given long.
    pub fn timeout(&self) -> Duration {
        let default = if self.allow.contains(&Grant::Model) { 600_000 } else { 20_000 };
        Duration::from_millis(self.timeout_ms.map_or(default, NonZeroU32::get).into())
    }

    pub(crate) fn output_bytes(&self) -> usize {
        (self.max_output_kb.get() as usize).saturating_mul(1024)
    }
}
