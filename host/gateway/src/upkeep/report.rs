//! What maintenance is asked for, and what it tells of its work.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::MaintenanceMode;

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CleanupOptions {
    /// Only this agent's store.
    pub agent: Option<String>,
    /// Report, and change nothing.
    pub dry_run: bool,
    /// Act even in `warn` mode.
    pub enforce: bool,
    /// A session to leave alone.
    pub active_key: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cleanup {
    pub mode: MaintenanceMode,
    /// Whether the actions were only planned, on request or in `warn` mode.
    pub dry_run: bool,
    pub stores: Vec<StoreCleanup>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreCleanup {
    pub agent_id: String,
    /// Sessions that are not archived.
    pub before_count: usize,
    pub after_count: usize,
    /// The database, its WAL and the archive folder. After a dry run, an estimate.
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub actions: Vec<Action>,
    /// Limits that could not be met, and why.
    pub warnings: Vec<String>,
    /// What failed. Whatever it concerns was kept.
    pub errors: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub action: Verb,
    pub reason: Limit,
    /// Null for a file.
    pub key: Option<String>,
    /// The archives that were written, or the file that was removed.
    #[schema(value_type = Vec<String>)]
    pub files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verb {
    /// Hide a session from the list. Its transcripts stay in the store.
    Archive,
    /// Move a session and its transcripts to archive files.
    Delete,
    /// Move one of a key's earlier transcripts to an archive file.
    DeleteTranscript,
    RemoveFile,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    CronRetention,
    ModelProbe,
    AgeRetention,
    ActiveSessionCap,
    ArchiveRetention,
    /// Left half written by a crash.
    Unfinished,
    DiskBudget,
}

impl Limit {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

/// How far the running import, export or backup is, in units of its own.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}
