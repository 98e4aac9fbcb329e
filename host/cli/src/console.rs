//! `tersely console`. The link holds a one-time code, so the token is in no history or process list.

use std::time::Duration;

use anyhow::Result;
use axum::http::Method;
use tersely_gateway::Home;
use tersely_server::SignInCode;

use crate::client::Client;
use crate::output::{hinted, print};

/// A launcher that is still running after this long has become the browser.
const LAUNCH: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Print the link instead of opening a browser
    #[arg(long)]
    print: bool,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let sign_in = Client::with(home, async |client| {
        let absent = || hinted("no daemon is running", "start one with `tersely serve`, then run this again");
        let address = client.daemon().ok_or_else(absent)?;
        let SignInCode { code } = client.call(Method::POST, "/v1/sign-in/codes", &()).await?;
        Ok((format!("http://{address}/"), code))
    });
    let (page, code) = sign_in.await?;
    let link = format!("{page}#code={code}");
    if !args.print && open::that_detached_with_timeout(&link, LAUNCH).is_ok() {
        eprintln!("Opened {page} in your browser. If nothing appears, run `tersely console --print`.");
        return Ok(());
    }
    eprintln!("Open this link in a browser. It works once, within two minutes.");
    print(link)
}
