//! Each agent's store, opened when it is first needed. One that is slow to open holds up no other.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tersely_store::{SqliteStore, Store};
use tokio::sync::OnceCell;

use crate::error::{EngineError, Result};
use crate::runtime::blocking;

/// Where stores are kept. Its methods may block.
pub trait StoreSource: Send + Sync + 'static {
    /// Those that have a store, in order.
    fn agents(&self) -> Vec<String>;

    fn exists(&self, agent: &str) -> bool;

    /// Creates it if need be.
    fn open(&self, agent: &str) -> Result<Arc<dyn Store>>;

    fn remove(&self, agent: &str) -> Result<()>;
}

/// Stores that last only as long as they are in use.
pub struct InMemory;

impl StoreSource for InMemory {
    fn agents(&self) -> Vec<String> {
        Vec::new()
    }

    fn exists(&self, _: &str) -> bool {
        false
    }

    fn open(&self, _: &str) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(SqliteStore::in_memory()?))
    }

    fn remove(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

type Slot = Arc<OnceCell<Arc<dyn Store>>>;

#[derive(Clone)]
pub struct Stores {
    source: Arc<dyn StoreSource>,
    slots: Arc<Mutex<HashMap<String, Slot>>>,
}

impl Stores {
    pub(crate) fn new(source: Arc<dyn StoreSource>) -> Self {
        Self { source, slots: Arc::default() }
    }

    /// Those that have a store, in order.
    pub fn agents(&self) -> Vec<String> {
        self.source.agents()
    }

    /// The agent's store, which is created if need be.
    pub async fn open(&self, agent: &str) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.if_open(agent) {
            return Ok(store);
        }
        let slot = self.slots.lock().entry(agent.into()).or_default().clone();
        let (source, agent) = (self.source.clone(), agent.to_owned());
        // In a task of its own, so that a caller who leaves cannot have the store opened twice.
        let open = async move { slot.get_or_try_init(|| blocking(move || source.open(&agent))).await.cloned() };
        tokio::spawn(open).await.unwrap_or(Err(EngineError::Aborted))
    }

    /// The agent's store if it has one, so that asking after an agent does not create it.
    pub async fn existing(&self, agent: &str) -> Result<Option<Arc<dyn Store>>> {
        match self.if_open(agent) {
            None if self.source.exists(agent) => self.open(agent).await.map(Some),
            open => Ok(open),
        }
    }

    pub fn all_open(&self) -> Vec<Arc<dyn Store>> {
        self.slots.lock().values().filter_map(|slot| slot.get().cloned()).collect()
    }

    pub(super) fn if_open(&self, agent: &str) -> Option<Arc<dyn Store>> {
        self.slots.lock().get(agent)?.get().cloned()
    }

    pub(super) fn remove(&self, agent: &str) -> Result<()> {
        let mut slots = self.slots.lock();
        slots.remove(agent);
        self.source.remove(agent)
    }

    /// Waits until every write is on disk.
    pub(super) async fn close(&self) {
        let stores = self.all_open();
        self.slots.lock().clear();
        for store in stores {
            store.settled().await;
        }
    }
}
