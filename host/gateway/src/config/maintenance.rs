//! `session.maintenance` and `cron`: how much is kept, and for how long.

use serde::{Deserialize, Serialize};
use tersely_compaction::ByteSize;
use tersely_engine::settings::Span;

/// A limit of zero is off.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct MaintenanceSettings {
    pub mode: MaintenanceMode,
    pub prune_after: Span,
    /// Of one agent's sessions that are not archived.
    pub max_entries: usize,
    /// No limit touches a session that changed within this time.
    pub preserve_recent: Span,
    /// While this is off, no archive file is ever removed.
    pub reset_archive_retention: Span,
    /// Of one agent's database, WAL and archive folder.
    pub max_disk_bytes: ByteSize,
    high_water_bytes: ByteSize,
}

impl Default for MaintenanceSettings {
    fn default() -> Self {
        Self {
            mode: MaintenanceMode::Enforce,
            prune_after: Span(30 * Span::DAY.0),
            max_entries: 5000,
            preserve_recent: Span(0),
            reset_archive_retention: Span(0),
            max_disk_bytes: ByteSize(0),
            high_water_bytes: ByteSize(0),
        }
    }
}

impl MaintenanceSettings {
    /// Where eviction stops.
    pub fn high_water(&self) -> u64 {
        match self.high_water_bytes.0 {
            0 => self.max_disk_bytes.0 / 5 * 4,
            set => set.min(self.max_disk_bytes.0),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MaintenanceMode {
    Enforce,
    /// Only report what `enforce` would do.
    Warn,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CronSettings {
    /// How long a run's session is kept.
    pub session_retention: Span,
    pub run_log: RunLog,
}

impl Default for CronSettings {
    fn default() -> Self {
        Self { session_retention: Span::DAY, run_log: RunLog::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RunLog {
    /// Ended runs kept for each job.
    pub keep_lines: u32,
    /// Accepted as OpenClaw does, and likewise without effect.
    max_bytes: ByteSize,
}

impl Default for RunLog {
    fn default() -> Self {
        Self { keep_lines: 2000, max_bytes: ByteSize(0) }
    }
}
