//! As much of a branch as a chart or a report looks at.

use std::sync::Arc;

use tersely_engine::Result;
use tersely_engine::runtime::blocking;
use tersely_store::{PageEnd, Store, StoreError, TranscriptInfo};
use tersely_transcript::{Entry, EntryId};

use crate::tuning::STRETCH_ENTRIES;

/// The newest entries of a branch, oldest first.
pub(super) struct Stretch {
    pub entries: Vec<Arc<Entry>>,
    /// Whether they start at the root.
    pub is_whole: bool,
}

impl Stretch {
    pub async fn ending_at(store: &dyn Store, transcript: &TranscriptInfo, last: Option<EntryId>) -> Result<Self> {
        let Some(entry_id) = last else { return Ok(Self { entries: Vec::new(), is_whole: true }) };
        let (end, session_id) = (PageEnd::Near { entry_id, ahead: 0 }, Some(transcript.header.id.as_str()));
        let page = store.page(&transcript.key, session_id, end, STRETCH_ENTRIES).await?.unwrap_or_default();
        blocking(move || {
            let entries = page.entries.iter().map(|json| serde_json::from_str(json.get()).map_err(StoreError::from));
            Ok(Self { entries: entries.collect::<Result<_, _>>()?, is_whole: page.next.is_none() })
        })
        .await
    }
}
