//! `tersely mcp`: recall over MCP's standard input and output, for an agent to start.
//!
//! It passes each message to the daemon's `/mcp`, so no agent's settings hold the token. If no daemon
//! is running it serves as one, so an agent that has been set up needs nothing started first.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::http::{Method, Request, header};
use serde_json::{Value, json};
use tersely_gateway::Home;
use tersely_gateway::config::Config;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::task::JoinSet;

use crate::attach::{Attached, Summaries};
use crate::client::{self, Client};
use crate::route::{Proxy, variable};
use crate::{output, serve};

/// The name that `tersely run --session` gave, for the routes of pi's and opencode's scripts.
pub const SESSION_VARIABLE: &str = "TERSELY_SESSION";
const PARSE_ERROR: i32 = -32700;
const METHOD_NOT_FOUND: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;

#[derive(clap::Args)]
pub struct Args {
    /// The address that the agent's base URL names; fail unless the daemon is, or can be, there
    #[arg(long, value_name = "IP:PORT")]
    at: Option<SocketAddr>,
}

struct Bridge {
    client: Client,
    proxy: Proxy,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let stop = serve::stop_signal()?;
    let (daemon, bridge) = match start(&home, args.at).await {
        Ok(started) => started,
        Err(error) => {
            tokio::select! {
                _ = refuse(&error) => {}
                () = stop => {}
            }
            return Err(error);
        }
    };
    let (done, summaries) = tokio::select! {
        done = bridge.serve() => (done, Summaries::Finish),
        () = stop => (Ok(()), Summaries::Drop),
    };
    daemon.leave(summaries).await;
    done
}

async fn start(home: &Home, address: Option<SocketAddr>) -> Result<(Attached, Arc<Bridge>)> {
    let config = Config::load(home)?;
    let daemon = match address {
        Some(address) => Attached::at(home, address).await?,
        None => Attached::to(home).await?,
    };
    let client = Client::of_daemon(home, daemon.address)?;
    let proxy = Proxy::new(config, daemon.address, variable(SESSION_VARIABLE))?;
    Ok((daemon, Arc::new(Bridge { client, proxy })))
}

/// An agent hides a server's standard error, but shows the answer to its handshake.
async fn refuse(error: &anyhow::Error) -> Result<()> {
    if std::io::stdin().is_terminal() {
        return Ok(());
    }
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let message: Value = serde_json::from_str(&line).unwrap_or_default();
        let Some(id) = message.get("id") else { continue };
        // Told that this method is missing, a client tries `initialize`. After another error, Codex shows neither.
        let is_probe = message["method"] == "server/discover";
        let code = if is_probe { METHOD_NOT_FOUND } else { INTERNAL_ERROR };
        writeln!(std::io::stdout(), "{}", failure(id, code, output::explain(error)))?;
        if !is_probe {
            break;
        }
    }
    Ok(())
}

fn failure(id: &Value, code: i32, message: String) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

impl Bridge {
    async fn serve(self: Arc<Self>) -> Result<()> {
        let (mut lines, mut calls) = (BufReader::new(tokio::io::stdin()).lines(), JoinSet::new());
        while let Some(line) = lines.next_line().await? {
            while calls.try_join_next().is_some() {}
            let bridge = self.clone();
            calls
                .spawn(async move { bridge.answer(&line).await.map(|answer| writeln!(std::io::stdout(), "{answer}")) });
        }
        calls.join_all().await;
        Ok(())
    }

    /// None for a message that is no request. The daemon keeps nothing between calls, so it needs none of those.
    async fn answer(&self, line: &str) -> Option<Value> {
        let message: Value = match serde_json::from_str(line) {
            Ok(message) => message,
            Err(_) if line.trim().is_empty() => return None,
            Err(cause) => return Some(failure(&Value::Null, PARSE_ERROR, cause.to_string())),
        };
        let (id, method) = (message.get("id")?, message["method"].as_str()?);
        if method == "tersely/route" {
            return Some(json!({ "jsonrpc": "2.0", "id": id, "result": self.route(&message["params"]) }));
        }
        let answer = self.forward(method, &message).await;
        Some(answer.unwrap_or_else(|error| failure(id, INTERNAL_ERROR, format!("{error:#}"))))
    }

    fn route(&self, asked: &Value) -> Option<Value> {
        let route = self.proxy.route(asked["baseUrl"].as_str(), asked["provider"].as_str()?)?;
        let (compacts, no_proxy) = (self.proxy.compacts(&route), self.proxy.no_proxy(variable));
        Some(json!({ "baseUrl": route.to_string(), "compacts": compacts, "noProxy": no_proxy }))
    }

    async fn forward(&self, method: &str, message: &Value) -> Result<Value> {
        let mut request = Request::builder()
            .method(Method::POST)
            .header(header::ACCEPT, "application/json, text/event-stream")
            .header(header::CONTENT_TYPE, "application/json");
        // Over HTTP, these parts of a message are repeated in headers.
        let repeated = [
            ("mcp-method", Some(method)),
            ("mcp-name", message["params"]["name"].as_str()),
            ("mcp-protocol-version", message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str()),
        ];
        for (name, value) in repeated.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            request = request.header(name, value);
        }
        let response = self.client.fetch(request, "/mcp", message.to_string().into()).await?;
        let status = response.status();
        let answer = client::json::<Value>(response.into_body()).await.ok();
        answer
            .filter(|answer| answer["id"] == message["id"])
            .ok_or_else(|| anyhow::anyhow!("the daemon answered {status}"))
    }
}
