//! A session as lists and events show it.

use serde::{Deserialize, Serialize};
use tersely_store::Row;

use crate::key::{SessionKey, SessionKind};

/// A session's key and row.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SessionSummary {
    pub key: String,
    pub kind: SessionKind,
    pub archived: bool,
    pub pinned: bool,
    pub unread: bool,
    #[serde(flatten)]
    pub row: Row,
}

impl SessionSummary {
    pub fn new(key: String, mut row: Row) -> Self {
        row.extra.retain(|name, _| !["key", "kind", "archived", "pinned", "unread"].contains(&name.as_str()));
        let read_early =
            row.marks.last_read_at.zip(row.usage.last_activity_at).is_some_and(|(read, active)| read < active);
        (row.usage.calibration, row.client) = Default::default();
        let key = SessionKey::stored(key);
        Self {
            kind: key.kind(),
            key: key.into_string(),
            archived: row.marks.archived_at.is_some(),
            pinned: row.marks.pinned_at.is_some(),
            unread: row.marks.marked_unread_at.is_some() || read_early,
            row,
        }
    }
}
