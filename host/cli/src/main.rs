//! The `tersely` command. Data goes to standard output, and everything else to standard error.

mod agents;
mod attach;
mod chat;
mod client;
mod compact;
mod console;
mod doctor;
mod eval;
mod harness;
mod hook;
mod logs;
mod mcp;
mod output;
mod plugin;
mod port;
mod record;
mod route;
mod run;
mod search;
mod serve;
mod sessions;
mod settings;
mod setup;
mod status;
mod transfer;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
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
    /// Compare providers on your own transcripts: what they lose, cost and take
    Eval(eval::Args),
    /// Run the daemon: the session API, the proxy and the console
    Serve(serve::Args),
    /// Start claude, codex, pi, opencode or any other program behind the proxy
    Run(run::Args),
    /// Put a coding agent behind the proxy for good, in its own settings
    Setup(setup::Args),
    /// Serve recall to an agent, over MCP on standard input and output
    Mcp(mcp::Args),
    /// Stop Claude Code's prompt unless it would reach the daemon; `setup` installs this
    #[command(hide = true)]
    ClaudeHook,
    /// Talk to the configured model in the terminal
    Chat(chat::Args),
    /// Open the daemon's console in a browser, signed in
    Console(console::Args),
    /// Show the daemon, the model and the stores
    Status(status::Args),
    /// List and manage sessions
    Sessions(sessions::Args),
    /// List and delete agents
    Agents(agents::Args),
    /// Search the original text of all sessions, compacted or not
    Search(search::Args),
    /// Take in OpenClaw's sessions and settings, or a transcript file
    Import(transfer::ImportArgs),
    /// Write sessions as files that a file-based OpenClaw or pi opens
    Export(transfer::ExportArgs),
    /// Take a consistent copy of the state folder, also while the daemon runs
    Backup(transfer::BackupArgs),
    /// Check the configuration, the stores, the plugins and the models
    Doctor(doctor::Args),
    /// Write, test and install plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the daemon's log
    Logs(logs::Args),
    /// Print a script that completes these commands in your shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self, home: Home) -> Result<()> {
        match self {
            Self::Compact(args) => compact::run(args, home).await,
            Self::Eval(args) => eval::run(args, home).await,
            Self::Serve(args) => serve::run(args, home).await,
            Self::Console(args) => console::run(args, home).await,
            Self::Run(args) => run::run(args, home).await,
            Self::Setup(args) => setup::run(args, &home),
            Self::Mcp(args) => mcp::run(args, home).await,
            Self::ClaudeHook => hook::run(home).await,
            Self::Chat(args) => chat::run(args, home).await,
            Self::Status(args) => status::run(args, home).await,
            Self::Sessions(args) => sessions::run(args, home).await,
            Self::Agents(args) => agents::run(args, home).await,
            Self::Search(args) => search::run(args, home).await,
            Self::Import(args) => transfer::import(args, home).await,
            Self::Export(args) => transfer::export(args, home).await,
            Self::Backup(args) => transfer::backup(args, home).await,
            Self::Doctor(args) => doctor::run(args, home).await,
            Self::Plugin(command) => plugin::run(command, home).await,
            Self::Logs(args) => logs::run(args, home).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "tersely", &mut script);
                output::print(String::from_utf8(script)?)
            }
        }
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    if !matches!(command, Command::Serve(_) | Command::Run(_) | Command::Mcp(_) | Command::Chat(_)) {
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
