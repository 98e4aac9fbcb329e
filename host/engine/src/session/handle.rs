//! One session, its lock, and [`Locked::commit`], through which every change to it goes.
//!
//! A change is applied in memory and queued for the store in one step, under a lock that is never held
//! across a model or plugin call. So the two agree whether or not the caller waits for the disk.
//! If a write fails, the state is read from the store again.

use std::sync::Arc;

use tersely_store::{Hidden, OnCommit, Pending, Row, Store, Write};
use tersely_transcript::{Entry, EntryId, Live};
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use super::cache::Matches;
use super::change::{Change, Era, Parent, Revision};
use super::queue::{QueuedTurn, Ticket, TurnGuard};
use super::retry::Retry;
use super::state::{Applied, State};
use crate::compact::Jobs;
use crate::error::{EngineError, Result};
use crate::events::{Event, Events};
use crate::key::SessionKey;
use crate::runtime::{Clock, Tasks};
use crate::settings::CurrentSettings;
use crate::summary::SessionSummary;

/// What all sessions share.
#[derive(Clone)]
pub(crate) struct Services {
    pub settings: CurrentSettings,
    pub clock: Clock,
    pub tasks: Tasks,
    pub events: Events,
    pub transcript_started: Arc<Notify>,
}

pub struct Session {
    key: SessionKey,
    store: Arc<dyn Store>,
    state: Arc<Mutex<Loaded>>,
    turns: Arc<Mutex<SessionKey>>,
    /// The line in which events wait for the extensions.
    deliveries: Arc<Mutex<()>>,
    abort: parking_lot::Mutex<CancellationToken>,
    jobs: Jobs,
    retry: Retry,
    services: Arc<Services>,
}

#[derive(Default)]
struct Loaded {
    state: State,
    /// The store's count of failed writes when the state was read, once it has been.
    failures_seen: Option<u64>,
}

/// A session's state, which no one else can change while this is held.
pub struct Locked {
    session: Arc<Session>,
    loaded: OwnedMutexGuard<Loaded>,
}

/// A place in the line for a session's lock.
pub(crate) struct LockTicket(Arc<Session>, Ticket<Loaded>);

/// A change that has been made, and is on its way to the disk.
pub struct Committed {
    /// Those that it added, with their ids and parents.
    pub entries: Vec<Arc<Entry>>,
    pub stored: Pending<()>,
}

impl Session {
    pub(super) fn new(key: SessionKey, store: Arc<dyn Store>, services: Arc<Services>) -> Arc<Self> {
        Arc::new(Self {
            turns: Arc::new(Mutex::new(key.clone())),
            abort: services.tasks.abort_signal().into(),
            state: Arc::default(),
            deliveries: Arc::default(),
            jobs: Jobs::default(),
            retry: Retry::default(),
            key,
            store,
            services,
        })
    }

    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// For reading.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub fn jobs(&self) -> &Jobs {
        &self.jobs
    }

    pub(crate) fn retry(&self) -> &Retry {
        &self.retry
    }

    /// Fails if the session does not exist.
    pub async fn lock(self: &Arc<Self>) -> Result<Locked> {
        self.lock_or_new().await?.existing()
    }

    /// If the session does not exist, the first commit creates it. Without one, nothing is left behind.
    pub async fn lock_or_new(self: &Arc<Self>) -> Result<Locked> {
        Locked { session: self.clone(), loaded: self.state.clone().lock_owned().await }.refreshed().await
    }

    pub(super) fn lock_ticket(self: &Arc<Self>) -> LockTicket {
        LockTicket(self.clone(), Ticket::take(&self.state))
    }

    pub(crate) fn delivery_ticket(&self) -> Ticket<()> {
        Ticket::take(&self.deliveries)
    }

    /// Turns start in the order of these calls.
    pub fn queue_turn(&self) -> QueuedTurn {
        QueuedTurn { ticket: Ticket::take(&self.turns), abort: self.abort_signal() }
    }

    /// Takes the turn for an operator's change, which an abort does not call off.
    pub async fn between_turns(&self) -> Result<TurnGuard> {
        let limit = self.services.settings.get().turn_wait;
        let waited = tokio::time::timeout(limit, self.turns.clone().lock_owned()).await;
        let key = waited.map_err(|_| EngineError::Busy(limit.as_millis() as u64))?;
        Ok(TurnGuard { key, abort: self.abort_signal() })
    }

    /// The turn, if no one has it.
    pub fn try_turn(&self) -> Option<TurnGuard> {
        Some(TurnGuard { key: self.turns.clone().try_lock_owned().ok()?, abort: self.abort_signal() })
    }

    /// Ends the turns, compactions and plugin calls that are running or waiting. What they stored stays.
    pub fn abort(&self) {
        std::mem::replace(&mut *self.abort.lock(), self.services.tasks.abort_signal()).cancel();
    }

    /// Cancelled by the next abort, or by a shutdown.
    pub(super) fn abort_signal(&self) -> CancellationToken {
        self.abort.lock().clone()
    }

    /// Tells subscribers of a write, once it can be read.
    fn announcer(&self, write: &Write) -> Option<OnCommit> {
        let appended = match write {
            _ if !self.services.events.has_subscribers() => return None,
            Write::Session(write) => write.entries.len(),
            Write::Import(end) => end.added,
            Write::Delete(_) | Write::MoveTranscripts { .. } => 0,
        };
        let (key, events) = (self.key.to_string(), self.services.events.clone());
        Some(Box::new(move |row| {
            events.send(match row {
                Some(row) => Event::SessionChanged { session: SessionSummary::new(key, row).into(), appended },
                None => Event::SessionDeleted { key },
            });
        }))
    }
}

impl LockTicket {
    pub async fn wait(self) -> Result<Locked> {
        Locked { session: self.0, loaded: self.1.wait().await }.refreshed().await
    }
}

impl Locked {
    /// Checks the change, applies it, queues it as one transaction, and has it announced once it is stored.
    pub fn commit(&mut self, change: Change) -> Result<Committed> {
        let (session, era) = (&self.session, self.era());
        let Applied { write, entries } = self.loaded.state.apply(&session.key, change, session.services.clock.now())?;
        if self.era() != era {
            session.jobs.forget_outcomes();
        }
        if matches!(&write, Write::Session(write) if write.new_transcript.is_some()) {
            session.services.transcript_started.notify_one();
        }
        let announcer = session.announcer(&write);
        Ok(Committed { entries, stored: session.store.commit(write, announcer) })
    }

    /// Commits, lets go of the lock, and waits for the disk. Gives the session as the change left it.
    pub async fn finish(mut self, change: Change<'_>) -> Result<SessionSummary> {
        let (committed, summary) = (self.commit(change)?, self.summary());
        drop(self);
        committed.stored.await?;
        Ok(summary)
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub fn exists(&self) -> bool {
        self.loaded.state.exists()
    }

    pub fn row(&self) -> &Row {
        self.loaded.state.row()
    }

    pub fn leaf(&self) -> Option<&EntryId> {
        self.loaded.state.leaf()
    }

    pub fn revision(&self) -> Revision {
        self.loaded.state.revision()
    }

    pub fn summary(&self) -> SessionSummary {
        SessionSummary::new(self.session.key.to_string(), self.row().clone())
    }

    /// The live context of the branch that ends at `tip`.
    pub async fn live(&mut self, tip: Option<EntryId>) -> Result<Arc<Live>> {
        let live = match (self.loaded.state.cache.take_live(tip.as_ref()), &tip) {
            (Some(live), _) => live,
            (None, None) => Arc::default(),
            (None, Some(tip)) => {
                Arc::new(self.settled_store().await.live(&self.row().session_id, Some(tip), Hidden::Nothing).await?)
            }
        };
        self.loaded.state.cache.keep_live(live.clone());
        Ok(live)
    }

    /// The store, once its reads see every change so far.
    pub async fn settled_store(&self) -> &dyn Store {
        self.session.store.settled().await;
        &*self.session.store
    }

    /// For a transcript that goes on from this one.
    pub(crate) fn as_parent(&self, entry_id: Option<EntryId>) -> Parent {
        Parent { session_id: self.row().session_id.clone(), entry_id, last_number: self.loaded.state.last_number() }
    }

    pub(crate) fn matches(&mut self) -> &mut Matches {
        &mut self.loaded.state.cache.matches
    }

    pub(super) fn era(&self) -> Era {
        self.loaded.state.era()
    }

    pub(super) fn existing(self) -> Result<Self> {
        if self.exists() { Ok(self) } else { Err(EngineError::NoSession(self.session.key.to_string())) }
    }

    async fn refreshed(mut self) -> Result<Self> {
        let store = &self.session.store;
        if self.loaded.state.is_stale() || self.loaded.failures_seen != Some(store.failed_writes()) {
            store.settled().await;
            let failures = store.failed_writes();
            self.loaded.state.load(store.session(self.session.key.as_str()).await?);
            self.loaded.failures_seen = Some(failures);
        }
        Ok(self)
    }
}
