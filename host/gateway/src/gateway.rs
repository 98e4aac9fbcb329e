//! Starts, reloads and stops the gateway, and finds its agents and sessions.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::{Mutex, RwLock};
use tersely_compaction::DIGEST;
use tersely_formats::wire::ThinkingLevel;
use tersely_models::Models;
use tersely_sandbox::{PluginReport, Registry};
use tersely_store::Store;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::{Config, ConfigError};
use crate::home::create_private_folder;
use crate::proxy::Threads;
use crate::session::Session;
use crate::status::Counters;
use crate::transfer::Transfers;
use crate::upkeep::Upkeep;
use crate::{Event, GatewayError, Home, HomeLock, Result, SessionKey};

const TICK: Duration = Duration::from_millis(500);
/// Large requests leave holes in the heap, which would add up.
const TRIM_TICKS: u64 = 20;
const INDEX_TICKS: u64 = 20;
/// A session leaves memory after this long unused, or sooner if there are too many.
const SESSION_IDLE: Duration = Duration::from_secs(120);
const SESSIONS_IN_MEMORY: usize = 1024;
/// A subscriber that falls this far behind is told to reload.
const EVENT_BACKLOG: usize = 1024;

/// Milliseconds since the epoch.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

/// What a gateway is opened for.
#[derive(Debug)]
pub enum Role {
    /// Serves until it is shut down, and does its own upkeep.
    Daemon(HomeLock),
    /// Runs one command on the stores, with no daemon there.
    Command(HomeLock),
    /// Works on a file. Its store is in memory, and nothing that it does lasts.
    Scratch,
}

pub struct Gateway {
    pub(crate) home: Home,
    pub(crate) role: Role,
    pub(crate) plugins: Registry,
    pub(crate) counters: Counters,
    pub(crate) events: broadcast::Sender<Event>,
    pub(crate) transfers: Transfers,
    pub(crate) threads: Threads,
    pub(crate) tasks: TaskTracker,
    pub(crate) stopping: CancellationToken,
    pub(crate) clock: Clock,
    pub(crate) upkeep: Upkeep,
    /// Empty in a scratch gateway, which serves no one.
    pub(crate) token: String,
    loaded: RwLock<Loaded>,
    stores: Mutex<HashMap<String, Store>>,
    sessions: Mutex<HashMap<SessionKey, (Arc<Session>, Instant)>>,
}

/// What the configuration file gives. A reload replaces it whole.
#[derive(Clone)]
struct Loaded {
    config: Arc<Config>,
    models: Arc<Models>,
}

impl Gateway {
    pub async fn open(home: Home, config: Config, role: Role) -> Result<Arc<Self>> {
        Self::open_with_clock(home, config, role, Arc::new(|| jiff::Timestamp::now().as_millisecond())).await
    }

    pub async fn open_with_clock(home: Home, config: Config, role: Role, clock: Clock) -> Result<Arc<Self>> {
        let config_changed = modified(&home.config());
        let gateway = Arc::new(Self {
            token: if matches!(role, Role::Scratch) { String::new() } else { home.token()? },
            loaded: RwLock::new(Loaded {
                models: Arc::new(Models::new(config.models.clone())?),
                config: config.into(),
            }),
            plugins: Registry::new(home.path()),
            home,
            role,
            clock,
            upkeep: Upkeep::default(),
            counters: Counters::default(),
            events: broadcast::channel(EVENT_BACKLOG).0,
            transfers: Transfers::default(),
            threads: Threads::default(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            stores: Mutex::default(),
            sessions: Mutex::default(),
        });
        gateway.sync_plugins(&gateway.config()).await;
        if !matches!(gateway.role, Role::Scratch) {
            gateway.import_legacy().await;
        }
        if gateway.is_daemon() {
            gateway.check(&gateway.config(), &gateway.models()).await?;
            gateway.spawn(gateway.clone().upkeep(config_changed));
            gateway.spawn(gateway.clone().maintain());
        }
        Ok(gateway)
    }

    /// Ends turns and compactions, and waits until every write is on disk.
    pub async fn shutdown(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.sessions.lock().clear();
        let stores = std::mem::take(&mut *self.stores.lock());
        for store in stores.into_values() {
            store.settled().await;
        }
    }

    /// Resolves once the automatic compactions that are running now have ended. None if there are none.
    pub fn running_compactions(&self) -> Option<impl Future<Output = ()> + use<>> {
        let sessions: Vec<_> = self.sessions.lock().values().map(|(session, _)| session.clone()).collect();
        let jobs = sessions.iter().map(|session| session.jobs.lock());
        let running: Vec<_> = jobs.filter(|jobs| jobs.is_running()).map(|jobs| jobs.ended()).collect();
        (!running.is_empty()).then(|| join_all(running).map(drop))
    }

    /// Resolves once a shutdown has begun.
    pub fn stopping(&self) -> impl Future<Output = ()> + use<> {
        self.stopping.clone().cancelled_owned()
    }

    /// Starts a shutdown, so that open requests end; [`Gateway::shutdown`] finishes it.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Takes up the configuration file and the plugins as they are now. On an error, nothing changes.
    pub async fn reload(&self) -> Result<()> {
        let (config, before) = (Config::load(&self.home)?, self.loaded.read().clone());
        // What has been learnt about models is kept while their settings stay the same.
        let same = config.models == before.config.models;
        let models = if same { before.models } else { Arc::new(Models::new(config.models.clone())?) };
        self.sync_plugins(&config).await;
        self.check(&config, &models).await?;
        *self.loaded.write() = Loaded { config: config.into(), models };
        Ok(())
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn config(&self) -> Arc<Config> {
        self.loaded.read().config.clone()
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    pub fn plugin_reports(&self) -> Vec<PluginReport> {
        self.plugins.reports()
    }

    /// Compares hashes, which takes the same time for any guess.
    pub fn is_token(&self, shown: &str) -> bool {
        !self.token.is_empty() && blake3::hash(shown.as_bytes()) == blake3::hash(self.token.as_bytes())
    }

    /// A hash of a secret that tells nothing to someone without this daemon's token.
    pub(crate) fn salted(&self, secret: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(blake3::hash(self.token.as_bytes()).as_bytes(), secret)
    }

    pub(crate) fn models(&self) -> Arc<Models> {
        self.loaded.read().models.clone()
    }

    pub(crate) fn now(&self) -> i64 {
        (self.clock)()
    }

    pub(crate) fn is_daemon(&self) -> bool {
        matches!(self.role, Role::Daemon(_))
    }

    /// Runs `work` beside the caller, until it ends or the gateway stops.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// The agent's store, which is created if need be.
    pub(crate) fn store(&self, agent: &str) -> Result<Store> {
        let mut stores = self.stores.lock();
        if let Some(store) = stores.get(agent) {
            return Ok(store.clone());
        }
        let store = if matches!(self.role, Role::Scratch) {
            Store::in_memory()?
        } else {
            create_private_folder(&self.home.agent(agent))?;
            Store::open(&self.home.store(agent))?
        };
        stores.insert(agent.to_owned(), store.clone());
        Ok(store)
    }

    /// The agent's store if it has one, so that asking after an agent does not create it.
    pub(crate) fn existing_store(&self, agent: &str) -> Result<Option<Store>> {
        let is_open = self.stores.lock().contains_key(agent);
        (is_open || self.home.store(agent).exists()).then(|| self.store(agent)).transpose()
    }

    /// The session with this key, which may have no row yet.
    pub(crate) fn session_slot(&self, key: &SessionKey) -> Result<Arc<Session>> {
        let mut sessions = self.sessions.lock();
        let store = self.store(key.agent())?;
        if sessions.len() >= SESSIONS_IN_MEMORY && !sessions.contains_key(key) {
            let mut used: Vec<_> = sessions.values().map(|&(_, used)| used).collect();
            let (_, &mut median, _) = used.select_nth_unstable(SESSIONS_IN_MEMORY / 2);
            sessions.retain(|_, (session, used)| *used > median || Arc::strong_count(session) > 1);
        }
        let new = || (Arc::new(Session::new(key.clone(), store, self)), Instant::now());
        let (session, used) = sessions.entry(key.clone()).or_insert_with(new);
        *used = Instant::now();
        Ok(session.clone())
    }

    /// The session with this key, or an error if there is none.
    pub(crate) async fn session(&self, key: &SessionKey) -> Result<Arc<Session>> {
        self.existing_store(key.agent())?.ok_or_else(|| GatewayError::NoSession(key.to_string()))?;
        let session = self.session_slot(key)?;
        session.lock().await?;
        Ok(session)
    }

    /// Waits until the session's turns have ended, for an operator's change. No other starts while this is held.
    pub(crate) async fn between_turns<'a>(&self, session: &'a Session) -> Result<tokio::sync::MutexGuard<'a, ()>> {
        let limit = self.config().session.write_lock.acquire_timeout_ms;
        tokio::time::timeout(Duration::from_millis(limit), session.queue.lock())
            .await
            .or(Err(GatewayError::Busy(limit)))
    }

    /// How many requests and jobs hold this session now.
    pub(crate) fn users_of(&self, key: &SessionKey) -> usize {
        self.sessions.lock().get(key).map_or(0, |(session, _)| Arc::strong_count(session) - 1)
    }

    /// Closes an agent's store and removes its files, unless it has been used since `unused_since`.
    pub(crate) fn remove_store(&self, agent: &str, unused_since: Instant) -> Result<bool> {
        let mut sessions = self.sessions.lock();
        sessions.retain(|key, (session, used)| {
            key.agent() != agent || *used >= unused_since || Arc::strong_count(session) > 1
        });
        if sessions.keys().any(|key| key.agent() == agent) {
            return Ok(false);
        }
        let mut stores = self.stores.lock();
        stores.remove(agent);
        Store::remove(&self.home.store(agent))?;
        Ok(true)
    }

    /// Refuses a configuration that names a model or a provider that is not there.
    pub(crate) async fn check(&self, config: &Config, models: &Models) -> Result<()> {
        for agent in config.all_agents() {
            let wrong = |key: &str, value: &str, error: GatewayError| {
                let section = agent.id.as_ref().map_or("defaults".into(), |id| format!("list[{id}]"));
                let key = format!("agents.{section}.{key}");
                ConfigError::at(&self.home.config(), &key, &error, error.hint()).on_line_of(value)
            };
            for (key, name) in agent.named_models() {
                models.target(name).map_err(|error| wrong(key, name, error.into()))?;
            }
            if let Some(level) = &agent.compaction.thinking_level {
                let unknown = |cause| GatewayError::invalid(format!("{cause}"), "choose one of those");
                level
                    .parse::<ThinkingLevel>()
                    .map_err(|cause| wrong("compaction.thinkingLevel", level, unknown(cause)))?;
            }
            // The bundled provider needs no check, so the start does not wait for it to compile.
            if let Some(name) = agent.compaction.provider.as_ref().filter(|&name| name != DIGEST) {
                let found = self.named_provider(&self.provider_name(name)).await;
                found.map_err(|error| wrong("compaction.provider", name, error))?;
            }
        }
        Ok(())
    }

    async fn sync_plugins(&self, config: &Config) {
        for fault in self.plugins.sync(&config.plugins).await {
            tracing::warn!("{fault}; {}", fault.hint());
        }
    }

    /// Polls rather than watches, which also works on network mounts and for editors that rename.
    async fn upkeep(self: Arc<Self>, mut config_changed: Option<SystemTime>) {
        // Where it is the first choice, no request should have to wait for it to compile.
        if self.config().all_agents().any(|agent| agent.compaction.provider.as_deref() == Some(DIGEST)) {
            drop(self.plugins.provider(DIGEST).await);
        }
        for tick in 1_u64.. {
            tokio::time::sleep(TICK).await;
            if tick % TRIM_TICKS == 0 {
                tokio::task::spawn_blocking(tersely_sandbox::release_freed_memory);
            }
            let changed = modified(&self.home.config());
            if std::mem::replace(&mut config_changed, changed) != changed {
                match self.reload().await {
                    Ok(()) => tracing::info!("configuration reloaded"),
                    Err(error) => tracing::warn!("{error}; {}; the earlier configuration stays", error.hint()),
                }
            }
            self.sync_plugins(&self.config()).await;
            self.sessions
                .lock()
                .retain(|_, (session, used)| used.elapsed() < SESSION_IDLE || Arc::strong_count(session) > 1);
            let stores: Vec<_> = self.stores.lock().values().cloned().collect();
            // Indexing is cheaper in bulk, so a busy store's waits for a lull, though not for long.
            for store in stores.iter().filter(|store| store.quiet_for() > TICK || tick % INDEX_TICKS == 0) {
                // The writer has logged a failure, and the next tick tries again.
                let _ = tokio::time::timeout(TICK * 4, store.index()).await;
            }
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    std::fs::metadata(path).and_then(|file| file.modified()).ok()
}
