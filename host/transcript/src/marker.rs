//! Tersely's own bookkeeping, stored as `custom` entries so that pi can still open the file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Body, Entry, EntryId, Trim};

const CUSTOM_TYPE: &str = "tersely";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Marker {
    /// Keeps an entry's text in every later summary, or stops doing so.
    Pin { entry_id: EntryId, pinned: bool },
    /// Revokes a compaction. It shares that compaction's anchor.
    Undo { compaction_id: EntryId },
    /// From here on, requests no longer extend the earlier ones: they start from another summary,
    /// or trim these entries. Signed thinking from before this point is left out.
    Rewrite {
        compaction_id: Option<EntryId>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        trims: BTreeMap<EntryId, Trim>,
        /// Set where one model's refusal was the cause. Requests to other models leave the marker out.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
    },
}

impl From<Marker> for Body {
    fn from(marker: Marker) -> Self {
        Body::custom(CUSTOM_TYPE, serde_json::json!(marker))
    }
}

impl Entry {
    pub fn marker(&self) -> Option<Marker> {
        match &self.body {
            Body::Custom { custom_type, data, .. } if custom_type == CUSTOM_TYPE => Marker::deserialize(data).ok(),
            _ => None,
        }
    }
}
