//! The plugins that are installed, kept up to date with their files and the configuration.
//!
//! Readers never wait for a load. A file that stops loading leaves its last good version running.
//! Any component can state any id, so an id has one holder, and only that gets its grants, `config` and state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tersely_compaction::Failure;

use crate::slot::Slot;
use crate::source::BUNDLED;
use crate::{Export, Plugin, PluginError, PluginReport, PluginsSettings, Sandbox, Source};

/// `<home>/plugins/*.wasm`, the configuration's entries that have a `path`, and the bundled plugins.
pub struct Registry {
    home: PathBuf,
    sandbox: Sandbox,
    syncing: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    settings: Arc<PluginsSettings>,
    /// In the order in which hooks and extensions run.
    installed: Vec<Arc<Slot>>,
    /// Loaded when first asked for as a provider: bundled plugins, and files named by path.
    on_demand: IndexMap<Source, Arc<Slot>>,
    faults: Vec<PluginError>,
}

impl State {
    /// A file named by path, as it may run.
    fn admit(&self, plugin: Arc<Plugin>) -> Arc<Plugin> {
        let holders: Vec<_> = self.installed.iter().filter(|slot| slot.id() == plugin.id()).collect();
        let is_held = !holders.is_empty() || BUNDLED.iter().any(|&(id, _)| id == plugin.id());
        let is_holder = plugin.source().path().is_none()
            || holders.iter().any(|slot| slot.usable().is_ok_and(|holder| holder.has_code_of(&plugin)));
        if is_held && !is_holder { plugin.as_namesake() } else { plugin }
    }
}

impl Registry {
    pub fn new(home: &Path) -> Self {
        let bundled = BUNDLED.map(|(id, _)| Slot::new(Source::Bundled(id.into()), None));
        let on_demand = bundled.into_iter().map(|slot| (slot.source.clone(), slot)).collect();
        Self {
            home: home.into(),
            sandbox: Sandbox::new(home.join("cache")),
            syncing: Default::default(),
            state: Mutex::new(State { on_demand, ..State::default() }),
        }
    }

    /// What this registry would be under other settings. It leaves this one alone, so no call gets their grants.
    pub async fn trial(&self, settings: &PluginsSettings) -> Self {
        let (trial, installed) = (Self::new(&self.home), self.state.lock().installed.clone());
        let mut copies = Vec::new();
        for slot in installed {
            copies.push(slot.copy().await);
        }
        trial.state.lock().installed = copies;
        trial.sync(settings).await;
        trial
    }

    /// Loads with the registry's cache, but leaves what is installed alone.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// Where plugins are installed.
    pub fn dir(&self) -> PathBuf {
        self.home.join("plugins")
    }

    /// The installed plugins' files, loaded or not; a change to one calls for [`Registry::sync`].
    pub fn files(&self) -> Vec<PathBuf> {
        self.state.lock().installed.iter().filter_map(|slot| slot.source.path()).map(PathBuf::from).collect()
    }

    /// Loads what is new or changed. Returns the faults that enabled plugins did not have at the last sync;
    /// none is fatal, and [`Registry::reports`] has them all.
    pub async fn sync(&self, settings: &PluginsSettings) -> Vec<PluginError> {
        let _alone = self.syncing.lock().await;
        let before = {
            // First, so that a grant which was taken away does not last through a compilation.
            let mut state = self.state.lock();
            state.settings = Arc::new(settings.clone());
            state.installed.iter().chain(state.on_demand.values()).for_each(|slot| slot.configure(settings));
            state.installed.clone()
        };

        let mut slots = Vec::new();
        for (source, listed_as) in self.sources(settings) {
            let known = before.iter().find(|slot| slot.source == source && slot.listed_as == listed_as);
            let slot = known.cloned().unwrap_or_else(|| Slot::new(source, listed_as));
            slot.refresh(&self.sandbox, settings).await;
            slots.push(slot);
        }
        slots.sort_by_key(|slot| !slot.is_named_for_its_id());
        for (at, slot) in slots.iter().enumerate() {
            slot.yield_to(&slots[..at]);
        }
        slots.sort_by_cached_key(|slot| {
            let id = slot.id();
            (settings.entries.get_index_of(&id).unwrap_or(usize::MAX), id)
        });
        let is_wanted = |slot: &&Arc<Slot>| {
            let entry = settings.of(&slot.id());
            // An entry's `path` is meant to take the place of an installed copy.
            entry.enabled && entry.path.is_some() == slot.listed_as.is_some()
        };
        let mut faults: Vec<_> = slots.iter().filter(is_wanted).filter_map(|slot| slot.fault()).collect();
        let mut state = self.state.lock();
        state.installed = slots;
        let known = std::mem::replace(&mut state.faults, faults.clone());
        faults.retain(|fault| !known.contains(fault));
        faults
    }

    /// Each file with the id that the configuration lists it under, if it does.
    fn sources(&self, settings: &PluginsSettings) -> IndexMap<Source, Option<String>> {
        let listed = settings.entries.iter().filter_map(|(id, entry)| {
            let path = entry.path.as_ref()?;
            let in_users_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
            Some((Source::File(in_users_home.unwrap_or_else(|| self.home.join(path))), Some(id.clone())))
        });
        let mut sources: IndexMap<_, _> = listed.collect();
        for path in self.files_in_dir() {
            sources.entry(Source::File(path)).or_default();
        }
        sources
    }

    /// A folder that cannot be listed for a moment keeps its plugins, or a hook's veto would lapse.
    fn files_in_dir(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = match std::fs::read_dir(self.dir()) {
            Ok(files) => {
                let visible = files.flatten().filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
                visible.map(|file| file.path()).filter(|path| is_wasm(path)).collect()
            }
            Err(_) => {
                let state = self.state.lock();
                let unlisted = state.installed.iter().filter(|slot| slot.listed_as.is_none());
                unlisted.filter_map(|slot| slot.source.path()).filter(|path| path.exists()).map(PathBuf::from).collect()
            }
        };
        paths.sort();
        paths
    }

    /// The provider with this id, or the one in this file.
    pub async fn provider(&self, id_or_wasm_path: &str) -> Result<Arc<Plugin>, PluginError> {
        let plugin = self.find(id_or_wasm_path).await?;
        let id = plugin.id().to_owned();
        if !plugin.exports().contains(&Export::Provider) {
            return Err(PluginError::NotAProvider { id, exports: plugin.exports().to_vec() });
        }
        if plugin.settings().enabled { Ok(plugin) } else { Err(PluginError::Disabled { id }) }
    }

    /// The plugin with this id or in this file, whatever it exports and even if it is disabled.
    pub async fn find(&self, name: &str) -> Result<Arc<Plugin>, PluginError> {
        let is_path = is_wasm(Path::new(name)) || name.contains('/');
        let source = if is_path { Source::File(name.into()) } else { Source::Bundled(name.into()) };
        let (on_demand, settings) = {
            let state = self.state.lock();
            (state.on_demand.get(&source).cloned(), state.settings.clone())
        };
        let Some(slot) = on_demand.or_else(|| is_path.then(|| Slot::new(source.clone(), None))) else {
            return self.installed(name);
        };
        slot.refresh(&self.sandbox, &settings).await;
        let mut state = self.state.lock();
        // The configuration may have changed during the load.
        slot.configure(&state.settings);
        let plugin = state.admit(slot.usable()?);
        let (id, is_new) = (plugin.id(), state.on_demand.insert(source, slot).is_none());
        if is_new && *plugin.settings() != state.settings.of(id) {
            tracing::warn!("{name} is not the installed `{id}`, so it runs without that plugin's grants and `config`");
        }
        Ok(plugin)
    }

    fn installed(&self, id: &str) -> Result<Arc<Plugin>, PluginError> {
        let slots = self.state.lock().installed.clone();
        let named = slots.iter().filter(|slot| slot.id() == id).map(|slot| slot.usable());
        named.reduce(Result::or).unwrap_or_else(|| {
            let providers = self.exporting(Export::Provider);
            let known = BUNDLED.iter().map(|&(id, _)| id).chain(providers.iter().map(|plugin| plugin.id()));
            Err(PluginError::Unknown { id: id.into(), known: known.map(String::from).collect() })
        })
    }

    /// The enabled hooks: in the configuration's order, then by id.
    pub fn hooks(&self) -> Vec<Arc<Plugin>> {
        self.exporting(Export::Hook)
    }

    /// The enabled extensions, in the same order.
    pub fn extensions(&self) -> Vec<Arc<Plugin>> {
        self.exporting(Export::Extension)
    }

    fn exporting(&self, export: Export) -> Vec<Arc<Plugin>> {
        let state = self.state.lock();
        let plugins = state.installed.iter().filter_map(|slot| slot.usable().ok());
        plugins.filter(|plugin| plugin.settings().enabled && plugin.exports().contains(&export)).collect()
    }

    pub fn reports(&self) -> Vec<PluginReport> {
        let state = self.state.lock();
        let report = |(slot, plugin): (&Arc<Slot>, Result<Arc<Plugin>, _>)| {
            let id = slot.id();
            let unloaded = |_| PluginReport::new(id.clone(), &slot.source, &state.settings.of(&id));
            let fault = slot.fault().map(|fault| Failure::from(fault).into());
            PluginReport { fault, ..plugin.map_or_else(unloaded, |plugin| plugin.report()) }
        };
        let on_demand = state.on_demand.values().map(|slot| (slot, slot.usable().map(|plugin| state.admit(plugin))));
        on_demand.chain(state.installed.iter().map(|slot| (slot, slot.usable()))).map(report).collect()
    }
}

fn is_wasm(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm"))
}
