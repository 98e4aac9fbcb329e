//! The context for a caller's own request to a model.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tersely_engine::compact::CompactionResult;
use tersely_engine::context::{ContextOptions, Pipeline};
use tersely_formats::wire::{Api, Tool};
use tersely_transcript::tokens;
use utoipa::ToSchema;

use super::format::Format;
use crate::error::{ApiError, Result};
use crate::extract::{Body, Key, KeyParam};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub(super) struct ContextRequest {
    format: Format,
    /// `provider/id`, whose window the context must fit.
    model: Option<String>,
    /// Bounds the whole context, system prompt and tools included, instead of a model's window.
    budget: Option<u32>,
    /// Counted, and returned first.
    system: Option<String>,
    /// Only counted, unless marked `defer_loading`.
    #[schema(value_type = Option<Vec<Object>>)]
    tools: Option<Vec<Value>>,
    /// Show the context as it is: compact nothing and store nothing.
    peek: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ContextResult {
    #[schema(value_type = Vec<Object>)]
    messages: Box<RawValue>,
    /// In the Anthropic format, which keeps it apart from the messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    system: Option<Box<RawValue>>,
    tokens: u32,
    /// The compaction that this request had to wait for, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    compaction: Option<CompactionResult>,
}

/// Get messages that fit, compacting first if they must be.
#[utoipa::path(post, path = "/v1/sessions/{key}/context", params(KeyParam), request_body = ContextRequest, responses((status = OK, body = ContextResult)))]
pub(super) async fn prepare(
    State(pipeline): State<Pipeline>,
    Key(key): Key,
    Body(request): Body<ContextRequest>,
) -> Result<Json<ContextResult>> {
    let ContextRequest { format, model, budget, system, tools, peek } = request;
    let loaded = tools.into_iter().flatten().filter(|tool| !tokens::is_deferred(tool));
    let tools = loaded.map(Tool::try_from).collect::<std::result::Result<_, _>>().map_err(ApiError::invalid)?;
    let context = pipeline.context(&key, ContextOptions { model, budget, system, tools, peek }).await?;
    let messages = context.messages();
    let encoded = Api::from(format).encode_context(&messages);
    let text = |part| to_raw_value(&part).expect("keys are strings");
    Ok(Json(ContextResult {
        messages: text(encoded.messages),
        system: encoded.system.map(text),
        tokens: context.tokens,
        compaction: context.compaction,
    }))
}
