//! `tersely status`.

use anyhow::Result;
use tersely_gateway::Home;
use tersely_gateway::status::Status;

use crate::client::Client;
use crate::output::{count, print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let (status, daemon) =
        Client::with(home, async |client| Ok((client.get::<Status>("/v1/status").await?, client.daemon()))).await?;
    if args.json {
        return print_json(&status);
    }
    let daemon = daemon
        .map_or("not running; start it with `tersely serve`".into(), |address| format!("running at http://{address}"));
    let model = match (&status.model, status.window) {
        (None, _) => "none; set `agents.defaults.model` to run turns".into(),
        (Some(model), None) => format!("{model}, window unknown"),
        (Some(model), Some(window)) => format!("{model}, window {} (from {})", count(window), status.window_source),
    };
    print(format!("Tersely   {}\nDaemon    {daemon}\nState     {}", status.version, status.home.display()))?;
    print(format!("Model     {model}\nProvider  {}", status.provider))?;
    for agent in status.agents {
        let state =
            agent.error.unwrap_or_else(|| format!("{} sessions in {}", count(agent.sessions), agent.store.display()));
        print(format!("Agent     {}: {state}", agent.id))?;
    }
    Ok(())
}
