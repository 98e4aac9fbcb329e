//! Forks, branches and checkpoints.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tersely_engine::SessionSummary;
use tersely_engine::lineage::{BranchEnd, Branches, Checkpoint, Checkpoints, ForkOptions, Forks, LeafMove, MovedLeaf};
use utoipa::ToSchema;

use super::sessions::EntryParam;
use crate::error::Result;
use crate::extract::{Body, Key, KeyParam, Params};

/// Start a new session as a copy of this one's branch. A long one is copied in compacted form.
#[utoipa::path(post, path = "/v1/sessions/{key}/fork", params(KeyParam), request_body = ForkOptions, responses((status = OK, body = SessionSummary)))]
pub(super) async fn fork(
    State(forks): State<Forks>,
    Key(key): Key,
    Body(options): Body<ForkOptions>,
) -> Result<Json<SessionSummary>> {
    Ok(Json(forks.fork(&key, options).await?))
}

/// Go on from another entry: rewind, or switch branches. Nothing is removed.
#[utoipa::path(post, path = "/v1/sessions/{key}/leaf", params(KeyParam), request_body = LeafMove, responses((status = OK, body = MovedLeaf)))]
pub(super) async fn move_leaf(
    State(branches): State<Branches>,
    Key(key): Key,
    Body(request): Body<LeafMove>,
) -> Result<Json<MovedLeaf>> {
    Ok(Json(branches.move_leaf(&key, request).await?))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Branches)]
pub(super) struct BranchList {
    branches: Vec<BranchEnd>,
}

/// List the active branch, and then the newest 200 of the others.
#[utoipa::path(get, path = "/v1/sessions/{key}/branches", params(KeyParam), responses((status = OK, body = BranchList)))]
pub(super) async fn branches(State(branches): State<Branches>, Key(key): Key) -> Result<Json<BranchList>> {
    Ok(Json(BranchList { branches: branches.list(&key).await? }))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Checkpoints)]
pub(super) struct CheckpointList {
    checkpoints: Vec<Checkpoint>,
}

/// List the newest 200 compactions of every branch, newest first.
#[utoipa::path(get, path = "/v1/sessions/{key}/checkpoints", params(KeyParam), responses((status = OK, body = CheckpointList)))]
pub(super) async fn checkpoints(State(checkpoints): State<Checkpoints>, Key(key): Key) -> Result<Json<CheckpointList>> {
    Ok(Json(CheckpointList { checkpoints: checkpoints.list(&key).await? }))
}

/// Put the session back as it was just before a compaction. What came later stays as a branch.
#[utoipa::path(post, path = "/v1/sessions/{key}/checkpoints/{id}/restore", params(KeyParam, EntryParam), responses((status = OK, body = SessionSummary)))]
pub(super) async fn restore(
    State(checkpoints): State<Checkpoints>,
    Key(key): Key,
    Params(EntryParam { id }): Params<EntryParam>,
) -> Result<Json<SessionSummary>> {
    Ok(Json(checkpoints.restore(&key, id).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BranchRequest {
    /// The new session's key; one is made up if unset.
    key: Option<String>,
}

/// Start a new session from this one as it was just before a compaction.
#[utoipa::path(post, path = "/v1/sessions/{key}/checkpoints/{id}/branch", params(KeyParam, EntryParam), request_body = BranchRequest, responses((status = OK, body = SessionSummary)))]
pub(super) async fn branch_from(
    State(checkpoints): State<Checkpoints>,
    Key(key): Key,
    Params(EntryParam { id }): Params<EntryParam>,
    Body(request): Body<BranchRequest>,
) -> Result<Json<SessionSummary>> {
    Ok(Json(checkpoints.fork(&key, id, request.key).await?))
}
