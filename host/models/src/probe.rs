//! Asks a running server what window it gives a model.
//!
//! Only the window in use counts. The length that a model was trained for, which llama.cpp and
//! Ollama also report, is often many times larger.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tersely_formats::wire::Api;

use crate::reply::read_up_to;
use crate::{Target, catalogue};

const TIMEOUT: Duration = Duration::from_millis(1500);
/// OpenRouter's list of models is about a megabyte.
const MAX_BYTES: usize = 16 << 20;
/// As vLLM, OpenRouter, Groq, Mistral and Anthropic name the window in their lists of models.
const WINDOW_KEYS: [&str; 5] =
    ["max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens"];

#[derive(Debug, Clone, Copy)]
pub struct Served {
    pub window: u32,
    pub max_output: Option<u32>,
}

/// Of the hosts in the catalogue only Anthropic lists windows, which serves for models newer than the catalogue.
pub fn can_tell(target: &Target) -> bool {
    let is_new_claude = || target.api() == Api::AnthropicMessages && catalogue::listing(target).is_none();
    !catalogue::covers(target.provider.address.host()) || (is_new_claude() && target.has_key())
}

pub async fn ask(target: &Target) -> Option<Served> {
    let (client, address, id) = (target.provider.client().ok()?, &target.provider.address, target.id());
    let ask = async |request: RequestBuilder| -> Option<Value> {
        let response = request.headers(target.headers().ok()?).timeout(TIMEOUT).send().await.ok()?;
        serde_json::from_slice(&read_up_to(response.error_for_status().ok()?, MAX_BYTES).await).ok()
    };
    let llama_cpp =
        async { size(&ask(client.get(address.beside_api("/props"))).await?["default_generation_settings"]["n_ctx"]) };
    let ollama = async {
        let running = ask(client.get(address.beside_api("/api/ps"))).await?;
        let is_it = |model: &&Value| {
            model["name"].as_str().is_some_and(|name| name == id || name.strip_suffix(":latest") == Some(id))
        };
        if let Some(loaded) =
            running["models"].as_array()?.iter().find(is_it).and_then(|model| size(&model["context_length"]))
        {
            return Some(loaded);
        }
        let shown = ask(client.post(address.beside_api("/api/show")).json(&json!({ "model": id }))).await?;
        shown["parameters"].as_str()?.lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok())
    };
    let listed = async {
        let mut url = address.versioned(target.api(), "/models");
        let is_anthropic = target.api() == Api::AnthropicMessages;
        if is_anthropic {
            // A page holds 20 models unless more are asked for.
            url.query_pairs_mut().append_pair("limit", "1000");
        }
        let list = ask(client.get(url)).await?;
        let model = list["data"].as_array()?.iter().find(|model| model["id"] == id)?;
        let window = WINDOW_KEYS.into_iter().find_map(|key| size(&model[key]))?;
        let own_key = if is_anthropic { "max_tokens" } else { "max_completion_tokens" };
        let max_output = size(&model["top_provider"]["max_completion_tokens"]).or(size(&model[own_key]));
        Some(Served { window, max_output })
    };
    if catalogue::covers(address.host()) {
        return listed.await;
    }
    let (llama_cpp, ollama, listed) = tokio::join!(llama_cpp, ollama, listed);
    llama_cpp.or(ollama).filter(|&window| window > 0).map(|window| Served { window, max_output: None }).or(listed)
}

fn size(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok().filter(|&size| size > 0)
}
