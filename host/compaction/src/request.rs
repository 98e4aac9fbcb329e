//! What a caller asks of a compaction.

use std::sync::Arc;

use tersely_transcript::{Entry, Reason};

use crate::{Budget, CompactionSettings, SessionInfo};

#[derive(Debug, Clone)]
pub struct Request {
    pub reason: Reason,
    pub budget: Budget,
    pub settings: Arc<CompactionSettings>,
    pub session: SessionInfo,
    /// What the caller wants the summary to dwell on.
    pub focus: Option<String>,
    /// The configured sections of the workspace's instructions.
    pub rules: Option<String>,
    /// The pinned entries, live or not.
    pub pinned: Vec<Arc<Entry>>,
    /// Keep no tail, so that the context restarts from the summary alone.
    pub restart: bool,
}
