//! What a model sees, and what compaction took away.

use axum::Json;
use axum::extract::State;
use tersely_gateway::inspect::{Inspector, LossQuery, Losses, Timeline, Window, WindowQuery};

use crate::error::Result;
use crate::extract::{Body, Key, KeyParam, Query};

/// Show what fills the window now, by kind and message by message.
#[utoipa::path(get, path = "/v1/sessions/{key}/window", params(KeyParam, WindowQuery), responses((status = OK, body = Window)))]
pub(super) async fn window(
    State(inspector): State<Inspector>,
    Key(key): Key,
    Query(query): Query<WindowQuery>,
) -> Result<Json<Window>> {
    Ok(Json(inspector.window(&key, query).await?))
}

/// Chart the size of the context over the newest 4,000 entries of the present branch.
#[utoipa::path(get, path = "/v1/sessions/{key}/timeline", params(KeyParam), responses((status = OK, body = Timeline)))]
pub(super) async fn timeline(State(inspector): State<Inspector>, Key(key): Key) -> Result<Json<Timeline>> {
    Ok(Json(inspector.timeline(&key).await?))
}

/// Find the user's lines and the exact names that a compaction, or a preview of one, did not keep.
#[utoipa::path(post, path = "/v1/sessions/{key}/losses", params(KeyParam), request_body = LossQuery, responses((status = OK, body = Losses)))]
pub(super) async fn losses(
    State(inspector): State<Inspector>,
    Key(key): Key,
    Body(query): Body<LossQuery>,
) -> Result<Json<Losses>> {
    Ok(Json(inspector.losses(&key, query).await?))
}
