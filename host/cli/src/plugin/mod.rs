//! `tersely plugin`: from a new project to an installed component.

mod build;
mod config;
mod dev;
mod embedded;
mod install;
mod language;
mod list;
mod load;
mod new;
mod test;
mod text;

use anyhow::Result;
use tersely_gateway::Home;

use self::load::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a project in Rust, Python, JavaScript or C
    New(new::Args),
    /// Build a project into its plugin.wasm
    Build(build::Args),
    /// Build a project and try it on a transcript, at each save
    Dev(dev::Args),
    /// Check a plugin's answers on awkward transcripts
    Test(Target),
    /// Show what a plugin exports, the grants that it needs, and its errors and log
    Inspect {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        format: list::Format,
    },
    /// Install or update a plugin; a running daemon takes it up at once
    Install(install::Args),
    /// List the installed plugins
    List(list::Format),
    /// Remove a plugin and its grants
    Remove { id: String },
}

pub async fn run(command: Command, home: Home) -> Result<()> {
    match command {
        Command::New(args) => new::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Dev(args) => dev::run(&args, &home).await,
        Command::Test(target) => test::run(&target, &home).await,
        Command::Inspect { target, format } => list::inspect(&target, &format, &home).await,
        Command::Install(args) => install::install(&args, &home).await,
        Command::List(format) => list::list(&format, &home).await,
        Command::Remove { id } => install::remove(&id, &home).await,
    }
}
