//! Asks a running server what window it gives a model.
//!
//! Only the window in use counts. The length that a model was trained for, which llama.cpp and
//! Ollama also report, is often many times larger.

use std::time::Duration;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::Target;
use crate::limits::Listing;
use crate::reply::read_up_to;

const TIMEOUT: Duration = Duration::from_millis(1500);
/// OpenRouter's list of models is about a megabyte.
const MAX_BYTES: usize = 16 << 20;
/// As vLLM, OpenRouter, Groq, Mistral and Anthropic name the window in their lists of models.
const WINDOW_KEYS: [&str; 5] =
    ["max_model_len", "context_length", "context_window", "max_context_length", "max_input_tokens"];

pub async fn listing(target: &Target) -> Option<Listing> {
    let (client, address, id) = (target.provider.client().ok()?, &target.provider.address, target.id());
    let ask = async |request: RequestBuilder| -> Option<Value> {
        let response = request.headers(target.credentials().ok()?).timeout(TIMEOUT).send().await.ok()?;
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
        let list = ask(client.get(address.versioned(target.api(), "/models"))).await?;
        let model = list["data"].as_array()?.iter().find(|model| model["id"] == id)?;
        let window = WINDOW_KEYS.into_iter().find_map(|key| size(&model[key]))?;
        let max_output =
            size(&model["top_provider"]["max_completion_tokens"]).or(size(&model["max_completion_tokens"]));
        Some(Listing { window, max_output })
    };
    let (llama_cpp, ollama, listed) = tokio::join!(llama_cpp, ollama, listed);
    llama_cpp.or(ollama).filter(|&window| window > 0).map(|window| Listing { window, max_output: None }).or(listed)
}

fn size(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok().filter(|&size| size > 0)
}
