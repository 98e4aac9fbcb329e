//! The configuration in force, with the models and plugins that it sets up.
//!
//! A new one is checked first, on a copy of the plugins. Nothing of it applies unless all of it does.

use std::sync::Arc;

use parking_lot::RwLock;
use tersely_compaction::DIGEST;
use tersely_engine::compact::find_provider;
use tersely_engine::settings::{CurrentSettings, EngineSettings};
use tersely_engine::{EngineError, Result};
use tersely_formats::wire::ThinkingLevel;
use tersely_models::Models;
use tersely_sandbox::Registry;
use tokio::sync::watch;

use super::error::ConfigError;
use super::file::Config;
use crate::home::Home;

#[derive(Clone)]
pub struct LiveConfig(Arc<InForce>);

struct InForce {
    home: Home,
    plugins: Arc<Registry>,
    config: RwLock<Arc<Config>>,
    engine: watch::Sender<Arc<EngineSettings>>,
    /// Held while plugins are given settings, so that older ones cannot overtake newer.
    applying: tokio::sync::Mutex<()>,
}

impl LiveConfig {
    /// Loads the plugins. What the configuration names is not checked yet.
    pub(crate) async fn new(home: Home, config: Config) -> Result<Self> {
        let engine = config.for_engine(Arc::new(Models::new(config.models.clone())?), &home);
        let live = Self(Arc::new(InForce {
            plugins: Arc::new(Registry::new(home.path())),
            config: RwLock::new(config.into()),
            engine: watch::Sender::new(engine.into()),
            applying: Default::default(),
            home,
        }));
        live.refresh_plugins().await;
        Ok(live)
    }

    pub fn get(&self) -> Arc<Config> {
        self.0.config.read().clone()
    }

    pub fn engine_settings(&self) -> Arc<EngineSettings> {
        self.0.engine.borrow().clone()
    }

    pub fn plugins(&self) -> &Arc<Registry> {
        &self.0.plugins
    }

    pub(crate) fn subscribe(&self) -> CurrentSettings {
        CurrentSettings(self.0.engine.subscribe())
    }

    /// Takes up the file and the plugins as they are now. On an error, nothing changes.
    pub async fn reload(&self) -> Result<()> {
        let _alone = self.0.applying.lock().await;
        let config = Arc::new(Config::load(&self.0.home)?);
        // What has been learnt about models is kept while their settings stay the same.
        let is_same = config.models == self.get().models;
        let models =
            if is_same { self.engine_settings().models.clone() } else { Arc::new(Models::new(config.models.clone())?) };
        self.check(&config, models.clone()).await?;
        // The plugins first, so that no request names a provider which has yet to load.
        self.sync_plugins(&config).await;
        self.0.engine.send_replace(config.for_engine(models, &self.0.home).into());
        *self.0.config.write() = config;
        Ok(())
    }

    /// Loads the plugins whose files are new or have changed.
    pub(crate) async fn refresh_plugins(&self) {
        let _alone = self.0.applying.lock().await;
        self.sync_plugins(&self.get()).await;
    }

    pub async fn check_current(&self) -> Result<(), ConfigError> {
        self.check(&self.get(), self.engine_settings().models.clone()).await
    }

    /// Refuses a configuration that names a model or a provider that would not be there. It changes nothing.
    pub async fn check(&self, config: &Config, models: Arc<Models>) -> Result<(), ConfigError> {
        let (settings, mut plugins) = (config.for_engine(models, &self.0.home), None);
        for agent in config.all_agents() {
            let wrong = |key: &str, value: &str, error: EngineError| {
                let section = agent.id.as_ref().map_or("defaults".into(), |id| format!("list[{id}]"));
                let key = format!("agents.{section}.{key}");
                ConfigError::at(&self.0.home.config(), &key, &error, error.hint()).on_line_of(value)
            };
            for (key, name) in agent.named_models() {
                settings.models.target(name).map_err(|error| wrong(key, name, error.into()))?;
            }
            if let Some(level) = &agent.compaction.thinking_level {
                let unknown = |cause| EngineError::invalid(format!("{cause}"), "choose one of those");
                level
                    .parse::<ThinkingLevel>()
                    .map_err(|cause| wrong("compaction.thinkingLevel", level, unknown(cause)))?;
            }
            // The bundled provider needs no check, so the start does not wait for it to compile.
            if let Some(name) = agent.compaction.provider.as_ref().filter(|&name| name != DIGEST) {
                let trial = match &mut plugins {
                    Some(trial) => trial,
                    None => plugins.insert(self.0.plugins.trial(&config.plugins).await),
                };
                let found = find_provider(trial, &settings.provider_name(name)).await;
                found.map_err(|error| wrong("compaction.provider", name, error))?;
            }
        }
        Ok(())
    }

    async fn sync_plugins(&self, config: &Config) {
        for fault in self.0.plugins.sync(&config.plugins).await {
            tracing::warn!("{fault}; {}", fault.hint());
        }
    }
}
