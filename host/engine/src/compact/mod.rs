//! Compacts a branch, by itself or by hand.

mod authors;
mod automatic;
mod entries;
mod flush;
mod jobs;
mod log;
mod manual;
mod model;
mod options;
mod redo;
mod result;
mod run;

pub use authors::{check_provider, find_provider};
pub use automatic::{AutoCompactor, JobStart};
pub(crate) use entries::{opens_transcript, undo_of};
pub(crate) use flush::Flusher;
pub use jobs::{Job, Jobs};
pub use log::CompactionCounts;
pub(crate) use log::CompactionLog;
pub use manual::{ManualCompactor, SummaryRequest};
pub(crate) use model::SummaryModel;
pub use options::CompactOptions;
pub use result::CompactionResult;
pub(crate) use result::Ending;
pub(crate) use run::{Authors, Runner};
