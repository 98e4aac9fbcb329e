//! `tersely search`.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tersely_engine::history::SearchHit;
use tersely_gateway::Home;

use crate::client::{Client, escape};
use crate::output::{print, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Plain text, in any script
    #[arg(required = true)]
    words: Vec<String>,
    /// Search only this session
    #[arg(long)]
    key: Option<String>,
    /// The most hits to show
    #[arg(long, default_value_t = 20)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, Deserialize)]
struct Found {
    hits: Vec<SearchHit>,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let (query, key) = (escape(&args.words.join(" ")), escape(&args.key.unwrap_or_default()));
    let path = format!("/v1/search?q={query}&key={key}&limit={}", args.limit);
    let found: Found = Client::with(home, async |client| client.get(&path).await).await?;
    if args.json {
        return print_json(&found);
    }
    if found.hits.is_empty() {
        eprintln!("Nothing matches.");
    }
    found
        .hits
        .iter()
        .try_for_each(|hit| print(format!("{} [{}] {:?}\n  {}", hit.key, hit.entry_id, hit.role, hit.snippet)))
}
