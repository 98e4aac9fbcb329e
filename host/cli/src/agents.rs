//! `tersely agents`.

use anyhow::Result;
use axum::http::Method;
use serde_json::json;
use tersely_gateway::Home;
use tersely_gateway::status::{AgentStatus, Status};
use tersely_gateway::upkeep::DeletedAgent;

use crate::client::{Client, escape};
use crate::output::{count, print, print_json, print_table, spinner};
use crate::sessions::confirm;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the agents that have a store (the default)
    List,
    /// Move all of an agent's sessions to archive files, and remove its store
    Delete {
        id: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    match args.command.unwrap_or(Command::List) {
        Command::List => list(home, args.json).await,
        Command::Delete { id, yes } => {
            confirm(yes, &format!("Delete the agent {id} and all its sessions?"))?;
            delete(home, &id, args.json).await
        }
    }
}

async fn list(home: Home, json: bool) -> Result<()> {
    let Status { agents, .. } = Client::with(home, async |client| client.get("/v1/status").await).await?;
    if json {
        return print_json(&json!({ "agents": agents }));
    }
    let line = |agent: AgentStatus| {
        vec![agent.id, count(agent.sessions), agent.error.unwrap_or_else(|| agent.store.display().to_string())]
    };
    print_table(&["AGENT", "SESSIONS", "STORE"], agents.into_iter().map(line))
}

async fn delete(home: Home, id: &str, json: bool) -> Result<()> {
    let (path, working) = (format!("/v1/agents/{}", escape(id)), spinner("Archiving"));
    let gone: DeletedAgent = Client::with(home, async |client| client.call(Method::DELETE, &path, &()).await).await?;
    drop(working);
    if json {
        return print_json(&gone);
    }
    print(format!("Deleted the agent {}. Its {} sessions are in {}", gone.id, gone.sessions, gone.archive.display()))
}
