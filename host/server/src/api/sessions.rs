//! Sessions and their entries.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersely_engine::history::{History, HistoryPage, HistoryQuery, SearchHit};
use tersely_engine::intake::{Appended, Intake};
use tersely_engine::session::{SessionPatch, Sessions};
use tersely_engine::{SessionKey, SessionSummary};
use tersely_formats::wire::Api;
use tersely_gateway::channels::{Channels, Route, Routed};
use tersely_gateway::inspect::{Inspector, SessionDetail, SessionList, SessionQuery};
use tersely_transcript::Entry;
use utoipa::{IntoParams, ToSchema};

use super::format::Format;
use crate::error::{ApiError, Result};
use crate::extract::{Body, Key, KeyParam, Params, Query, heavy};

/// List sessions.
#[utoipa::path(get, path = "/v1/sessions", params(SessionQuery), responses((status = OK, body = SessionList)))]
pub(super) async fn list(
    State(inspector): State<Inspector>,
    Query(query): Query<SessionQuery>,
) -> Result<Json<SessionList>> {
    Ok(Json(inspector.list(query).await?))
}

/// Describe a session as its next request would find it.
#[utoipa::path(get, path = "/v1/sessions/{key}", params(KeyParam), responses((status = OK, body = SessionDetail)))]
pub(super) async fn describe(State(inspector): State<Inspector>, Key(key): Key) -> Result<Json<SessionDetail>> {
    Ok(Json(inspector.describe(&key).await?))
}

/// Change a session's labels, toggles and model, or pin, archive or mark it.
#[utoipa::path(patch, path = "/v1/sessions/{key}", params(KeyParam), request_body = SessionPatch, responses((status = OK, body = SessionSummary)))]
pub(super) async fn patch(
    State(sessions): State<Sessions>,
    Key(key): Key,
    Body(patch): Body<SessionPatch>,
) -> Result<Json<SessionSummary>> {
    Ok(Json(sessions.patch(&key, patch).await?))
}

/// Find the session for a message from a chat channel, creating it if need be.
#[utoipa::path(post, path = "/v1/route", request_body = Route, responses((status = OK, body = Routed)))]
pub(super) async fn route(State(channels): State<Channels>, Body(route): Body<Route>) -> Result<Json<Routed>> {
    Ok(Json(channels.route(route).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SystemEvent {
    text: String,
}

/// Queue a notice for the model, to go with the next message. It does not keep the session fresh.
#[utoipa::path(post, path = "/v1/sessions/{key}/system-events", params(KeyParam), request_body = SystemEvent, responses((status = OK, body = SessionSummary)))]
pub(super) async fn system_event(
    State(intake): State<Intake>,
    Key(key): Key,
    Body(event): Body<SystemEvent>,
) -> Result<Json<SessionSummary>> {
    Ok(Json(intake.queue_system_event(&key, &event.text).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct AppendRequest {
    #[serde(default)]
    format: Format,
    #[schema(value_type = Vec<Object>)]
    messages: Box<RawValue>,
    /// A request that is sent again with the same key stores nothing.
    idempotency_key: Option<String>,
}

/// Append messages, creating the session if need be. They are on disk when the answer comes.
#[utoipa::path(post, path = "/v1/sessions/{key}/entries", params(KeyParam), request_body = AppendRequest, responses((status = OK, body = Appended)))]
pub(super) async fn append(
    State(intake): State<Intake>,
    Key(key): Key,
    Body(request): Body<AppendRequest>,
) -> Result<Json<Appended>> {
    let json = request.messages.get();
    if !json.starts_with('[') {
        return Err(ApiError::invalid("`messages` must be an array"));
    }
    let messages = heavy(json.len(), || Api::from(request.format).decode_json(json)).map_err(ApiError::invalid)?;
    Ok(Json(intake.append(&key, messages, request.idempotency_key).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct EntryParam {
    pub id: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct TranscriptQuery {
    /// One of the key's earlier transcripts.
    session_id: Option<String>,
}

/// Read one entry.
#[utoipa::path(get, path = "/v1/sessions/{key}/entries/{id}", params(KeyParam, EntryParam, TranscriptQuery), responses((status = OK, body = Object)))]
pub(super) async fn entry(
    State(history): State<History>,
    Key(key): Key,
    Params(EntryParam { id }): Params<EntryParam>,
    Query(query): Query<TranscriptQuery>,
) -> Result<Json<Arc<Entry>>> {
    Ok(Json(history.entry(&key, query.session_id.as_deref(), id).await?))
}

/// Read a page of the stored entries, from the newest back.
#[utoipa::path(get, path = "/v1/sessions/{key}/history", params(KeyParam, HistoryQuery), responses((status = OK, body = HistoryPage)))]
pub(super) async fn history(
    State(history): State<History>,
    Key(key): Key,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<HistoryPage>> {
    Ok(Json(history.page(&key, query).await?))
}

/// Give the key a new transcript. The old one stays searchable.
#[utoipa::path(post, path = "/v1/sessions/{key}/reset", params(KeyParam), responses((status = OK, body = SessionSummary)))]
pub(super) async fn reset(State(intake): State<Intake>, Key(key): Key) -> Result<Json<SessionSummary>> {
    Ok(Json(intake.reset(&key).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct SearchQuery {
    /// Plain text, in any script.
    q: String,
    /// Only this session.
    key: Option<String>,
    /// At most 200; 20 if unset.
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SearchResult {
    /// Best first.
    hits: Vec<SearchHit>,
}

/// Search the originals, compacted or not.
#[utoipa::path(get, path = "/v1/search", params(SearchQuery), responses((status = OK, body = SearchResult)))]
pub(super) async fn search(
    State(history): State<History>,
    Query(query): Query<SearchQuery>,
) -> Result<Json<SearchResult>> {
    let key = query.key.as_deref().filter(|key| !key.is_empty()).map(SessionKey::parse).transpose()?;
    Ok(Json(SearchResult { hits: history.search(&query.q, key.as_ref(), query.limit.unwrap_or(20)).await? }))
}
