//! The three model APIs on the wire.

mod classify;
mod fidelity;
mod histories;
mod hygiene;
mod inbound;
mod round_trip;
mod streams;
mod thinking;

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use tersely_formats::wire::{Api, Request};
use tersely_transcript::Message;

const CHAT: Api = Api::OpenAiCompletions;
const ANTHROPIC: Api = Api::AnthropicMessages;
const RESPONSES: Api = Api::OpenAiResponses;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn shared(messages: Vec<Message>) -> Vec<Arc<Message>> {
    messages.into_iter().map(Arc::new).collect()
}

fn decode(api: Api, json: &Value) -> Vec<Arc<Message>> {
    shared(api.decode_messages(json).unwrap())
}

fn request(messages: &[Arc<Message>]) -> Request {
    Request { provider: "p".into(), model: "m".into(), messages: messages.to_vec(), ..Request::default() }
}

fn body(api: Api, request: &Request) -> Value {
    serde_json::from_slice(&api.encode_request(request)).unwrap()
}

fn context(api: Api, messages: &[Arc<Message>]) -> Value {
    serde_json::json!(api.encode_context(messages))
}

fn list(body: &Value) -> &Vec<Value> {
    body.get("input").unwrap_or(&body["messages"]).as_array().unwrap()
}

fn roles(body: &Value) -> Vec<&str> {
    list(body).iter().map(|item| item["role"].as_str().or(item["type"].as_str()).unwrap()).collect()
}
