//! `tersely serve`.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tersely_gateway::config::Config;
use tersely_gateway::{Gateway, Home, HomeLock, Role};
use tersely_server::Daemon;
use tokio::net::TcpListener;

use crate::client::{Owner, claim};
use crate::logs;
use crate::output::hinted;

#[derive(clap::Args)]
pub struct Args {
    /// The port, in place of `gateway.port` (7433); 0 takes any free one
    #[arg(long)]
    port: Option<u16>,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let lock = match claim(&home).await? {
        Owner::Us(lock) => lock,
        Owner::Daemon(address) => {
            let problem = format!("a daemon is already running on {} at http://{address}", home.path().display());
            return Err(hinted(problem, "use that one, stop it, or set TERSELY_HOME to another folder"));
        }
    };
    logs::to_file(&home, true)?;
    let stop = stop_signal()?;
    // A client that waits for the port reads the token next.
    home.token()?;
    let listener = listen(&home, args.port).await?;
    let token = home.path().join("token");
    let (daemon, address) = start(home, lock, &listener).await?;
    tracing::info!("listening on http://{address}; the token is in {}", token.display());
    let stopping = daemon.gateway().engine.tasks.clone();
    tokio::spawn(async move {
        stop.await;
        stopping.stop();
    });
    tersely_server::serve(daemon, listener).await?;
    tracing::info!("stopped");
    Ok(())
}

/// Opens this port, or else the configured one.
pub async fn listen(home: &Home, port: Option<u16>) -> Result<TcpListener> {
    let server = Config::load(home)?.gateway;
    let wanted = SocketAddr::new(server.bind, port.unwrap_or(server.port));
    TcpListener::bind(wanted).await.map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => {
            hinted(format!("port {} is already in use", wanted.port()), "choose another with --port")
        }
        _ => hinted(
            format!("cannot listen on {wanted}: {cause}"),
            "check `gateway.bind`, or choose another port with --port",
        ),
    })
}

/// Opens the gateway, and tells other commands where to find it.
pub async fn start(home: Home, lock: HomeLock, listener: &TcpListener) -> Result<(Daemon, SocketAddr)> {
    let config = Config::load(&home)?;
    let daemon = Daemon::start(Gateway::open(home, config, Role::Daemon(lock)).await?).await;
    let address = reachable(listener.local_addr()?);
    daemon.gateway().home.announce(address)?;
    Ok((daemon, address))
}

/// The address at which this machine reaches a listener.
pub fn reachable(listener: SocketAddr) -> SocketAddr {
    if listener.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listener.port()).into() } else { listener }
}

/// Listens from now on, so that a signal during start-up is not lost.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
