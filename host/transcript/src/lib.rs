//! The conversation as Tersely keeps it. No I/O.
//!
//! A transcript is an append-only tree of [`Entry`] values, whose JSON is pi's.
//! [`Live::of`] finds the part of one branch that a model still sees, and
//! [`View::of`] turns that into messages that any provider accepts.

mod attachment;
mod calibration;
mod compaction;
mod entry;
mod excerpt;
mod link;
mod live;
mod marker;
mod meaning;
mod message;
mod pairs;
pub mod tokens;
mod tree;
mod trim;
mod view;

pub use calibration::Calibration;
pub use compaction::{Attempt, AttemptOutcome, Compaction, Packed, Provenance, Reason};
pub use entry::{Body, Entry, EntryId, Header};
pub use excerpt::{EARLIER, Excerpt, SHORT_TOKENS, Span};
pub use link::{Linker, Repair};
pub use live::Live;
pub use marker::Marker;
pub use meaning::{Act, Kind, Meaning, Origin, Passage, Rank, Status, Subject, Todo};
pub use message::{Block, Content, Message, Role, StopReason, ToolCall, Usage};
pub use pairs::Pairs;
pub use tree::{Transcript, Tree};
pub use trim::Trim;
pub use view::{OWN_OPENINGS, Part, SUMMARY_LEAD, View, fence};

/// Fields that Tersely does not know. They are stored and written back as they came.
pub type Extra = serde_json::Map<String, serde_json::Value>;
