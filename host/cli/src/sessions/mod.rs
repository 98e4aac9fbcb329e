//! `tersely sessions`. With `--json`, each command prints the API's answer as it is.

mod call;
mod change;
mod cleanup;
mod read;

use anyhow::Result;
use tersely_engine::compact::CompactOptions;
use tersely_gateway::Home;

use self::call::Call;
use crate::output::hinted;

pub use change::confirm;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    list: read::ListArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List sessions, pinned first and then newest first (the default)
    List(read::ListArgs),
    /// Show a session's model, context use and settings
    Show { key: String },
    /// Print a session's newest entries
    History(read::HistoryArgs),
    /// List a session's branches
    Branches { key: String },
    /// List a session's compactions
    Checkpoints { key: String },
    /// Compact a session now
    Compact {
        key: String,
        /// What the summary should dwell on
        #[arg(long, visible_alias = "focus", value_name = "TEXT")]
        instructions: Option<String>,
        /// Who writes the summary: a plugin's id, a .wasm file, or summarizeInStages
        #[arg(long, value_name = "ID|FILE.wasm")]
        provider: Option<String>,
        /// Print the summary, and store nothing
        #[arg(long)]
        preview: bool,
    },
    /// Revoke the compaction in force
    Undo { key: String },
    /// Go back to just before a compaction; what came later stays as a branch
    Restore { key: String, checkpoint: String },
    /// Go on from an earlier entry, or from the end of another branch
    Rewind {
        key: String,
        entry: String,
        /// Tell the model what happened on the branch that is left
        #[arg(long)]
        summarize: bool,
    },
    /// Start a new session as a copy of this one, and print its key
    Fork(change::ForkArgs),
    /// Start a session afresh; its history stays searchable
    Reset { key: String },
    /// Change a session's label, model or toggles, or pin it
    Set(change::SetArgs),
    /// Hide sessions from the list until a person writes again
    Archive {
        #[arg(required = true)]
        keys: Vec<String>,
        /// Show them again
        #[arg(long)]
        undo: bool,
    },
    /// Move sessions out of the store, into compressed files that `tersely import` reads
    Delete {
        #[arg(required = true)]
        keys: Vec<String>,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Apply the limits of age, count and disk now
    Cleanup(cleanup::Args),
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    if args.command.is_some() && args.list != read::ListArgs::default() {
        return Err(hinted("a filter stands before the subcommand", "put its options after it"));
    }
    let call = Call { home, json: args.json };
    match args.command.unwrap_or(Command::List(args.list)) {
        Command::List(args) => call.list(args).await,
        Command::Show { key } => call.show(&key).await,
        Command::History(args) => call.history(args).await,
        Command::Branches { key } => call.branches(&key).await,
        Command::Checkpoints { key } => call.checkpoints(&key).await,
        Command::Compact { key, instructions, provider, preview } => {
            let provider = provider.as_deref().map(crate::compact::absolute_provider).transpose()?;
            call.compact(&key, CompactOptions { instructions, provider, preview, ..CompactOptions::default() }).await
        }
        Command::Undo { key } => call.undo(&key).await,
        Command::Restore { key, checkpoint } => call.restore(&key, &checkpoint).await,
        Command::Rewind { key, entry, summarize } => call.rewind(&key, &entry, summarize).await,
        Command::Fork(args) => call.fork(args).await,
        Command::Reset { key } => call.reset(&key).await,
        Command::Set(args) => call.set(args).await,
        Command::Archive { keys, undo } => call.archive(&keys, !undo).await,
        Command::Delete { keys, yes } => call.delete(&keys, yes).await,
        Command::Cleanup(args) => call.cleanup(args).await,
    }
}
