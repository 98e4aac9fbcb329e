//! Runs passes over the stores: when an operator asks, and by itself in the daemon.

use std::sync::Arc;

use parking_lot::Mutex;
use tersely_engine::key::agent_id;
use tersely_engine::runtime::Clock;
use tersely_engine::session::Sessions;
use tersely_engine::{EngineError, Result, SessionKey};
use tokio::time::{Instant, sleep, timeout};

use super::delete::{DeletedAgent, Deletions, no_agent};
use super::disk::{ArchiveFiles, limit_disk};
use super::pass::{Pass, Policy, explain};
use super::report::{Cleanup, CleanupOptions, Progress, StoreCleanup};
use crate::config::{LiveConfig, MaintenanceMode};
use crate::home::Home;
use crate::tuning::{MAINTENANCE_PAUSE, MAINTENANCE_PERIOD, MAINTENANCE_REST_FACTOR, WARNING_PERIOD};

#[derive(Clone)]
pub struct Upkeep {
    sessions: Sessions,
    deletions: Deletions,
    config: LiveConfig,
    home: Home,
    clock: Clock,
    running: Arc<tokio::sync::Mutex<()>>,
    progress: Arc<Mutex<Option<Progress>>>,
}

impl Upkeep {
    pub(crate) fn new(sessions: Sessions, deletions: Deletions, config: LiveConfig, home: Home, clock: Clock) -> Self {
        Self { sessions, deletions, config, home, clock, running: Arc::default(), progress: Arc::default() }
    }

    /// How far a cleanup is that an operator asked for.
    pub fn progress(&self) -> Option<Progress> {
        *self.progress.lock()
    }

    /// Archives all of an agent's sessions, and removes its store. Its other files stay.
    pub async fn delete_agent(&self, id: &str) -> Result<DeletedAgent> {
        let _alone = self.running.lock().await;
        self.deletions.delete_agent(id).await
    }

    pub async fn cleanup(&self, options: CleanupOptions) -> Result<Cleanup> {
        if options.dry_run && options.enforce {
            return Err(EngineError::invalid("a dry run cannot enforce", "give `dryRun` or `enforce`, not both"));
        }
        if let Some(id) = options.agent.as_deref().filter(|id| !self.home.store(&agent_id(id)).exists()) {
            return Err(no_agent(id));
        }
        self.clean(options, true).await
    }

    /// Runs in the daemon for as long as it does.
    pub(crate) async fn maintain(self) {
        let mut warned: Option<Instant> = None;
        loop {
            let _ = timeout(MAINTENANCE_PERIOD, self.sessions.transcript_started()).await;
            sleep(MAINTENANCE_PAUSE).await;
            let started = Instant::now();
            let Ok(done) = self.clean(CleanupOptions::default(), false).await else { continue };
            let mut warnings = Vec::new();
            for StoreCleanup { agent_id, actions, warnings: unmet, errors, .. } in done.stores {
                let pending = (done.dry_run && !actions.is_empty()).then(|| {
                    format!("{} actions are due, but the mode is `warn`; see `tersely sessions cleanup`", actions.len())
                });
                warnings.extend(pending.iter().chain(&unmet).chain(&errors).map(|text| format!("{agent_id}: {text}")));
            }
            if !warnings.is_empty() && warned.is_none_or(|at| at.elapsed() > WARNING_PERIOD) {
                warnings.iter().for_each(|text| tracing::warn!("maintenance of agent {text}"));
                warned = Some(Instant::now());
            }
            sleep((started.elapsed() * MAINTENANCE_REST_FACTOR).min(MAINTENANCE_PERIOD)).await;
        }
    }

    async fn clean(&self, options: CleanupOptions, by_hand: bool) -> Result<Cleanup> {
        let _alone = self.running.lock().await;
        let (config, active) = (self.config.get(), options.active_key.as_deref().map(SessionKey::parse).transpose()?);
        let mode = config.session.maintenance.mode;
        let dry_run = options.dry_run || (mode == MaintenanceMode::Warn && !options.enforce);
        let policy = Policy { config, now: self.clock.now(), dry_run, by_hand, active };
        let (mut reports, only) = (Vec::new(), options.agent.as_deref().map(agent_id));
        for agent_id in self.home.agents().into_iter().filter(|id| only.as_ref().is_none_or(|only| only == id)) {
            let archive_folder = self.home.archives(&agent_id);
            let mut report = StoreCleanup { agent_id, ..StoreCleanup::default() };
            let done = async {
                let store = self.sessions.stores().open(&report.agent_id).await?;
                let (sessions, deletions, progress) = (&self.sessions, &self.deletions, &*self.progress);
                let mut pass = Pass { policy: &policy, sessions, deletions, progress, store, report: &mut report };
                let files = ArchiveFiles::of(&archive_folder, &policy).await;
                pass.report.bytes_before = pass.store.bytes_on_disk() + files.bytes;
                pass.limit_sessions().await?;
                limit_disk(&mut pass, &archive_folder, files).await
            };
            let failure = done.await.err();
            report.errors.extend(failure.as_ref().map(explain));
            reports.push(report);
        }
        Ok(Cleanup { mode, dry_run, stores: reports })
    }
}
