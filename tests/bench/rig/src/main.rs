//! The parts of the benchmarks that Python is too slow for. Servers print their URL, and the rest JSON.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::serve::ListenerExt;
use clap::Parser;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::json;

const SUMMARY: &str = "## Decisions\n- None\n## Open TODOs\n- None\n## Constraints/Rules\n- None\n\
                       ## Pending user asks\n- None\n## Exact identifiers\n- None";

#[derive(Parser)]
enum Command {
    /// A Chat Completions server that answers at once, or after a delay if the model is `s`
    Model { summary_ms: u64 },
    /// Passes requests on and does nothing else: the floor for a proxy
    Relay { upstream: String },
    /// Times conversations that each start at `kilobytes` and send their whole history
    Load { base_url: String, conversations: usize, kilobytes: usize, requests: usize },
    /// Times synced commits of one 1 kB row: the floor for an append
    Commit { database: PathBuf },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Model { summary_ms } => serve(Router::new().fallback(move |body| answer(body, summary_ms))).await,
        Command::Relay { upstream } => {
            let client = client();
            let relay = move |mut request: Request| {
                *request.uri_mut() = format!("{upstream}{}", request.uri()).parse().expect("a URL");
                let response = client.request(request);
                async { response.await.expect("the model answers") }
            };
            serve(Router::new().fallback(relay)).await
        }
        Command::Load { base_url, conversations, kilobytes, requests } => {
            let started = Instant::now();
            let talks = (0..conversations).map(|number| talk(base_url.clone(), number, kilobytes, requests));
            let times = talks.collect::<tokio::task::JoinSet<_>>().join_all().await;
            report(times.into_iter().collect::<Result<Vec<_>>>()?.concat(), started)
        }
        Command::Commit { database } => {
            let db = rusqlite::Connection::open(database)?;
            db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (text)")?;
            let (started, text) = (Instant::now(), words(1000));
            let commit = |_| {
                let started = Instant::now();
                db.prepare_cached("INSERT INTO rows VALUES (?)")?.execute([&text])?;
                Ok(started.elapsed())
            };
            report((0..300).map(commit).collect::<Result<_>>()?, started)
        }
    }
}

fn words(bytes: usize) -> String {
    "river stone garden window ".chars().cycle().take(bytes).collect()
}

fn client() -> Client<HttpConnector, Body> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    Client::builder(TokioExecutor::new()).build(connector)
}

async fn serve(router: Router) -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    Ok(axum::serve(listener, router.layer(DefaultBodyLimit::disable())).await?)
}

async fn answer(body: Bytes, summary_ms: u64) -> impl axum::response::IntoResponse {
    let holds = |text: &str| memchr::memmem::find(&body, text.as_bytes()).is_some();
    let mut content = words(800);
    if holds(r#""model":"s""#) {
        tokio::time::sleep(Duration::from_millis(summary_ms)).await;
        content = SUMMARY.into();
    }
    let (key, kind) =
        if holds(r#""stream":true"#) { ("delta", "text/event-stream") } else { ("message", "application/json") };
    let reply = json!({
        "choices": [{ "index": 0, key: { "role": "assistant", "content": content }, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": body.len() / 4, "completion_tokens": content.len() / 4 },
    });
    let text = if key == "delta" { format!("data: {reply}\n\ndata: [DONE]\n\n") } else { reply.to_string() };
    ([(CONTENT_TYPE, kind)], text)
}

async fn talk(base_url: String, number: usize, kilobytes: usize, requests: usize) -> Result<Vec<Duration>> {
    let question =
        |turn| json!({ "role": "user", "content": format!("{} {number} {turn} {}", std::process::id(), words(180)) });
    let reply = json!({ "role": "assistant", "content": words(800) });
    let (client, mut times) = (client(), Vec::new());
    let mut history = String::from(r#"{"model":"m","messages":[{"role":"system","content":"Be brief."}"#);
    for turn in 0.. {
        history += &format!(",{}", question(turn));
        if history.len() >= kilobytes * 1000 {
            let request = Request::post(format!("{base_url}/chat/completions"))
                .header(CONTENT_TYPE, "application/json")
                .header(AUTHORIZATION, "Bearer dummy")
                .body(Body::from(format!("{history}]}}")))?;
            let started = Instant::now();
            let response = client.request(request).await?;
            ensure!(response.status().is_success(), "{base_url} answered {}", response.status());
            to_bytes(Body::new(response.into_body()), usize::MAX).await?;
            times.push(started.elapsed());
        }
        if times.len() == requests {
            break;
        }
        history += &format!(",{reply}");
    }
    Ok(times)
}

fn report(mut times: Vec<Duration>, started: Instant) -> Result<()> {
    times.sort();
    let per_second = times.len() as f64 / started.elapsed().as_secs_f64();
    println!("{}", json!({ "ms": times[times.len() / 2].as_secs_f64() * 1000.0, "perSecond": per_second }));
    Ok(())
}
