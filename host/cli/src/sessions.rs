//! `tersely sessions`.

use anyhow::Result;
use tersely_gateway::{Home, SessionList, SessionSummary};

use crate::client::Client;
use crate::output::{ago, count, print_json, print_table};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let list: SessionList = Client::with(home, async |client| client.get("/v1/sessions").await).await?;
    if args.json {
        return print_json(&list);
    }
    let line = |SessionSummary { key, row, .. }| {
        vec![key, ago(row.updated_at), row.context_tokens.map(count).unwrap_or_default(), count(row.compaction_count)]
    };
    print_table(&["KEY", "UPDATED", "TOKENS", "COMPACTIONS"], list.sessions.into_iter().map(line))
}
