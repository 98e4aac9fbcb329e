//! The thread that commits writes, in the order in which they were queued.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::connection::Writer;
use super::tuning::WRITES_PER_COMMIT;
use crate::error::{Result, StoreError};
use crate::write::Pending;

pub(crate) trait Job: Send {
    fn run(&mut self, writer: &Writer) -> Result<()>;

    fn settle(self: Box<Self>, outcome: Result<()>);
}

struct Queued<F, T, C, R> {
    work: Option<F>,
    value: Option<T>,
    on_commit: C,
    reply: oneshot::Sender<Result<R>>,
}

impl<F, T, C, R> Job for Queued<F, T, C, R>
where
    F: FnOnce(&Writer) -> Result<T> + Send,
    T: Send,
    C: FnOnce(T) -> R + Send,
    R: Send,
{
    fn run(&mut self, writer: &Writer) -> Result<()> {
        self.value = self.work.take().map(|work| work(writer)).transpose()?;
        Ok(())
    }

    fn settle(self: Box<Self>, outcome: Result<()>) {
        let _ = self.reply.send(outcome.and(self.value.ok_or(StoreError::Closed)).map(self.on_commit));
    }
}

/// Writes nothing, and is told when the writes before it are done.
pub(crate) struct Barrier<F>(pub F);

impl<F: FnOnce() + Send> Job for Barrier<F> {
    fn run(&mut self, _: &Writer) -> Result<()> {
        Ok(())
    }

    fn settle(self: Box<Self>, _: Result<()>) {
        (self.0)();
    }
}

#[derive(Default)]
pub(crate) struct Progress {
    /// Jobs that have not been committed yet.
    pub queued: AtomicU64,
    pub failures: AtomicU64,
}

pub(crate) fn job<T: Send + 'static, R: Send + 'static>(
    work: impl FnOnce(&Writer) -> Result<T> + Send + 'static,
    on_commit: impl FnOnce(T) -> R + Send + 'static,
) -> (Box<dyn Job>, Pending<R>) {
    let (reply, pending) = oneshot::channel();
    (Box::new(Queued { work: Some(work), value: None, on_commit, reply }), Pending(pending))
}

/// Runs until every sender is gone.
pub(crate) fn run(mut db: Connection, queue: mpsc::Receiver<Box<dyn Job>>, progress: Arc<Progress>) {
    let mut was_full = false;
    while let Ok(first) = queue.recv() {
        let mut batch: Vec<_> = std::iter::once(first).chain(queue.try_iter().take(WRITES_PER_COMMIT - 1)).collect();
        let mut outcomes = commit(&mut db, &mut batch).unwrap_or_else(|error| vec![Err(error); batch.len()]);
        for error in outcomes.iter_mut().filter_map(|outcome| outcome.as_mut().err()) {
            // What builds on a write that found the disk full has failed for the same reason.
            if was_full && matches!(error, StoreError::Orphan) {
                *error = StoreError::DiskFull;
            }
            was_full = matches!(error, StoreError::DiskFull);
            tracing::warn!(%error, "a write to the store failed");
            progress.failures.fetch_add(1, Ordering::SeqCst);
        }
        progress.queued.fetch_sub(batch.len() as u64, Ordering::SeqCst);
        for (job, outcome) in batch.into_iter().zip(outcomes) {
            drop(catch_unwind(AssertUnwindSafe(|| job.settle(outcome))));
        }
    }
}

/// Each job has a savepoint, so one that fails or panics takes no other with it.
fn commit(db: &mut Connection, batch: &mut [Box<dyn Job>]) -> Result<Vec<Result<()>>> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let execute = |sql| transaction.prepare_cached(sql)?.execute([]);
    let mut outcomes = Vec::with_capacity(batch.len());
    for job in batch {
        execute("SAVEPOINT job")?;
        let caught = catch_unwind(AssertUnwindSafe(|| job.run(&Writer::new(&transaction))));
        let outcome = caught.unwrap_or(Err(StoreError::Panicked));
        if let Err(error) = &outcome {
            // On a full disk SQLite may already have rolled the whole transaction back.
            execute("ROLLBACK TO job").map_err(|_| error.clone())?;
        }
        execute("RELEASE job")?;
        outcomes.push(outcome);
    }
    transaction.commit()?;
    Ok(outcomes)
}
