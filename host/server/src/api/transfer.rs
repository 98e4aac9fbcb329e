//! Moving sessions in and out. Closing the connection stops the work, and leaves nothing half done.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use tersely_engine::compact::{CompactionResult, ManualCompactor, SummaryRequest};
use tersely_gateway::upkeep::{Progress, Upkeep};
use tersely_transfer::{
    BackupOptions, BackupReport, ExportOptions, ExportReport, ImportOptions, ImportReport, Imported, Transfers,
};
use utoipa::IntoParams;

use crate::error::Result;
use crate::extract::{Body, Query, RawBody};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct UploadQuery {
    /// If unset, `import:` and the file's name.
    key: Option<String>,
    /// The file's name.
    name: Option<String>,
}

/// Import the body: one transcript file in any readable format, compressed with zstd or not.
#[utoipa::path(post, path = "/v1/import", params(UploadQuery), request_body(content = String, content_type = "application/octet-stream"), responses((status = OK, body = Imported)))]
pub(super) async fn upload(
    State(transfers): State<Arc<Transfers>>,
    Query(query): Query<UploadQuery>,
    RawBody(bytes): RawBody,
) -> Result<Json<Imported>> {
    Ok(Json(transfers.import_bytes(bytes, query.name.unwrap_or_default(), query.key.as_deref()).await?))
}

/// Import a folder of OpenClaw's, or a transcript of any size, from the daemon's machine.
#[utoipa::path(post, path = "/v1/import/path", request_body = ImportOptions, responses((status = OK, body = ImportReport)))]
pub(super) async fn import(
    State(transfers): State<Arc<Transfers>>,
    Body(options): Body<ImportOptions>,
) -> Result<Json<ImportReport>> {
    Ok(Json(transfers.import(options).await?))
}

/// Write sessions as `sessions.json` and JSONL, which a file-based OpenClaw or pi opens.
#[utoipa::path(post, path = "/v1/export", request_body = ExportOptions, responses((status = OK, body = ExportReport)))]
pub(super) async fn export(
    State(transfers): State<Arc<Transfers>>,
    Body(options): Body<ExportOptions>,
) -> Result<Json<ExportReport>> {
    Ok(Json(transfers.export(options).await?))
}

/// Take a consistent copy of the state folder.
#[utoipa::path(post, path = "/v1/backup", request_body = BackupOptions, responses((status = OK, body = BackupReport)))]
pub(super) async fn backup(
    State(transfers): State<Arc<Transfers>>,
    Body(options): Body<BackupOptions>,
) -> Result<Json<BackupReport>> {
    Ok(Json(transfers.backup(options).await?))
}

/// Say how far the running import, export or backup is.
#[utoipa::path(get, path = "/v1/progress", responses((status = OK, body = Progress)))]
pub(super) async fn progress(State(upkeep): State<Upkeep>, State(transfers): State<Arc<Transfers>>) -> Json<Progress> {
    Json(upkeep.progress().unwrap_or(transfers.progress()))
}

/// Summarise pi messages, and store nothing.
#[utoipa::path(post, path = "/v1/summarize", request_body = SummaryRequest, responses((status = OK, body = CompactionResult)))]
pub(super) async fn summarize(
    State(compactor): State<ManualCompactor>,
    Body(request): Body<SummaryRequest>,
) -> Result<Json<CompactionResult>> {
    Ok(Json(compactor.summarize(request).await?))
}
