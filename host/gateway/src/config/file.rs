//! `config.json5`. Every key is optional, and an unknown one is an error.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tersely_compaction::CompactionSettings;
use tersely_engine::key::{DEFAULT_AGENT, agent_id};
use tersely_engine::settings::{AgentSettings, EngineSettings, ResetSettings};
use tersely_engine::{EngineError, Result};
use tersely_models::{Models, ModelsSettings};
use tersely_sandbox::PluginsSettings;

use super::error::ConfigError;
use super::maintenance::CronSettings;
use super::session::SessionSettings;
use crate::home::Home;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    pub agents: Agents,
    pub models: ModelsSettings,
    pub plugins: PluginsSettings,
    pub session: SessionSettings,
    pub cron: CronSettings,
    pub gateway: ServerSettings,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Agents {
    pub defaults: Arc<AgentSettings>,
    /// Each agent's own keys, as written.
    list: Vec<AgentSettings>,
    /// Each listed agent's keys, laid over the defaults.
    #[serde(skip)]
    merged: BTreeMap<String, Arc<AgentSettings>>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ServerSettings {
    pub port: u16,
    pub bind: IpAddr,
    /// Host names besides the loopback ones under which the daemon may be reached.
    pub allowed_hosts: Vec<String>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self { port: 7433, bind: Ipv4Addr::LOCALHOST.into(), allowed_hosts: Vec::new() }
    }
}

impl Config {
    /// The defaults, if there is no file.
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        match std::fs::read_to_string(&path) {
            Ok(text) => Ok(Self::parse(&text, &path)?),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(cause) => Err(EngineError::file("read", path)(cause)),
        }
    }

    /// `path` names the text in errors.
    pub fn parse(text: &str, path: &Path) -> std::result::Result<Self, ConfigError> {
        // Only comments and white space make an empty array between brackets.
        if json5::from_str::<[(); 0]>(&format!("[{text}\n]")).is_ok() {
            return Ok(Self::default());
        }
        let written: Value = parse_json5(text).map_err(|cause| ConfigError::syntax(path, &cause))?;
        let mut config: Self = serde_path_to_error::deserialize(&mut json5::Deserializer::from_str(text))
            .map_err(|cause| ConfigError::content(path, &cause))?;

        for (at, agent) in config.agents.list.iter().enumerate() {
            let key = format!("agents.list[{at}]");
            let id =
                agent.id.as_deref().ok_or_else(|| ConfigError::at(path, &key, "the agent has no `id`", "add one"))?;
            let mut keys = written["agents"]["defaults"].clone();
            overlay(&mut keys, &written["agents"]["list"][at]);
            let merged =
                serde_json::from_value(keys).map_err(|cause| ConfigError::at(path, &key, cause, "correct it"))?;
            if config.agents.merged.insert(agent_id(id), merged).is_some() {
                return Err(ConfigError::at(path, &key, "an earlier agent has this id, apart from case", "rename one"));
            }
        }
        Ok(config)
    }

    pub fn agent(&self, id: &str) -> &Arc<AgentSettings> {
        self.agents.merged.get(id).unwrap_or(&self.agents.defaults)
    }

    /// The default agent's compaction settings, for a command line to override.
    pub fn scratch_compaction(&mut self) -> &mut CompactionSettings {
        let agent = self.agents.merged.get_mut(DEFAULT_AGENT).unwrap_or(&mut self.agents.defaults);
        Arc::make_mut(&mut Arc::make_mut(agent).compaction)
    }

    pub(super) fn for_engine(&self, models: Arc<Models>, home: &Home) -> EngineSettings {
        let session = &self.session;
        EngineSettings {
            default_agent: self.agents.defaults.clone(),
            agents: self.agents.merged.clone(),
            models,
            resets: ResetSettings {
                general: session.reset,
                by_type: session.reset_by_type.clone(),
                by_channel: session.reset_by_channel.clone(),
                idle_minutes: session.idle_minutes,
            },
            turn_wait: Duration::from_millis(session.write_lock.acquire_timeout_ms),
            folders: Arc::new(home.clone()),
        }
    }

    /// The defaults and every listed agent.
    pub fn all_agents(&self) -> impl Iterator<Item = &Arc<AgentSettings>> {
        std::iter::once(&self.agents.defaults).chain(self.agents.merged.values())
    }
}

/// Lays `over` on `base`, key by key.
pub fn overlay(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, _) => *base = over.clone(),
    }
}

/// The json5 crate recurses without a limit. Counting brackets in strings too errs only after a hundred unclosed ones.
pub fn parse_json5<T: serde::de::DeserializeOwned>(text: &str) -> std::result::Result<T, json5::Error> {
    const MAX_DEPTH: u32 = 128;
    let deepen = |depth: u32, byte| match byte {
        b'{' | b'[' => Some(depth + 1).filter(|&depth| depth <= MAX_DEPTH),
        b'}' | b']' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    match text.bytes().try_fold(0, deepen) {
        Some(_) => json5::from_str(text),
        None => Err(serde::de::Error::custom(format!("it is nested more than {MAX_DEPTH} deep"))),
    }
}
