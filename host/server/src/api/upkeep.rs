//! Deletion and maintenance. Whatever leaves a store is in a verified archive first.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use tersely_gateway::upkeep::{Cleanup, CleanupOptions, Deleted, DeletedAgent, Deletions, Upkeep};
use utoipa::IntoParams;

use crate::error::Result;
use crate::extract::{Body, Key, KeyParam, Params};

/// Move a session and its earlier transcripts to archive files.
#[utoipa::path(delete, path = "/v1/sessions/{key}", params(KeyParam), responses((status = OK, body = Deleted)))]
pub(super) async fn delete(State(deletions): State<Deletions>, Key(key): Key) -> Result<Json<Deleted>> {
    Ok(Json(deletions.delete(&key).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct AgentParam {
    agent: String,
}

/// Move all of an agent's sessions to archive files, and remove its store.
#[utoipa::path(delete, path = "/v1/agents/{agent}", params(AgentParam), responses((status = OK, body = DeletedAgent)))]
pub(super) async fn delete_agent(
    State(upkeep): State<Upkeep>,
    Params(AgentParam { agent }): Params<AgentParam>,
) -> Result<Json<DeletedAgent>> {
    Ok(Json(upkeep.delete_agent(&agent).await?))
}

/// Apply the limits of `session.maintenance` now, or report what they would do.
#[utoipa::path(post, path = "/v1/cleanup", request_body = CleanupOptions, responses((status = OK, body = Cleanup)))]
pub(super) async fn cleanup(
    State(upkeep): State<Upkeep>,
    Body(options): Body<CleanupOptions>,
) -> Result<Json<Cleanup>> {
    Ok(Json(upkeep.cleanup(options).await?))
}
