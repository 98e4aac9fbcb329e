//! One source's place in the registry: its last good version, and what is wrong with its present one.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::source::{BUNDLED, Stamp};
use crate::{LoadFault, Plugin, PluginError, PluginsSettings, Sandbox, Source};

/// A start that fails can take its whole time limit, so it is not tried at every use.
const START_AGAIN_AFTER: Duration = Duration::from_secs(60);

pub(crate) struct Slot {
    pub source: Source,
    /// The id that the configuration gives for this file. Its grants go to no other.
    pub listed_as: Option<String>,
    /// Held while loading, so a component is compiled once.
    tried: tokio::sync::Mutex<Option<Attempt>>,
    state: Mutex<State>,
}

#[derive(Clone)]
struct Attempt {
    /// The file as it was then.
    stamp: Option<Stamp>,
    /// Set if the failure may have been the machine's, such as too many open files.
    retry_at: Option<Instant>,
}

#[derive(Clone, Default)]
struct State {
    plugin: Option<Arc<Plugin>>,
    fault: Option<PluginError>,
    /// Set while another source has the plugin's id.
    shadowed: Option<PluginError>,
}

impl Slot {
    pub fn new(source: Source, listed_as: Option<String>) -> Arc<Self> {
        Arc::new(Self { source, listed_as, tried: Default::default(), state: Mutex::default() })
    }

    /// Shares what has been loaded, and nothing that changes.
    pub async fn copy(&self) -> Arc<Self> {
        let tried = self.tried.lock().await;
        let (source, listed_as, state) = (self.source.clone(), self.listed_as.clone(), self.state.lock().clone());
        Arc::new(Self { source, listed_as, tried: tried.clone().into(), state: state.into() })
    }

    /// The plugin's id or, until it has loaded, the best guess at it.
    pub fn id(&self) -> String {
        let loaded = self.state.lock().plugin.as_ref().map(|plugin| plugin.id().to_owned());
        loaded.or_else(|| self.listed_as.clone()).unwrap_or_else(|| match &self.source {
            Source::Bundled(id) => id.clone(),
            Source::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        })
    }

    pub fn usable(&self) -> Result<Arc<Plugin>, PluginError> {
        let state = self.state.lock();
        match (&state.plugin, state.shadowed.as_ref(), &state.fault) {
            (_, Some(fault), _) | (None, _, Some(fault)) => Err(fault.clone()),
            (Some(plugin), ..) => Ok(plugin.clone()),
            (None, None, None) => Err(self.failed(LoadFault::Start("it has not been loaded".into()))),
        }
    }

    pub fn fault(&self) -> Option<PluginError> {
        let state = self.state.lock();
        state.fault.clone().or_else(|| state.shadowed.clone())
    }

    pub fn configure(&self, settings: &PluginsSettings) {
        if let Some(plugin) = &mut self.state.lock().plugin
            && let wanted = settings.of(plugin.id())
            && *plugin.settings() != wanted
        {
            *plugin = plugin.with_settings(wanted);
        }
    }

    /// Loads the source if it has changed since the last attempt, or if that failed for a cause that can pass.
    pub async fn refresh(&self, sandbox: &Sandbox, settings: &PluginsSettings) {
        let mut tried = self.tried.lock().await;
        let stamp = self.source.stamp();
        if tried.as_ref().is_some_and(|last| last.stamp == stamp && last.retry_at.is_none_or(|at| Instant::now() < at))
        {
            return;
        }
        let loaded = sandbox.load(self.source.clone(), settings).await.and_then(|plugin| match &self.listed_as {
            Some(expected) if expected != plugin.id() => {
                Err(self.failed(LoadFault::WrongId { expected: expected.clone(), actual: plugin.id().into() }))
            }
            _ => Ok(plugin),
        });
        let pause = match &loaded {
            Err(_) if matches!(self.source, Source::Bundled(_)) => Some(Duration::ZERO),
            Err(PluginError::Load { fault: LoadFault::Unreadable(_), .. }) => Some(Duration::ZERO),
            Err(PluginError::Load { fault: LoadFault::Start(_), .. }) => Some(START_AGAIN_AFTER),
            _ => None,
        };
        *tried = Some(Attempt { stamp, retry_at: pause.map(|pause| Instant::now() + pause) });
        let mut state = self.state.lock();
        state.fault = loaded.map(|plugin| state.plugin = Some(plugin)).err();
    }

    /// Whether the configuration or the file's own name says that this is the plugin of its id.
    pub fn is_named_for_its_id(&self) -> bool {
        self.listed_as.is_some() || self.source.path().and_then(Path::file_stem).is_some_and(|stem| *stem == *self.id())
    }

    /// Stands down for as long as a bundled plugin, or one of these, has the same id.
    pub fn yield_to(&self, earlier: &[Arc<Self>]) {
        let id = self.id();
        let bundled = BUNDLED.iter().find(|(name, _)| *name == id).map(|_| Source::Bundled(id.clone()));
        let other = earlier.iter().find(|slot| slot.usable().is_ok_and(|plugin| plugin.id() == id));
        let holder = bundled.or_else(|| other.map(|slot| slot.source.clone()));
        self.state.lock().shadowed = holder.map(|by| self.failed(LoadFault::Duplicate { id, by }));
    }

    fn failed(&self, fault: LoadFault) -> PluginError {
        PluginError::Load { from: self.source.clone(), fault }
    }
}
