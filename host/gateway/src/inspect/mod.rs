//! Shows people what a model sees, how that has grown, and what compaction took away.
//!
//! Nothing here writes. Each answer costs as much as the live context, or as one bounded [`Stretch`].

mod losses;
mod timeline;
mod window;

use std::sync::Arc;

use tersely_store::TranscriptTree;
use tersely_transcript::{Entry, EntryId};

pub use losses::{LossQuery, Losses};
pub use timeline::Timeline;
pub use window::{Window, WindowQuery};

/// How far back a chart or a report of losses looks.
const STRETCH_ENTRIES: usize = 4000;

/// The newest entries of a branch, oldest first.
struct Stretch {
    entries: Vec<Arc<Entry>>,
    /// Whether they start at the root.
    is_whole: bool,
}

impl Stretch {
    fn ending_at(tree: &TranscriptTree, last: Option<EntryId>) -> tersely_store::Result<Self> {
        let page = tree.branch_page(last, STRETCH_ENTRIES)?;
        let entries = page.entries.iter().map(|json| serde_json::from_str(json.get())).collect::<Result<_, _>>()?;
        Ok(Self { entries, is_whole: page.next.is_none() })
    }
}
