//! The engine, the linker and the threads that guests run on. One for the process, started on first use.
//!
//! Guests have threads of their own, so no guest delays the daemon. They take turns on them: a ticker
//! makes each one yield every few milliseconds, which is also when it can be stopped.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::thread::{self, Thread};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine};

use crate::LoadFault;
use crate::imports::Context;

const TICK: Duration = Duration::from_millis(5);
const MAX_THREADS: usize = 8;

pub(crate) struct Runtime {
    pub engine: Engine,
    pub linker: Linker<Context>,
    threads: tokio::runtime::Runtime,
    ticker: Thread,
    /// Guests on a processor now. At zero the ticker sleeps.
    running: Arc<AtomicUsize>,
}

impl Runtime {
    pub fn get() -> Result<&'static Self, LoadFault> {
        static RUNTIME: LazyLock<wasmtime::Result<Runtime>> = LazyLock::new(Runtime::start);
        RUNTIME.as_ref().map_err(|error| LoadFault::Start(format!("the WebAssembly engine failed: {error:#}")))
    }

    fn start() -> wasmtime::Result<Self> {
        let engine = Engine::new(&config())?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        crate::bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |context| context)?;

        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS))
            .thread_name("plugin")
            .enable_all()
            .build()?;
        let running = Arc::new(AtomicUsize::new(0));
        let (ticking, watched) = (engine.clone(), running.clone());
        let ticker = thread::Builder::new().name("plugin-ticker".into()).spawn(move || {
            loop {
                while watched.load(Ordering::SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                ticking.increment_epoch();
            }
        })?;
        Ok(Self { engine, linker, threads, ticker: ticker.thread().clone(), running })
    }

    /// Runs `guest` until it ends, or the handle is dropped, or it has had `cpu` of processor time (`None`).
    pub fn spawn<T: Send + 'static>(
        &'static self,
        cpu: Duration,
        guest: impl Future<Output = T> + Send + 'static,
    ) -> AbortOnDropHandle<Option<T>> {
        AbortOnDropHandle::new(self.threads.spawn(async move {
            let mut guest = pin!(guest);
            let mut spent = Duration::ZERO;
            poll_fn(|cx| {
                self.running.fetch_add(1, Ordering::SeqCst);
                self.ticker.unpark();
                let start = thread_time();
                let step = guest.as_mut().poll(cx);
                spent += thread_time().saturating_sub(start);
                self.running.fetch_sub(1, Ordering::SeqCst);
                if step.is_pending() && spent > cpu { Poll::Ready(None) } else { step.map(Some) }
            })
            .await
        }))
    }
}

/// Unlike wall time, this does not grow when the machine is busy with something else.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn config() -> Config {
    let mut config = Config::new();
    // Only native debuggers need unwind tables, and registering them slows each load.
    config.epoch_interruption(true).native_unwind_info(false);
    if getrlimit(Resource::As).current.is_some() {
        // An instance otherwise reserves 4 GiB of addresses, to run without bounds checks.
        config.memory_reservation(0).memory_reservation_for_growth(32 << 20).memory_guard_size(64 << 10);
    }
    config
}
