//! Opens a store, and hands out its readers and its writer.

use std::fs::OpenOptions;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

use crate::writer::{self, Job, Progress};
use crate::{Pending, Result, StoreError, schema};

const READERS: usize = 8;
const CACHED_STATEMENTS: usize = 64;
/// Where serde_json stops.
const MAX_DEPTH: usize = 128;

/// A cheap handle. The last one to be dropped finishes the queued writes and closes the file.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

type Queue = mpsc::Sender<Box<dyn Job>>;

struct Shared {
    path: PathBuf,
    idle_readers: Mutex<Vec<Connection>>,
    reader_slots: Semaphore,
    progress: Arc<Progress>,
    last_write: Mutex<Instant>,
    writer: Option<(Queue, JoinHandle<()>)>,
}

/// One consistent snapshot of the store.
pub struct Reader<'a> {
    pub(crate) db: &'a Connection,
}

/// One atomic change. It can read too, and sees its own writes.
pub struct Writer<'a>(Reader<'a>);

impl<'a> Writer<'a> {
    pub(crate) fn new(db: &'a Connection) -> Self {
        Self(Reader { db })
    }
}

impl<'a> Deref for Writer<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.0
    }
}

impl Store {
    /// Opens or creates the file, readable by its owner only. Its folder must exist.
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

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Reads what has been committed, off the runtime's threads.
    pub async fn read<T: Send + 'static>(&self, work: impl FnOnce(&Reader) -> Result<T> + Send + 'static) -> Result<T> {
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
    pub fn write<T: Send + 'static>(&self, work: impl FnOnce(&Writer) -> Result<T> + Send + 'static) -> Pending<T> {
        *self.0.last_write.lock() = Instant::now();
        self.tidy(work)
    }

    /// As [`Store::write`], for the store's own housekeeping.
    pub(crate) fn tidy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (job, pending) = writer::job(work);
        self.queue(job);
        pending
    }

    /// Calls `then` on the writer's thread, once reads see every change queued so far.
    pub fn after_writes(&self, then: impl FnOnce() + Send + 'static) {
        self.queue(Box::new(writer::Barrier(then)));
    }

    /// Waits until reads see every change queued so far.
    pub async fn settled(&self) {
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

    /// How long ago entries or rows were last changed.
    pub fn quiet_for(&self) -> Duration {
        self.0.last_write.lock().elapsed()
    }

    /// How many writes have failed. When it changes, a cache that ran ahead of the store is wrong.
    pub fn failures(&self) -> u64 {
        self.0.progress.failures.load(Ordering::SeqCst)
    }
}

pub(crate) fn connect(path: &Path) -> Result<Connection> {
    let db = Connection::open(path)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(db)
}

/// The JSON to store. What came in just under serde's limit of nesting may be over it here, and would never load.
pub(crate) fn encode(value: &impl serde::Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    let may_be_deep = json.bytes().filter(|byte| matches!(byte, b'{' | b'[')).count() >= MAX_DEPTH;
    if may_be_deep && serde_json::from_str::<serde_json::Value>(&json).is_err() {
        return Err(StoreError::TooDeep);
    }
    Ok(json)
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
