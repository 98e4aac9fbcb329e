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
mod framing;
mod id;
mod link;
mod live;
mod marker;
mod meaning;
mod message;
mod pairs;
pub mod tokens;
mod tool_call;
mod transcript;
mod tree;
mod trim;
mod tuning;
mod view;

pub use calibration::Calibration;
pub use compaction::{Attempt, AttemptOutcome, Compaction, Packed, Provenance, Reason};
pub use entry::{Body, Entry, Header};
pub use excerpt::{EARLIER, Excerpt, SHORT_TOKENS, Span};
pub use framing::{SUMMARY_LEAD, fence};
pub use id::EntryId;
pub use link::{Linker, Repair};
pub use live::Live;
pub use marker::Marker;
pub use meaning::{Act, Kind, Meaning, Passage, Rank, Status, Subject, Todo};
pub use message::{Block, Content, Message, Origin, Role, StopReason, Usage};
pub use pairs::Pairs;
pub use tool_call::{ToolCall, has_large_integer};
pub use transcript::Transcript;
pub use tree::Tree;
pub use trim::Trim;
pub use view::{OWN_OPENINGS, Part, View};

/// Fields that Tersely does not know. They are stored and written back as they came.
pub type Extra = serde_json::Map<String, serde_json::Value>;
