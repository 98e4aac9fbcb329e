//! The `tersely` command. Data goes to standard output, and everything else to standard error.

mod client;
mod compact;
mod logs;
mod output;
mod plugin;
mod search;
mod serve;
mod sessions;
mod status;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tersely_gateway::Home;

/// Keeps LLM agents' sessions, and compacts their context as it nears the model's window.
///
/// State lives in $TERSELY_HOME, or ~/.tersely.
#[derive(Parser)]
#[command(name = "tersely", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compact a transcript file; needs no daemon and no key
    Compact(compact::Args),
    /// Run the daemon: the session API, the proxy and the console
    Serve(serve::Args),
    /// Show the daemon, the model and the stores
    Status(status::Args),
    /// List and manage sessions
    Sessions(sessions::Args),
    /// Search the original text of all sessions, compacted or not
    Search(search::Args),
    /// Write, test and install plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the daemon's log
    Logs(logs::Args),
}

impl Command {
    async fn run(self, home: Home) -> Result<()> {
        match self {
            Self::Compact(args) => compact::run(args, home).await,
            Self::Serve(args) => serve::run(args, home).await,
            Self::Status(args) => status::run(args, home).await,
            Self::Sessions(args) => sessions::run(args, home).await,
            Self::Search(args) => search::run(args, home).await,
            Self::Plugin(command) => plugin::run(command, home).await,
            Self::Logs(args) => logs::run(args, home).await,
        }
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    if !matches!(command, Command::Serve(_)) {
        logs::warnings_to_stderr();
    }
    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let done = runtime.block_on(command.run(Home::from_env()?));
        // Every write has been awaited; a plugin that is still compiling need not be.
        runtime.shutdown_background();
        done
    };
    run().map_or_else(|error| output::report(&error), |()| ExitCode::SUCCESS)
}
