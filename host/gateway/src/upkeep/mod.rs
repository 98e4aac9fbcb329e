//! Keeps each store within its limits of age, count and disk, beside the requests and in small steps.
//!
//! A person's conversation is only archived, which hides it from the list. What leaves the store
//! goes to a verified archive file first. Neither a start nor a read sets any of this off.

mod delete;
mod disk;
mod plan;
mod report;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tersely_store::{Archive, Reader, Store};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout};

pub use delete::{Deleted, DeletedAgent};
use plan::Chosen;
pub use report::{Action, Cleanup, CleanupOptions, Limit, StoreCleanup, Verb};

use crate::config::{Config, MaintenanceMode, Span};
use crate::key::agent_id;
use crate::{Gateway, GatewayError, Progress, Result, SessionKey, SessionKind, patch};

const PERIOD: Duration = Duration::from_secs(600);
/// However fast sessions are created, passes are this far apart, and take a twentieth of the time at most.
const REST: (Duration, u32) = (Duration::from_secs(1), 19);
const WARNING_PERIOD: Duration = Duration::from_secs(3600);
/// Sessions worked on at once, so that they share commits. It leaves readers free for requests.
const AT_ONCE: usize = 4;
const MAX_ERRORS: usize = 20;

#[derive(Default)]
pub(crate) struct Upkeep {
    /// Told of each new transcript.
    pub wanted: Arc<Notify>,
    running: Mutex<()>,
    /// How much of a cleanup that an operator asked for is done, and of how much.
    progress: parking_lot::Mutex<Option<(u64, u64)>>,
}

impl Upkeep {
    pub fn progress(&self) -> Option<Progress> {
        self.progress.lock().map(|(done, total)| Progress { done, total })
    }
}

/// The terms of one pass.
#[derive(Clone)]
struct Terms {
    gateway: Arc<Gateway>,
    config: Arc<Config>,
    now: i64,
    dry_run: bool,
    /// An operator asked, so nothing is put off.
    by_hand: bool,
    active: Option<SessionKey>,
}

/// One pass over one store.
struct Pass<'a> {
    terms: &'a Terms,
    store: Store,
    report: &'a mut StoreCleanup,
}

impl Gateway {
    pub async fn cleanup(self: &Arc<Self>, options: CleanupOptions) -> Result<Cleanup> {
        if options.dry_run && options.enforce {
            return Err(GatewayError::invalid("a dry run cannot enforce", "give `dryRun` or `enforce`, not both"));
        }
        if let Some(id) = options.agent.as_deref().filter(|id| !self.home.store(&agent_id(id)).exists()) {
            return Err(no_agent(id));
        }
        self.clean(options, true).await
    }

    /// Runs in the daemon for as long as it does.
    pub(crate) async fn maintain(self: Arc<Self>) {
        let mut warned: Option<Instant> = None;
        loop {
            let _ = timeout(PERIOD, self.upkeep.wanted.notified()).await;
            sleep(REST.0).await;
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
            sleep((started.elapsed() * REST.1).min(PERIOD)).await;
        }
    }

    async fn clean(self: &Arc<Self>, options: CleanupOptions, by_hand: bool) -> Result<Cleanup> {
        let _alone = self.upkeep.running.lock().await;
        let (config, active) = (self.config(), options.active_key.as_deref().map(SessionKey::parse).transpose()?);
        let mode = config.session.maintenance.mode;
        let dry_run = options.dry_run || (mode == MaintenanceMode::Warn && !options.enforce);
        let terms = Terms { gateway: self.clone(), config, now: self.now(), dry_run, by_hand, active };
        let (mut stores, only) = (Vec::new(), options.agent.as_deref().map(agent_id));
        for agent_id in self.home.agents().into_iter().filter(|id| only.as_ref().is_none_or(|only| only == id)) {
            let store = self.store(&agent_id);
            let mut report = StoreCleanup { agent_id, ..StoreCleanup::default() };
            let done = async { Pass { terms: &terms, store: store?, report: &mut report }.run().await }.await;
            report.errors.extend(done.err().as_ref().map(explain));
            stores.push(report);
        }
        Ok(Cleanup { mode, dry_run, stores })
    }
}

impl Terms {
    /// A session that cannot be read is protected too.
    fn is_protected(&self, reader: &Reader, Chosen { key, updated_at, .. }: &Chosen) -> bool {
        let (settings, recent) = (&self.config.session, self.config.session.maintenance.preserve_recent);
        matches!(key.kind(), SessionKind::Main | SessionKind::Group | SessionKind::Thread)
            || key.rest() == settings.main_key
            || self.active.as_ref() == Some(key)
            || (recent.0 > 0 && !recent.has_passed(*updated_at, self.now))
            || self.gateway.users_of(key) > 0
            || reader.row(key.as_str()).ok().flatten().is_none_or(|row| row.pinned_at.is_some() || key.is_shared(&row))
    }

    /// `None` if the session has been used since it was chosen.
    async fn apply(&self, verb: Verb, chosen: &Chosen) -> Result<Option<Vec<Archive>>> {
        if self.dry_run {
            return Ok(Some(Vec::new()));
        }
        let (gateway, Chosen { key, updated_at, limit }) = (&self.gateway, chosen.clone());
        let session = gateway.session_slot(&key)?;
        if verb == Verb::Delete {
            // The gateway's table and this function are its only holders, unless a request has come.
            let holders = Arc::downgrade(&session);
            let is_idle = move |reader: &Reader| {
                let is_unchanged = reader.row(key.as_str())?.is_some_and(|row| row.updated_at == updated_at);
                Ok(is_unchanged && holders.strong_count() <= 2)
            };
            return gateway.delete_session(&session, is_idle).await;
        }
        let mut locked = session.lock().await?;
        if locked.row.updated_at != updated_at || gateway.users_of(&key) > 1 {
            return Ok(None);
        }
        patch::archive(&mut locked.row, &limit.name(), self.now);
        locked.finish().await.map(|_| Some(Vec::new()))
    }
}

impl Pass<'_> {
    async fn run(mut self) -> Result<()> {
        let files = self.archive_files().await;
        self.report.bytes_before = self.store.bytes() + files.bytes;
        self.limit_sessions().await?;
        if !self.terms.dry_run {
            let now = self.terms.now;
            self.store.write(move |writer| writer.expire_runs(now, Span::DAY.0)).await?;
            self.store.purge().await?;
        }
        self.limit_disk(files).await
    }

    async fn limit_sessions(&mut self) -> Result<()> {
        let terms = self.terms.clone();
        self.store.settled().await;
        let read = self.store.read(move |reader| {
            let sessions = reader.positions(false)?;
            let is_protected = |chosen: &Chosen| terms.is_protected(reader, chosen);
            Ok((sessions.len(), plan::choose(&sessions, &terms.config, terms.now, !terms.by_hand, is_protected)))
        });
        let (count, chosen) = read.await?;
        let verb = |chosen: &Chosen| if chosen.key.kind().is_synthetic() { Verb::Delete } else { Verb::Archive };
        for (at, batch) in chosen.chunks(AT_ONCE).enumerate() {
            self.advance((at * AT_ONCE) as u64, chosen.len() as u64);
            let outcomes = join_all(batch.iter().map(|chosen| self.terms.apply(verb(chosen), chosen))).await;
            for (chosen, outcome) in batch.iter().zip(outcomes) {
                self.note(verb(chosen), chosen.limit, chosen.key.as_str(), outcome);
            }
        }
        let (left, max) = (count - self.report.actions.len(), self.terms.config.session.maintenance.max_entries);
        (self.report.before_count, self.report.after_count) = (count, left);
        if self.terms.by_hand && max > 0 && count - chosen.len() > max {
            self.report.warnings.push(format!("{left} sessions remain, over `maxEntries` ({max}): they are protected"));
        }
        Ok(())
    }

    /// Reports what became of a session or a transcript. Returns the size of its archives, if it went.
    fn note(&mut self, action: Verb, reason: Limit, key: &str, outcome: Result<Option<Vec<Archive>>>) -> Option<u64> {
        let archives = outcome.map_err(|error| self.fail(key, &error)).ok()??;
        let files = archives.iter().map(|archive| archive.path.clone()).collect();
        self.record(Action { action, reason, key: Some(key.into()), files });
        Some(archives.iter().map(|archive| archive.bytes).sum())
    }

    fn record(&mut self, done: Action) {
        if !self.terms.dry_run {
            let Action { action, reason, key, files } = &done;
            tracing::info!(?action, ?reason, key, ?files, "maintenance");
        }
        self.report.actions.push(done);
    }

    fn advance(&self, done: u64, total: u64) {
        *self.terms.gateway.upkeep.progress.lock() = self.terms.by_hand.then_some((done, total));
    }

    fn fail(&mut self, subject: &str, error: &GatewayError) {
        if self.report.errors.len() < MAX_ERRORS {
            self.report.errors.push(format!("{subject} was kept: {}", explain(error)));
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        *self.terms.gateway.upkeep.progress.lock() = None;
    }
}

fn no_agent(id: &str) -> GatewayError {
    GatewayError::invalid(format!("there is no agent {id:?}"), "`tersely agents` lists them")
}

fn explain(error: &GatewayError) -> String {
    format!("{error}; {}", error.hint())
}
