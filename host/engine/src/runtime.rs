//! What the engine takes from the process that it runs in: the time, tasks, and how long it lives.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{EngineError, Result};

/// Milliseconds since the epoch.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> i64 + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn system() -> Self {
        Self::new(|| jiff::Timestamp::now().as_millisecond())
    }

    pub fn now(&self) -> i64 {
        (self.0)()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// It serves conversations, so it compacts ahead of need, and limits how long a request waits for that.
    Daemon,
    /// It runs one command, and starts nothing that the command does not wait for.
    Command,
    /// As a command, and nothing that it does lasts.
    Scratch,
}

/// Work that outlives the request which started it. A shutdown waits for it.
#[derive(Clone, Default)]
pub struct Tasks {
    tracker: TaskTracker,
    stopping: CancellationToken,
}

impl Tasks {
    /// `work` must end soon after a stop by itself.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.tracker.spawn(work)
    }

    pub fn spawn_until_stopped(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Aborts every session's work, so that open requests end.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Resolves once a stop has begun.
    pub fn stopping(&self) -> impl Future<Output = ()> + use<> {
        self.stopping.clone().cancelled_owned()
    }

    pub async fn stop_and_wait(&self) {
        self.stop();
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// A token that a stop cancels too.
    pub(crate) fn abort_signal(&self) -> CancellationToken {
        self.stopping.child_token()
    }
}

/// Runs file work, or long work, off the runtime's threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(EngineError::Aborted))
}
