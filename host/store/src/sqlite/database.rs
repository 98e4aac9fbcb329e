//! Opens a store, and hands out its readers and its writer.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::connection::{Reader, Writer, connect};
use super::schema;
use super::tuning::READERS;
use super::writer::{self, Job, Progress};
use crate::error::{Result, StoreError};
use crate::write::Pending;

/// Dropping it finishes the queued writes and closes the file.
pub struct SqliteStore(Arc<Shared>);

type Queue = mpsc::Sender<Box<dyn Job>>;

struct Shared {
    path: PathBuf,
    idle_readers: Mutex<Vec<Connection>>,
    reader_slots: Semaphore,
    progress: Arc<Progress>,
    last_write: Mutex<Instant>,
    writer: Option<(Queue, JoinHandle<()>)>,
}

impl SqliteStore {
    /// Opens or creates the file, readable by its owner only. Its folder must exist. It blocks.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            if path.exists() {
                return Self::start(path.to_owned());
            }
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            options.create_new(true).append(true).open(path)?;
            // One that could not be set up would fail every listing until it could.
            Self::start(path.to_owned()).inspect_err(|_| _ = Self::remove(path))
        };
        open().map_err(|cause| StoreError::Open { path: path.to_owned(), cause: Box::new(cause) })
    }

    /// A store in memory, for work on a file that should leave nothing behind.
    pub fn in_memory() -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::start(format!("file:/scratch-{}?vfs=memdb", NEXT.fetch_add(1, Ordering::Relaxed)).into())
    }

    fn start(path: PathBuf) -> Result<Self> {
        let mut db = connect(&path)?;
        // SQLite settles for reading a file that it cannot write, and would never try again.
        if db.is_readonly(rusqlite::MAIN_DB)? {
            return Err(StoreError::ReadOnly);
        }
        schema::prepare(&mut db)?;
        let (sender, queue) = mpsc::channel();
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let thread = thread::Builder::new().name("store-writer".into()).spawn(|| writer::run(db, queue, shared))?;
        Ok(Self(Arc::new(Shared {
            path,
            idle_readers: Mutex::default(),
            reader_slots: Semaphore::new(READERS),
            progress,
            last_write: Instant::now().into(),
            writer: Some((sender, thread)),
        })))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0.path
    }

    /// Reads what has been committed, off the runtime's threads.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Reader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _slot = self.0.reader_slots.acquire().await;
        let shared = self.0.clone();
        let read = move || {
            let idle = shared.idle_readers.lock().pop();
            let mut db = idle.map_or_else(|| connect(&shared.path), Ok)?;
            let value = work(&Reader { db: &*db.transaction()? });
            shared.idle_readers.lock().push(db);
            value
        };
        tokio::task::spawn_blocking(read).await.unwrap_or(Err(StoreError::Closed))
    }

    /// Queues a change at once, after all those queued before it.
    pub(super) fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        *self.0.last_write.lock() = Instant::now();
        self.tidy(work)
    }

    /// As [`SqliteStore::write`], for the store's own housekeeping.
    pub(super) fn tidy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (job, pending) = writer::job(work, |value| value);
        self.queue(job);
        pending
    }

    /// As [`SqliteStore::write`]. `on_commit` gets the result on the writer's thread, before the caller hears of it.
    pub(super) fn write_then<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer) -> Result<T> + Send + 'static,
        on_commit: impl FnOnce(T) + Send + 'static,
    ) -> Pending<()> {
        *self.0.last_write.lock() = Instant::now();
        let (job, pending) = writer::job(work, on_commit);
        self.queue(job);
        pending
    }

    /// Calls `then` on the writer's thread, once reads see every change queued so far.
    pub(super) fn after_writes(&self, then: impl FnOnce() + Send + 'static) {
        self.queue(Box::new(writer::Barrier(then)));
    }

    /// Removes a store's files. The logs go first, so that they cannot be taken for a later store's.
    pub fn remove(path: &Path) -> Result<()> {
        let files = ["-wal", "-shm", ""].map(|suffix| beside(path, suffix));
        Ok(files.iter().filter(|file| file.exists()).try_for_each(std::fs::remove_file)?)
    }

    /// Waits until reads see every change queued so far.
    pub(super) async fn wait_for_writes(&self) {
        if self.0.progress.queued.load(Ordering::SeqCst) > 0 {
            let (done, waiting) = tokio::sync::oneshot::channel();
            self.after_writes(|| _ = done.send(()));
            let _ = waiting.await;
        }
    }

    fn queue(&self, job: Box<dyn Job>) {
        if let Some((queue, _)) = &self.0.writer {
            self.0.progress.queued.fetch_add(1, Ordering::SeqCst);
            let _ = queue.send(job);
        }
    }

    pub(super) fn since_last_write(&self) -> Duration {
        self.0.last_write.lock().elapsed()
    }

    pub(super) fn failures(&self) -> u64 {
        self.0.progress.failures.load(Ordering::SeqCst)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // The writer closes last, which folds the WAL into the database.
        self.idle_readers.get_mut().clear();
        if let Some((queue, thread)) = self.writer.take() {
            drop(queue);
            let _ = thread.join();
        }
    }
}

pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_write_that_panics_is_rolled_back_and_the_writer_goes_on() {
        let store = SqliteStore::in_memory().unwrap();
        let crashed = store.write(|writer| -> Result<()> {
            writer.note_legacy_file("crashed", 1)?;
            panic!("a bug");
        });
        let announced = store.write_then(|writer| writer.note_legacy_file("announced", 1), |()| panic!("another"));
        let later = store.write(|writer| writer.note_legacy_file("later", 1));

        assert!(matches!(crashed.await, Err(StoreError::Panicked)));
        drop(announced.await);
        later.await.unwrap();
        let stored = store.read(|reader| reader.legacy_files()).await.unwrap();
        assert_eq!(["crashed", "announced", "later"].map(|name| stored.contains_key(name)), [false, true, true]);
        assert_eq!(store.failures(), 1);
    }
}
