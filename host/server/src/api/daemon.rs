//! The daemon as a whole.

use axum::Json;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tersely_engine::Events;
use tersely_engine::runtime::Tasks;
use tersely_gateway::config::LiveConfig;
use tersely_gateway::status::{Status, StatusReporter};
use tokio_stream::wrappers::BroadcastStream;

use crate::error::Result;

/// Report the model, its window, the stores and the counters.
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = Status)))]
pub(super) async fn status(State(reporter): State<StatusReporter>) -> Result<Json<Status>> {
    Ok(Json(reporter.report().await?))
}

/// List the plugins, with their exports, grants, calls, errors and logs.
#[utoipa::path(get, path = "/v1/plugins", responses((status = OK, body = Object)))]
pub(super) async fn plugins(State(live_config): State<LiveConfig>) -> Json<Value> {
    Json(json!({ "plugins": live_config.plugins().reports() }))
}

/// Take up the configuration and the plugins now, rather than within a second.
#[utoipa::path(post, path = "/v1/reload", responses((status = OK, body = Status)))]
pub(super) async fn reload(
    State(live_config): State<LiveConfig>,
    State(reporter): State<StatusReporter>,
) -> Result<Json<Status>> {
    live_config.reload().await?;
    Ok(Json(reporter.report().await?))
}

/// Follow changes as server-sent events, each a JSON object with a `type`.
///
/// The first is `ready`. A client that falls behind gets `lagged`, and should read everything again.
#[utoipa::path(get, path = "/v1/events", responses((status = OK, body = String, content_type = "text/event-stream")))]
pub(super) async fn events(State(events): State<Events>, State(tasks): State<Tasks>) -> impl IntoResponse {
    let changes = BroadcastStream::new(events.subscribe())
        .map(|event| event.map_or(json!({ "type": "lagged" }), |event| json!(event)));
    let events = stream::iter([json!({ "type": "ready" })]).chain(changes).take_until(tasks.stopping());
    Sse::new(events.map(|event| Event::default().json_data(event))).keep_alive(KeepAlive::default())
}
