//! Compaction by hand.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tersely_engine::compact::{CompactOptions, CompactionResult, ManualCompactor};
use utoipa::ToSchema;

use crate::error::Result;
use crate::extract::{Body, Key, KeyParam};

/// Compact now. Closing the connection aborts it.
#[utoipa::path(post, path = "/v1/sessions/{key}/compact", params(KeyParam), request_body = CompactOptions, responses((status = OK, body = CompactionResult)))]
pub(super) async fn compact(
    State(compactor): State<ManualCompactor>,
    Key(key): Key,
    Body(options): Body<CompactOptions>,
) -> Result<Json<CompactionResult>> {
    Ok(Json(compactor.compact(&key, options).await?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Undone {
    /// The id of the revoked compaction.
    undone: String,
}

/// Revoke the compaction in force.
#[utoipa::path(post, path = "/v1/sessions/{key}/undo", params(KeyParam), responses((status = OK, body = Undone)))]
pub(super) async fn undo(State(compactor): State<ManualCompactor>, Key(key): Key) -> Result<Json<Undone>> {
    Ok(Json(Undone { undone: compactor.undo(&key).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct PinRequest {
    entry_id: String,
    /// True if unset.
    pinned: Option<bool>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Pins {
    pins: Vec<String>,
}

/// Have every later summary quote an entry, or stop that.
#[utoipa::path(post, path = "/v1/sessions/{key}/pins", params(KeyParam), request_body = PinRequest, responses((status = OK, body = Pins)))]
pub(super) async fn pin(
    State(compactor): State<ManualCompactor>,
    Key(key): Key,
    Body(request): Body<PinRequest>,
) -> Result<Json<Pins>> {
    Ok(Json(Pins { pins: compactor.pin(&key, request.entry_id, request.pinned.unwrap_or(true)).await? }))
}
