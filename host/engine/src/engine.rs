//! Puts the parts together.

use std::sync::Arc;

use tersely_sandbox::Registry;

use crate::compact::{AutoCompactor, CompactionLog, Flusher, ManualCompactor, Runner};
use crate::context::Pipeline;
use crate::events::Events;
use crate::history::History;
use crate::intake::Intake;
use crate::lineage::{Branches, Checkpoints, Forks};
use crate::mirror::Mirror;
use crate::plugins::Extensions;
use crate::runtime::{Clock, Lifetime, Tasks};
use crate::session::{Services, Sessions, StoreSource, Stores};
use crate::settings::CurrentSettings;

/// What an engine is made from.
pub struct EngineOptions {
    pub settings: CurrentSettings,
    pub stores: Arc<dyn StoreSource>,
    pub plugins: Arc<Registry>,
    pub clock: Clock,
    pub lifetime: Lifetime,
}

/// The engine's parts. Each is a cheap handle that holds only the others that it needs, so take those and not this.
pub struct Engine {
    pub sessions: Sessions,
    pub intake: Intake,
    pub mirror: Mirror,
    pub pipeline: Pipeline,
    pub auto_compactor: AutoCompactor,
    pub manual_compactor: ManualCompactor,
    pub history: History,
    pub branches: Branches,
    pub forks: Forks,
    pub checkpoints: Checkpoints,
    pub events: Events,
    pub tasks: Tasks,
}

impl Engine {
    pub fn new(options: EngineOptions) -> Self {
        let EngineOptions { settings, stores, plugins, clock, lifetime } = options;
        let (stores, events, tasks) = (Stores::new(stores), Events::default(), Tasks::default());
        let services = Services {
            settings: settings.clone(),
            clock: clock.clone(),
            tasks: tasks.clone(),
            events: events.clone(),
            transcript_started: Arc::default(),
        };
        let (sessions, history) = (Sessions::new(stores.clone(), services), History::new(stores));
        let extensions = Extensions::new(plugins.clone(), settings.clone(), tasks.clone(), lifetime);
        let runner =
            Runner::new(plugins, extensions.clone(), CompactionLog::new(events.clone()), clock.clone(), lifetime);
        let flusher = Flusher { tasks: tasks.clone(), clock: clock.clone() };
        let auto_compactor = AutoCompactor::new(runner.clone(), flusher, tasks.clone(), lifetime);
        let forks = Forks::new(sessions.clone(), settings.clone(), auto_compactor.clone());
        Self {
            intake: Intake::new(sessions.clone(), settings.clone(), extensions.clone(), clock.clone()),
            mirror: Mirror::new(extensions, tasks.clone()),
            pipeline: Pipeline::new(sessions.clone(), settings.clone(), auto_compactor.clone(), clock),
            manual_compactor: ManualCompactor::new(sessions.clone(), settings.clone(), runner.clone()),
            branches: Branches::new(sessions.clone(), history.clone(), settings, runner),
            checkpoints: Checkpoints::new(sessions.clone(), forks.clone()),
            sessions,
            auto_compactor,
            history,
            forks,
            events,
            tasks,
        }
    }

    /// Ends turns and compactions, and waits until every write is on disk.
    pub async fn shutdown(&self) {
        self.tasks.stop_and_wait().await;
        self.sessions.close().await;
    }
}
