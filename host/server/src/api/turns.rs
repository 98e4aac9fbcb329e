//! Turns, answered whole or as server-sent events.

use std::num::NonZeroU32;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tersely_engine::session::Sessions;
use tersely_formats::wire::Api;
use tersely_gateway::turn::{Input, Turn, TurnEvent, TurnResult, Turns};
use tersely_transcript::{Content, Message, Origin, Role};
use tokio_stream::wrappers::UnboundedReceiverStream;
use utoipa::ToSchema;

use crate::error::{ApiError, ErrorBody, Result};
use crate::extract::{Body, Key, KeyParam};

/// Give either `message` or `toolResults`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct TurnRequest {
    /// Text, or a list of Chat Completions content parts.
    message: Option<Value>,
    tool_results: Option<Vec<ToolResult>>,
    /// The session keeps it until it is given again.
    system: Option<String>,
    /// In any of the three APIs' spellings. The session keeps them until they are given again.
    #[schema(value_type = Option<Vec<Object>>)]
    tools: Option<Vec<Value>>,
    /// `provider/id`, for this request only.
    model: Option<String>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_tokens: Option<NonZeroU32>,
    /// No person sent the message, so it does not keep the session fresh.
    heartbeat: bool,
    /// A request that is sent again with the same key is stored and answered once.
    idempotency_key: Option<String>,
    /// After a reconnect, the transcript that you have on screen: it puts off a daily or idle reset, once.
    session_id: Option<String>,
    /// Answer with server-sent events, as `Accept: text/event-stream` does.
    stream: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct ToolResult {
    /// The call's.
    #[serde(alias = "toolCallId", alias = "tool_call_id")]
    id: String,
    /// Text, a list of Chat Completions content parts, or any other JSON.
    content: Value,
    is_error: Option<bool>,
}

fn content(value: Value) -> Result<Content> {
    // A part holds its payload under the name of its type, which a tool's own list of objects does not.
    let is_part = |part: &Value| match part["type"].as_str() {
        Some("text") => part["text"].is_string(),
        Some(kind @ ("image_url" | "input_audio" | "file")) => part[kind].is_object(),
        _ => false,
    };
    let is_parts = |parts: &Vec<Value>| !parts.is_empty() && parts.iter().all(is_part);
    if !value.is_string() && !value.as_array().is_some_and(is_parts) {
        return Ok(value.to_string().into());
    }
    let decoded = Api::OpenAiCompletions.decode_messages(&json!([{ "role": "user", "content": value }]));
    Ok(decoded.map_err(ApiError::invalid)?.pop().unwrap_or_default().content)
}

impl TurnRequest {
    fn into_turn(self, headers: &HeaderMap) -> Result<Turn> {
        let result = |result: ToolResult| {
            let message = Message::new(Role::ToolResult, content(result.content)?);
            Ok(Message { tool_call_id: Some(result.id), is_error: result.is_error, ..message })
        };
        let input = match (self.message, self.tool_results) {
            (Some(message @ (Value::String(_) | Value::Array(_))), None) => {
                let written_by = self.heartbeat.then_some(Origin::Harness);
                Input::Message(Box::new(Message { written_by, ..Message::new(Role::User, content(message)?) }))
            }
            (None, Some(results)) if !results.is_empty() => {
                Input::ToolResults(results.into_iter().map(result).collect::<Result<_>>()?)
            }
            _ => return Err(ApiError::invalid("give either `message`, as text or a list of parts, or `toolResults`")),
        };
        let from_header = headers.get("idempotency-key").and_then(|value| value.to_str().ok()).map(str::to_owned);
        let Self { system, tools, model, max_tokens, idempotency_key, session_id: resumes, .. } = self;
        let max_tokens = max_tokens.map(u32::from);
        Ok(Turn { input, system, tools, model, max_tokens, resumes, idempotency_key: idempotency_key.or(from_header) })
    }
}

/// Run a turn.
///
/// A stream has `text` and `thinking` events, and ends with `done`, which holds the result, or `error`.
#[utoipa::path(post, path = "/v1/sessions/{key}/turns", params(KeyParam), request_body = TurnRequest,
    responses((status = OK, content((TurnResult = "application/json"), (String = "text/event-stream")))))]
pub(super) async fn take(
    State(turns): State<Turns>,
    Key(key): Key,
    headers: HeaderMap,
    Body(request): Body<TurnRequest>,
) -> Result<Response> {
    let accepts_stream =
        headers.get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/event-stream"));
    if !request.stream && !accepts_stream {
        return Ok(Json(turns.queue(&key, request.into_turn(&headers)?, None).await?.await?).into_response());
    }
    let (sender, deltas) = tokio::sync::mpsc::unbounded_channel();
    let turn = turns.queue(&key, request.into_turn(&headers)?, Some(sender)).await?;
    let deltas = UnboundedReceiverStream::new(deltas).map(|delta| {
        let name = if matches!(delta, TurnEvent::Text { .. }) { "text" } else { "thinking" };
        Event::default().event(name).json_data(delta)
    });
    let end = stream::once(async {
        match turn.await {
            Ok(result) => Event::default().event("done").json_data(result),
            Err(error) => Event::default().event("error").json_data(ErrorBody { error: error.into() }),
        }
    });
    Ok(Sse::new(deltas.chain(end)).keep_alive(KeepAlive::default()).into_response())
}

/// End the session's turns and compactions, running or waiting. What they stored stays.
#[utoipa::path(post, path = "/v1/sessions/{key}/abort", params(KeyParam), responses((status = OK, body = Object)))]
pub(super) async fn abort(State(sessions): State<Sessions>, Key(key): Key) -> Result<Json<Value>> {
    sessions.get(&key).await?.abort();
    Ok(Json(json!({})))
}
