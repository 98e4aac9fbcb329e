//! A loaded plugin: its code, what it says of itself, and its settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tersely_compaction::Failure;

use crate::cache::Cache;
use crate::call::{Function, call};
use crate::code::Code;
use crate::error::CallFault;
use crate::exports::Describe;
use crate::imports::Context;
use crate::{
    Activity, Effects, Export, LoadFault, Manifest, PluginError, PluginReport, PluginSettings, PluginsSettings, Scope,
    Source,
};

/// Loads components. It costs nothing until the first one.
#[derive(Debug, Clone)]
pub struct Sandbox {
    cache: Cache,
}

impl Sandbox {
    pub fn new(cache_dir: PathBuf) -> Self {
        Self { cache: Cache { dir: cache_dir.join("plugins") } }
    }

    /// Compiles the component, unless it is cached, and starts it once to ask what it is.
    /// It takes the settings under the id that it gives.
    pub async fn load(&self, source: Source, settings: &PluginsSettings) -> Result<Arc<Plugin>, PluginError> {
        let failed = |fault| PluginError::Load { from: source.clone(), fault };
        let code = Arc::new(Code::load(&self.cache, &source).await.map_err(failed)?);
        let context = Context::new("", Arc::default(), Scope::default(), Effects::default());
        let trace = context.trace.clone();
        let (manifest, _) = call(code.clone(), context, Describe).await.map_err(|fault| match fault {
            CallFault::Failed(problem) => failed(LoadFault::Contract(problem)),
            other => failed(LoadFault::Start(format!("{other}{}", trace.log.last_words()))),
        })?;
        let settings = Arc::new(settings.of(&manifest.id));
        let (cache, exports, key) = (self.cache.clone(), code.exports(), code.compiled.key.clone());
        let loaded = Loaded { source, key, manifest, exports, cache, code: code.into(), activity: Mutex::default() };
        Ok(Arc::new(Plugin { loaded: Arc::new(loaded), settings, is_namesake: false }))
    }
}

pub struct Plugin {
    loaded: Arc<Loaded>,
    settings: Arc<PluginSettings>,
    is_namesake: bool,
}

/// What outlasts a change of settings.
struct Loaded {
    source: Source,
    /// A hash of the component.
    key: String,
    manifest: Manifest,
    exports: Vec<Export>,
    cache: Cache,
    code: tokio::sync::Mutex<Arc<Code>>,
    activity: Mutex<Activity>,
}

impl Plugin {
    pub fn id(&self) -> &str {
        &self.loaded.manifest.id
    }

    pub fn manifest(&self) -> &Manifest {
        &self.loaded.manifest
    }

    pub fn source(&self) -> &Source {
        &self.loaded.source
    }

    pub fn exports(&self) -> &[Export] {
        &self.loaded.exports
    }

    pub fn settings(&self) -> &PluginSettings {
        &self.settings
    }

    /// The same code under other settings.
    pub fn with_settings(&self, settings: PluginSettings) -> Arc<Self> {
        Arc::new(Self { loaded: self.loaded.clone(), settings: Arc::new(settings), ..*self })
    }

    pub fn has_code_of(&self, other: &Self) -> bool {
        self.loaded.key == other.loaded.key
    }

    /// For a file that states another plugin's id: under that plugin's limits, without its grants, `config` or state.
    pub(crate) fn as_namesake(&self) -> Arc<Self> {
        let PluginSettings { allow, config, .. } = PluginSettings::default();
        let settings = Arc::new(PluginSettings { allow, config, ..self.settings().clone() });
        Arc::new(Self { loaded: self.loaded.clone(), settings, is_namesake: true })
    }

    pub(crate) fn is_namesake(&self) -> bool {
        self.is_namesake
    }

    pub fn report(&self) -> PluginReport {
        let Manifest { id, label, version, needs } = self.manifest().clone();
        PluginReport {
            label,
            version,
            needs,
            exports: self.exports().to_vec(),
            activity: self.loaded.activity.lock().clone(),
            ..PluginReport::new(id, self.source(), &self.settings)
        }
    }

    pub(crate) async fn call<F: Function>(
        &self,
        scope: Scope,
        effects: Effects,
        function: F,
    ) -> Result<(F::Answer, Effects), Failure> {
        let mut context = Context::new(self.id(), self.settings.clone(), scope, effects);
        context.is_namesake = self.is_namesake;
        let (trace, code) = (context.trace.clone(), self.code().await?);
        let started = Instant::now();
        let result = call(code, context, function).await;
        let result = result.map_err(|fault| fault.explain(self.id(), F::NAME, || trace.log.last_words()));
        self.loaded.activity.lock().record(started.elapsed(), &trace, result.as_ref().err());
        result
    }

    /// Compiles again if something wrote into the cache file that the code is mapped from.
    async fn code(&self) -> Result<Arc<Code>, PluginError> {
        let Loaded { source, key, cache, code, .. } = &*self.loaded;
        let mut code = code.lock().await;
        if !code.compiled.is_intact() {
            let failed = |fault| PluginError::Load { from: source.clone(), fault };
            let again = Code::load(cache, source).await.map_err(failed)?;
            if again.compiled.key != *key {
                return Err(failed(LoadFault::Unreadable("both it and its compiled copy have changed".into())));
            }
            *code = Arc::new(again);
        }
        Ok(code.clone())
    }
}

impl std::fmt::Debug for Plugin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plugin").field("id", &self.id()).field("source", self.source()).finish_non_exhaustive()
    }
}
