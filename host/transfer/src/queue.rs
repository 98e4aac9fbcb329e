//! One transfer runs at a time, and says how far it is.

use std::sync::Arc;

use parking_lot::Mutex;
use tersely_gateway::upkeep::Progress;

#[derive(Clone, Default)]
pub(crate) struct Queue {
    turn: Arc<tokio::sync::Mutex<()>>,
    progress: Arc<Mutex<Progress>>,
}

/// The transfer that is running.
pub(crate) struct Running {
    progress: Arc<Mutex<Progress>>,
    _turn: tokio::sync::OwnedMutexGuard<()>,
}

impl Queue {
    /// Waits for the one before to end.
    pub async fn begin(&self) -> Running {
        let running = Running { _turn: self.turn.clone().lock_owned().await, progress: self.progress.clone() };
        running.expect(0);
        running
    }

    pub fn progress(&self) -> Progress {
        *self.progress.lock()
    }
}

impl Running {
    pub fn expect(&self, total: u64) {
        *self.progress.lock() = Progress { done: 0, total };
    }

    pub fn advance(&self, by: u64) {
        self.progress.lock().done += by;
    }
}
