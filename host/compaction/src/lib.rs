//! Plans a compaction, has it summarised and safeguards the result.
//!
//! ```text
//! plan (pure) → hooks → provider → safeguard → a draft for the caller to commit
//!                       └ fails or empty → summarizeInStages → digest → the record alone
//! ```
//!
//! The crate knows neither wasmtime nor HTTP, and stores nothing.

mod budget;
mod carry;
mod chain;
mod contract;
mod cut;
pub mod ladder;
mod plan;
mod record;
mod request;
mod secrets;
mod settings;
mod stages;
mod text;
pub mod trimming;
mod tuning;

pub use budget::{Budget, Limits};
pub use chain::{DIGEST, Draft, Halt, Outcome, Participants, RECORD, compact};
pub use contract::*;
pub use plan::{Plan, Redo, Skip};
pub use record::{holds_name, names_in};
pub use request::Request;
pub use secrets::mask;
pub use settings::{Amount, ByteSize, CompactionSettings, MemoryFlushSettings, Mode, Switch};
pub use stages::{STAGES, recount};
