//! The size of a session's context after each entry, worked out from the entries alone.
//!
//! A provider's usage and a compaction's own figures are taken as they are; between them each entry
//! adds its estimate. So a session that was imported, or never reported usage, charts like any other.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use tersely_engine::Result;
use tersely_engine::runtime::blocking;
use tersely_store::{Store, TranscriptInfo};
use tersely_transcript::{Body, Compaction, Entry, EntryId, Marker, View};

use super::stretch::Stretch;
use crate::tuning::CHART_POINTS;

const MAX_SIDE_COMPACTIONS: u32 = 200;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Timeline {
    /// Oldest first, thinned out. Each compaction is there, with the point before it.
    pub points: Vec<TimelinePoint>,
    /// False if the branch has older entries than the first point.
    pub whole: bool,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimelinePoint {
    /// How many of the charted entries come before this one.
    pub position: usize,
    pub entry_id: EntryId,
    pub timestamp: String,
    /// The size of the context with this entry.
    pub tokens: u32,
    pub compaction: bool,
}

impl Timeline {
    /// With whether its sizes are true. Otherwise they lack what older entries take.
    pub(super) async fn of(store: &dyn Store, transcript: &TranscriptInfo) -> Result<(Self, bool)> {
        let Stretch { entries, is_whole } = Stretch::ending_at(store, transcript, transcript.leaf.clone()).await?;
        let compactions = store.compactions(&transcript.header.id, MAX_SIDE_COMPACTIONS).await?;
        blocking(move || {
            let entries = with_side_compactions(entries, compactions.into_iter().map(|stored| stored.entry).collect());
            let is_counted = is_whole || entries.iter().any(|entry| counted_before(entry).is_some());
            Ok((Self { points: thinned(&entries, &sizes(&entries, is_whole)), whole: is_whole }, is_counted))
        })
        .await
    }

    /// Raises every point alike, so that the last has the context's present size.
    pub(super) fn end_at(&mut self, tokens: u32) {
        let older = tokens.saturating_sub(self.points.last().map_or(0, |point| point.tokens));
        self.points.iter_mut().for_each(|point| point.tokens = point.tokens.saturating_add(older));
    }
}

/// The proxy's compactions hang beside the branch. Each goes after the entry that it hangs on.
fn with_side_compactions(branch: Vec<Arc<Entry>>, newest_first: Vec<Arc<Entry>>) -> Vec<Arc<Entry>> {
    let mut beside = HashMap::<_, Vec<_>>::new();
    for compaction in newest_first.into_iter().rev().filter(|entry| entry.is_side()) {
        beside.entry(compaction.parent_id.clone().unwrap_or_default()).or_default().push(compaction);
    }
    let with_its_own = |entry: Arc<Entry>| {
        let compactions = beside.remove(&entry.id).unwrap_or_default();
        std::iter::once(entry).chain(compactions)
    };
    branch.into_iter().flat_map(with_its_own).collect()
}

fn sizes(entries: &[Arc<Entry>], from_root: bool) -> Vec<u32> {
    let mut sizes = Vec::<u32>::with_capacity(entries.len());
    let mut freed = HashMap::new();
    let mut start_is_known = from_root;
    for (at, entry) in entries.iter().enumerate() {
        let mut size = sizes.last().copied().unwrap_or(0);
        if let Some(counted) = counted_before(entry) {
            // Short of the root, the first count tells how much the older entries took.
            if !std::mem::replace(&mut start_is_known, true) {
                let older = counted.saturating_sub(size);
                sizes.iter_mut().for_each(|size| *size = size.saturating_add(older));
            }
            size = counted;
        }
        sizes.push(match (&entry.body, entry.marker()) {
            (Body::Compaction(compaction), _) => {
                let after = compaction.tokens_after.unwrap_or_else(|| estimate_after(compaction, &entries[..at]));
                freed.insert(entry.id.clone(), size.saturating_sub(after));
                after
            }
            (Body::Reset { first_kept_entry_id, .. }, _) => kept(first_kept_entry_id.as_ref(), &entries[..at]),
            (_, Some(Marker::Undo { compaction_id })) => size.saturating_add(freed.remove(&compaction_id).unwrap_or(0)),
            _ => size.saturating_add(entry.tokens()),
        });
    }
    sizes
}

/// The size of the context just before this entry, where the entry records it.
fn counted_before(entry: &Entry) -> Option<u32> {
    let reported = || Some(entry.message()?.usage.as_ref()?.prompt());
    entry.compaction().map(|compaction| compaction.tokens_before).or_else(reported).filter(|&tokens| tokens > 0)
}

/// Other programs do not record what their compactions leave.
fn estimate_after(compaction: &Compaction, earlier: &[Arc<Entry>]) -> u32 {
    View::summary_part(&compaction.summary).tokens + kept(compaction.first_kept_entry_id.as_ref(), earlier)
}

fn kept(first: Option<&EntryId>, earlier: &[Arc<Entry>]) -> u32 {
    let first = first.and_then(|id| earlier.iter().rposition(|entry| entry.id == *id));
    first.map_or(0, |at| earlier[at..].iter().map(|entry| entry.tokens()).sum())
}

fn thinned(entries: &[Arc<Entry>], sizes: &[u32]) -> Vec<TimelinePoint> {
    let step = entries.len().div_ceil(CHART_POINTS);
    let is_boundary = |at: usize| {
        entries
            .get(at)
            .is_none_or(|entry| entry.anchor_id.is_some() && !entry.is_side() || entry.compaction().is_some())
    };
    let point = |at: usize| TimelinePoint {
        position: at,
        entry_id: entries[at].id.clone(),
        timestamp: entries[at].timestamp.clone(),
        tokens: sizes[at],
        compaction: entries[at].compaction().is_some(),
    };
    (0..entries.len()).filter(|&at| at % step == 0 || is_boundary(at) || is_boundary(at + 1)).map(point).collect()
}
