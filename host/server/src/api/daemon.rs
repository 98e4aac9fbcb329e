//! The daemon as a whole.

use axum::Json;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tersely_gateway::Status;
use tokio_stream::wrappers::BroadcastStream;

use crate::Shared;
use crate::error::Result;

/// Report the model, its window, the stores and the counters.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
pub(super) async fn status(State(gateway): State<Shared>) -> Result<Json<Status>> {
    Ok(Json(gateway.status().await?))
}

/// List the plugins, with their exports, grants, calls, errors and logs.
#[utoipa::path(get, path = "/v1/plugins", responses((status = OK, body = Object)))]
pub(super) async fn plugins(State(gateway): State<Shared>) -> Json<Value> {
    Json(json!({ "plugins": gateway.plugin_reports() }))
}

/// Take up the configuration and the plugins now, rather than within a second.
#[utoipa::path(post, path = "/v1/reload", responses((status = OK, body = Status)))]
pub(super) async fn reload(State(gateway): State<Shared>) -> Result<Json<Status>> {
    gateway.reload().await?;
    status(State(gateway)).await
}

/// Follow changes as server-sent events, each a JSON object with a `type`.
///
/// The first is `ready`. A client that falls behind gets `lagged`, and should read everything again.
#[utoipa::path(get, path = "/v1/events", responses((status = OK, body = String, content_type = "text/event-stream")))]
pub(super) async fn events(State(gateway): State<Shared>) -> impl IntoResponse {
    let changes = BroadcastStream::new(gateway.subscribe())
        .map(|event| event.map_or(json!({ "type": "lagged" }), |event| json!(event)));
    let events = stream::iter([json!({ "type": "ready" })]).chain(changes).take_until(gateway.stopping());
    Sse::new(events.map(|event| Event::default().json_data(event))).keep_alive(KeepAlive::default())
}
