//! How messages reach a history that the engine owns.

mod freshness;
mod idempotency;
mod messages;
mod preamble;

pub use freshness::Freshness;
pub use idempotency::{check_idempotency_key, is_same_message, reused_key, stored_under};
pub use messages::{Appended, Intake, waiting_system_events};
pub use preamble::Preamble;
