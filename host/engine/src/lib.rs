//! Tersely as a library: it keeps sessions, and fits them into a window. It serves no HTTP and knows no state folder.
//!
//! | module | job |
//! | --- | --- |
//! | [`session`] | a session's private state, the one write path, and the guards |
//! | [`intake`], [`mirror`] | how messages arrive: one by one, or as a client's whole history |
//! | [`request`] | resolves a request's model, window, budget and payer, once |
//! | [`context`] | the one pipeline from a branch to a request that fits |
//! | [`compact`] | the one function that compacts, and its background jobs |
//! | [`exchange`], [`usage`] | send, recover from a refusal, and learn from the answer |
//! | [`plugins`] | binds plugins to a branch, and tells extensions what happened, in order |
//! | [`lineage`] | branches, forks, checkpoints and successor transcripts |
//! | [`history`], [`recall`] | read and search the originals, for a person and for a model |

pub mod compact;
pub mod context;
mod engine;
mod error;
mod events;
pub mod exchange;
pub mod files;
pub mod history;
pub mod intake;
pub mod key;
pub mod lineage;
pub mod mirror;
mod owner;
pub mod plugins;
pub mod recall;
pub mod request;
pub mod runtime;
pub mod session;
pub mod settings;
pub mod silent;
mod summary;
mod tuning;
pub mod usage;
mod workspace;

pub use engine::{Engine, EngineOptions};
pub use error::{EngineError, ErrorKind, Result};
pub use events::{Event, Events};
pub use key::{SessionKey, SessionKind};
pub use owner::HistoryOwner;
pub use summary::SessionSummary;
