//! `tersely claude-hook`: Claude Code runs it before it sends a prompt, and sends nothing if it fails.
//!
//! Claude Code goes on when an MCP server fails to start. It would then retry for minutes with no word of the cause,
//! or give its key to whoever has the port.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tersely_gateway::Home;
use tersely_gateway::config::Config;

use crate::harness::{Harness, Site, claude};
use crate::output::{hinted, print_json};
use crate::port::{self, Holder};
use crate::record::Record;
use crate::route::Proxy;
use crate::settings::Files;

/// Claude Code starts `tersely mcp` at about the same time.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_millis(50);

pub async fn run(home: Home) -> Result<()> {
    let Some(route) = claude::route_in_force() else { return Ok(()) };
    if !claude::is_served_by_run(&route) {
        wait_for_daemon(&home, route.address).await?;
    }
    // A running daemon keeps its last good configuration, so a typo need not stop the user's work.
    let Ok((proxy, files)) = without_set_up(&home, route.address) else { return Ok(()) };
    match claude::compare_with_shell(&Site { home: &home, proxy: &proxy, files: &files }, &route)? {
        Some(warning) => print_json(&json!({ "systemMessage": warning })),
        None => Ok(()),
    }
}

fn without_set_up(home: &Home, address: SocketAddr) -> Result<(Proxy, Files)> {
    let mut files = Files::default();
    Record::read(home, Harness::Claude)?.undo(&mut files)?;
    Ok((Proxy::new(Config::load(home)?, address, None)?, files))
}

async fn wait_for_daemon(home: &Home, address: SocketAddr) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        match port::holder(home, address)? {
            Holder::Daemon => return Ok(()),
            Holder::Wrong(conflict) => return Err(conflict.error(home)),
            Holder::Nobody => drop(Config::load(home)?),
            Holder::Unknown => {}
        }
        tokio::time::sleep(RETRY).await;
    }
    Err(hinted(
        format!("Tersely's daemon has not started at {address}"),
        "reconnect `tersely` in /mcp, or run `tersely serve`; `tersely doctor` may tell why",
    ))
}
