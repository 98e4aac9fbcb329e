//! Finds out who is at the address that an agent's settings name, and sends nothing there.
//!
//! The lock on the state folder is the proof: whoever holds it has announced the address that it listens at.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::Result;
use tersely_engine::EngineError;
use tersely_gateway::Home;

use crate::output::hinted;

const CONNECT_WAIT: Duration = Duration::from_secs(1);

pub enum Holder {
    /// This state folder's daemon.
    Daemon,
    Nobody,
    /// A command has the state folder, and may be about to listen.
    Unknown,
    Wrong(Conflict),
}

/// Why an agent cannot reach the daemon at the address that it calls.
#[derive(Clone, Copy)]
pub enum Conflict {
    OtherProgram { called: SocketAddr },
    DaemonElsewhere { called: SocketAddr, daemon: SocketAddr },
}

pub fn holder(home: &Home, called: SocketAddr) -> Result<Holder> {
    let unless_taken = |holder| match TcpStream::connect_timeout(&called, CONNECT_WAIT) {
        Ok(_) => Holder::Wrong(Conflict::OtherProgram { called }),
        Err(_) => holder,
    };
    Ok(match (home.lock(), home.address()) {
        (Ok(_lock), _) => unless_taken(Holder::Nobody),
        (Err(EngineError::Locked(_)), None) => Holder::Unknown,
        (Err(EngineError::Locked(_)), Some(daemon)) if daemon == called => Holder::Daemon,
        (Err(EngineError::Locked(_)), Some(daemon)) => {
            unless_taken(Holder::Wrong(Conflict::DaemonElsewhere { called, daemon }))
        }
        (Err(error), _) => return Err(error.into()),
    })
}

impl Conflict {
    pub fn problem(self) -> String {
        match self {
            Self::OtherProgram { called } => format!("another program holds {called}, and would get the agent's key"),
            Self::DaemonElsewhere { called, daemon } => {
                format!("the agent calls {called}, but Tersely's daemon is at {daemon}")
            }
        }
    }

    pub fn hint(self, home: &Home) -> String {
        let (first, port) = match self {
            Self::OtherProgram { .. } => ("stop that program", "a free port".to_owned()),
            Self::DaemonElsewhere { daemon, .. } => {
                ("end the `tersely serve` or `tersely run` that is there", daemon.port().to_string())
            }
        };
        format!("{first}, or set `gateway.port` to {port} in {} and run `tersely setup` again", home.config().display())
    }

    pub fn error(self, home: &Home) -> anyhow::Error {
        hinted(self.problem(), self.hint(home))
    }
}
