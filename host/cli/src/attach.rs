//! Gives a command a daemon for as long as it runs: the one that is there, or one in this process.
//!
//! One that serves in process holds a second lock, on which the commands that use it wait. When
//! it ends, one of them takes over its port, so no command depends on another's lifetime.

use std::fs::File;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use tersely_engine::EngineError;
use tersely_engine::files::private_file;
use tersely_gateway::config::Config;
use tersely_gateway::{Home, HomeLock};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::client::{Owner, claim};
use crate::harness::Harness;
use crate::port::{self, Conflict, Holder};
use crate::record::Record;
use crate::{logs, output, serve};

/// The two locks of a process that has ended are not lifted at quite the same moment.
const HANDOVER: (Duration, u32) = (Duration::from_millis(10), 100);
const SUMMARY_WAIT: Duration = Duration::from_secs(120);

/// What becomes of a summary that is being written in this process when its command ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Summaries {
    /// It has been paid for, and a series of short runs might otherwise never finish one.
    Finish,
    Drop,
}

pub struct Attached {
    pub address: SocketAddr,
    leave: oneshot::Sender<Summaries>,
    task: JoinHandle<Result<()>>,
}

impl Attached {
    /// Prefers the configured port, as an agent that is set up calls that one. The default port is left alone
    /// unless one is, since another state folder's agents may count on it.
    pub async fn to(home: &Home) -> Result<Self> {
        Self::with(home, async || {
            let server = Config::load(home)?.gateway;
            let has_set_up = Harness::value_variants().iter().any(|&agent| Record::file_of(home, agent).exists());
            if (has_set_up || server.port != Config::default().gateway.port)
                && let Ok(listener) = TcpListener::bind((server.bind, server.port)).await
            {
                return Ok(listener);
            }
            serve::listen(home, Some(0)).await
        })
        .await
    }

    /// For an agent that calls this address whatever happens.
    pub async fn at(home: &Home, called: SocketAddr) -> Result<Self> {
        if let Holder::Wrong(conflict) = port::holder(home, called)? {
            return Err(conflict.error(home));
        }
        let attached = Self::with(home, async || serve::listen(home, Some(called.port())).await).await?;
        let daemon = attached.address;
        if daemon != called {
            attached.leave(Summaries::Drop).await;
            return Err(Conflict::DaemonElsewhere { called, daemon }.error(home));
        }
        Ok(attached)
    }

    async fn with(home: &Home, listen: impl AsyncFnOnce() -> Result<TcpListener>) -> Result<Self> {
        let (owner, home, (leave, left)) = (claim(home).await?, home.clone(), oneshot::channel());
        let path = home.path().join("lock.temporary");
        let turn = private_file().write(true).open(&path).map_err(EngineError::file("open", path))?;
        let is_held = turn.try_lock().is_err();
        let (address, task) = match owner {
            Owner::Us(lock) => {
                let (address, serving) = serve_here(home, lock, listen().await?, turn, left).await?;
                (address, tokio::spawn(serving))
            }
            Owner::Daemon(address) if is_held => (address, tokio::spawn(stand_by(home, address, turn, left))),
            Owner::Daemon(address) => (address, tokio::spawn(async { Ok(()) })),
        };
        Ok(Self { address, leave, task })
    }

    /// Waits until whatever was served in this process is on disk.
    pub async fn leave(self, summaries: Summaries) {
        // No one listens if another process serves.
        let _ = self.leave.send(summaries);
        if let Ok(Err(error)) = self.task.await {
            output::warn(format!("serving in this process failed: {error:#}"));
        }
    }
}

async fn serve_here(
    home: Home,
    lock: HomeLock,
    listener: TcpListener,
    turn: File,
    left: oneshot::Receiver<Summaries>,
) -> Result<(SocketAddr, impl Future<Output = Result<()>>)> {
    // The terminal belongs to the command.
    logs::to_file(&home, false)?;
    let (daemon, address) = serve::start(home, lock, &listener).await?;
    let engine = &daemon.gateway().engine;
    let (sessions, tasks) = (engine.sessions.clone(), engine.tasks.clone());
    tokio::spawn(async move {
        if left.await == Ok(Summaries::Finish)
            && let Some(running) = sessions.running_compactions()
            && let Ok(interrupted) = serve::stop_signal()
        {
            let _spinner = output::spinner("Finishing a summary; Ctrl-C drops it");
            tokio::select! {
                _ = tokio::time::timeout(SUMMARY_WAIT, running) => {}
                () = interrupted => {}
            }
        }
        tasks.stop();
    });
    Ok((address, async move {
        tersely_server::serve(daemon, listener).await?;
        // Kept to the end of the process, like the lock on the state folder.
        std::mem::forget(turn);
        Ok(())
    }))
}

async fn stand_by(home: Home, address: SocketAddr, turn: File, mut left: oneshot::Receiver<Summaries>) -> Result<()> {
    let turn = tokio::select! {
        turn = tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)) => turn??,
        _ = &mut left => return Ok(()),
    };
    for _ in 0..HANDOVER.1 {
        if let Ok(lock) = home.lock() {
            let listener = serve::listen(&home, Some(address.port())).await?;
            return serve_here(home, lock, listener, turn, left).await?.1.await;
        }
        tokio::time::sleep(HANDOVER.0).await;
    }
    Ok(())
}
