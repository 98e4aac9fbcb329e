//! The thread that commits writes, in the order in which they were queued.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use crate::{Result, StoreError, Writer};

/// Writes that share one commit, at most.
const BATCH: usize = 256;

/// A queued write. It happens whether or not this is awaited; awaiting tells that it is on disk.
#[derive(Debug)]
pub struct Pending<T>(oneshot::Receiver<Result<T>>);

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|sent| sent.unwrap_or(Err(StoreError::Closed)))
    }
}

pub(crate) trait Job: Send {
    fn run(&mut self, writer: &Writer) -> Result<()>;

    fn settle(self: Box<Self>, outcome: Result<()>);
}

struct Write<F, T> {
    work: Option<F>,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: FnOnce(&Writer) -> Result<T> + Send, T: Send> Job for Write<F, T> {
    fn run(&mut self, writer: &Writer) -> Result<()> {
        self.value = self.work.take().map(|work| work(writer)).transpose()?;
        Ok(())
    }

    fn settle(self: Box<Self>, outcome: Result<()>) {
        let _ = self.reply.send(outcome.and(self.value.ok_or(StoreError::Closed)));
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

pub(crate) fn job<T: Send + 'static>(
    work: impl FnOnce(&Writer) -> Result<T> + Send + 'static,
) -> (Box<dyn Job>, Pending<T>) {
    let (reply, pending) = oneshot::channel();
    (Box::new(Write { work: Some(work), value: None, reply }), Pending(pending))
}

/// Runs until every sender is gone.
pub(crate) fn run(mut db: Connection, queue: mpsc::Receiver<Box<dyn Job>>, progress: Arc<Progress>) {
    let mut was_full = false;
    while let Ok(first) = queue.recv() {
        let mut batch: Vec<_> = std::iter::once(first).chain(queue.try_iter().take(BATCH - 1)).collect();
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
        batch.into_iter().zip(outcomes).for_each(|(job, outcome)| job.settle(outcome));
    }
}

/// Each job has a savepoint, so one that fails takes no other with it.
fn commit(db: &mut Connection, batch: &mut [Box<dyn Job>]) -> Result<Vec<Result<()>>> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let execute = |sql| transaction.prepare_cached(sql)?.execute([]);
    let mut outcomes = Vec::with_capacity(batch.len());
    for job in batch {
        execute("SAVEPOINT job")?;
        let outcome = job.run(&Writer::new(&transaction));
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
