//! Waiting in line. A place is taken at once and waited for later, so the order does not depend on when tasks run.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use crate::key::SessionKey;

/// A place in the line for a fair lock. Dropping it gives the place up.
pub(crate) enum Ticket<T> {
    Served(OwnedMutexGuard<T>),
    Waiting(BoxFuture<'static, OwnedMutexGuard<T>>),
}

impl<T: Send + 'static> Ticket<T> {
    pub fn take(lock: &Arc<Mutex<T>>) -> Self {
        // The first poll joins the line, unless the runtime has the task yield instead.
        let mut waiting = tokio::task::unconstrained(lock.clone().lock_owned()).boxed();
        (&mut waiting).now_or_never().map_or(Self::Waiting(waiting), Self::Served)
    }

    pub async fn wait(self) -> OwnedMutexGuard<T> {
        match self {
            Self::Served(guard) => guard,
            Self::Waiting(waiting) => waiting.await,
        }
    }
}

/// A turn that waits for those before it.
pub struct QueuedTurn {
    pub(super) ticket: Ticket<SessionKey>,
    pub(super) abort: CancellationToken,
}

impl QueuedTurn {
    pub async fn start(self) -> TurnGuard {
        TurnGuard { key: self.ticket.wait().await, abort: self.abort }
    }
}

/// The session's turn. While it is held, no other turn runs, and no one else resets, rewinds or deletes the session.
#[derive(Debug)]
pub struct TurnGuard {
    pub(super) key: OwnedMutexGuard<SessionKey>,
    pub(super) abort: CancellationToken,
}

impl TurnGuard {
    /// Whether the session has been aborted, reset or deleted since the turn was queued.
    pub fn is_aborted(&self) -> bool {
        self.abort.is_cancelled()
    }
}
