//! Finds sessions. A key has one [`Session`] for as long as anyone holds it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tersely_store::{Row, SqliteStore};

use super::branch::Branch;
use super::change::Change;
use super::edit::{ModelName, RowEdit};
use super::handle::{Locked, Services, Session};
use super::patch::SessionPatch;
use super::stores::Stores;
use crate::error::{EngineError, Result};
use crate::events::Events;
use crate::key::SessionKey;
use crate::summary::SessionSummary;
use crate::tuning::{SESSION_IDLE, SESSIONS_IN_MEMORY};

#[derive(Clone)]
pub struct Sessions {
    in_memory: Arc<Mutex<HashMap<SessionKey, InUse>>>,
    stores: Stores,
    services: Arc<Services>,
}

struct InUse {
    session: Arc<Session>,
    last_used: Instant,
}

impl InUse {
    fn holders(&self) -> usize {
        Arc::strong_count(&self.session) - 1
    }
}

impl Sessions {
    pub(crate) fn new(stores: Stores, services: Services) -> Self {
        Self { in_memory: Arc::default(), stores, services: Arc::new(services) }
    }

    pub fn stores(&self) -> &Stores {
        &self.stores
    }

    /// The session with this key, whether or not it exists yet.
    pub async fn slot(&self, key: &SessionKey) -> Result<Arc<Session>> {
        loop {
            if let Some(session) = self.with_open_store(key) {
                return Ok(session);
            }
            self.stores.open(key.agent()).await?;
        }
    }

    /// Fails if there is no such session, and then creates no store either.
    pub async fn lock(&self, key: &SessionKey) -> Result<Locked> {
        self.stores.existing(key.agent()).await?.ok_or_else(|| EngineError::NoSession(key.to_string()))?;
        self.slot(key).await?.lock().await
    }

    pub async fn get(&self, key: &SessionKey) -> Result<Arc<Session>> {
        Ok(self.lock(key).await?.session().clone())
    }

    /// The branch that an operator means, and the session's row.
    pub async fn current_branch(&self, key: &SessionKey) -> Result<(Branch, Row)> {
        let locked = self.lock(key).await?;
        Ok((Branch::current(&locked), locked.row().clone()))
    }

    /// Applies all of the patch or, on an error, none of it.
    pub async fn patch(&self, key: &SessionKey, mut patch: SessionPatch) -> Result<SessionSummary> {
        let mut edits = Vec::new();
        if let Some(name) = patch.model.take() {
            let model = name.map(|name| self.services.settings.get().models.target(&name)).transpose()?;
            edits.push(RowEdit::ChooseModel(model.as_ref().map(ModelName::from)));
        }
        edits.push(RowEdit::Patch(patch.into()));
        self.lock(key).await?.finish(Change::edits(edits)).await
    }

    /// A session in a store of its own, which no one else can find or hears of.
    pub(crate) fn temporary(&self, key: SessionKey) -> Result<Arc<Session>> {
        let services =
            Services { events: Events::default(), transcript_started: Arc::default(), ..(*self.services).clone() };
        Ok(Session::new(key, Arc::new(SqliteStore::in_memory()?), Arc::new(services)))
    }

    /// How many requests and jobs hold this session now.
    pub fn holders(&self, key: &SessionKey) -> usize {
        self.in_memory.lock().get(key).map_or(0, InUse::holders)
    }

    /// Resolves once a transcript has been started since this last resolved.
    pub async fn transcript_started(&self) {
        self.services.transcript_started.notified().await;
    }

    /// Resolves once the automatic compactions that are running now have ended. None if there are none.
    pub fn running_compactions(&self) -> Option<impl Future<Output = ()> + use<>> {
        let sessions: Vec<_> = self.in_memory.lock().values().map(|used| used.session.clone()).collect();
        let running: Vec<_> = sessions.iter().flat_map(|session| session.jobs().all()).collect();
        (!running.is_empty()).then(|| join_all(running).map(drop))
    }

    pub fn forget_idle(&self) {
        self.in_memory.lock().retain(|_, used| used.last_used.elapsed() < SESSION_IDLE || used.holders() > 0);
    }

    /// Closes an agent's store and removes its files, unless it has been used since `unused_since`.
    pub fn remove_store(&self, agent: &str, unused_since: Instant) -> Result<bool> {
        let mut sessions = self.in_memory.lock();
        sessions.retain(|key, used| key.agent() != agent || used.last_used >= unused_since || used.holders() > 0);
        if sessions.keys().any(|key| key.agent() == agent) {
            return Ok(false);
        }
        self.stores.remove(agent).map(|()| true)
    }

    /// Waits until every write is on disk.
    pub async fn close(&self) {
        self.in_memory.lock().clear();
        self.stores.close().await;
    }

    /// The store is looked up under the same lock that its removal takes, so no session gets one that is gone.
    fn with_open_store(&self, key: &SessionKey) -> Option<Arc<Session>> {
        let mut sessions = self.in_memory.lock();
        if let Some(used) = sessions.get_mut(key) {
            used.last_used = Instant::now();
            return Some(used.session.clone());
        }
        let session = Session::new(key.clone(), self.stores.if_open(key.agent())?, self.services.clone());
        if sessions.len() >= SESSIONS_IN_MEMORY {
            let mut times: Vec<_> = sessions.values().map(|used| used.last_used).collect();
            let (_, &mut median, _) = times.select_nth_unstable(SESSIONS_IN_MEMORY / 2);
            sessions.retain(|_, used| used.last_used > median || used.holders() > 0);
        }
        sessions.insert(key.clone(), InUse { session: session.clone(), last_used: Instant::now() });
        Some(session)
    }
}
