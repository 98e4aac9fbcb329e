//! Calls to providers, over real loopback sockets.

mod calls;
mod forwarding;
mod limits;
mod server;
mod settings;

use std::sync::Arc;

use serde_json::{Value, json};
use tersely_formats::wire::{Delta, Request};
use tersely_models::{ModelError, Models};
use tersely_transcript::Message;

use server::{Answer, Server};

const KEY: &str = "sk-dummy-0123456789";

fn configured(settings: Value) -> Result<Models, ModelError> {
    Models::with_env(serde_json::from_value(settings).unwrap(), &|name| (name == "THE_KEY").then(|| KEY.to_owned()))
}

/// One provider, `p`, at `server`.
fn models(server: &Server, mut provider: Value) -> Models {
    provider["baseUrl"] = format!("{}{}", server.url, provider["baseUrl"].as_str().unwrap_or_default()).into();
    configured(json!({ "mode": "replace", "providers": { "p": provider } })).unwrap()
}

fn hello() -> Request {
    Request { messages: vec![Arc::new(Message::user("hi"))], max_tokens: Some(9000), ..Request::default() }
}

/// Calls `p/m`, and gives the text that was delivered on the way too.
async fn call(models: &Models) -> (Result<Message, ModelError>, String) {
    let mut delivered = String::new();
    let mut deliver = |(Delta::Text(text) | Delta::Thinking(text))| delivered.push_str(&text);
    let reply = models.complete(&models.target("p/m").unwrap(), hello(), &mut deliver).await;
    (reply, delivered)
}
