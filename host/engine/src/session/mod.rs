//! Sessions: their private state, and the one path by which it changes.
//!
//! | To | hold | which is lost by |
//! | --- | --- | --- |
//! | read the state, or commit a [`Change`] | [`Locked`] | nothing: it is held only for a moment |
//! | write again after a model or a plugin has answered | a [`Branch`] | a reset or a deletion |
//! | run a turn, reset, rewind or delete | the [`TurnGuard`] | nothing, though an abort ends the work done under it |

mod branch;
mod cache;
mod change;
mod edit;
mod handle;
mod patch;
mod queue;
mod registry;
mod retry;
mod state;
mod stores;

pub use branch::{Branch, SideLine};
pub(crate) use cache::Matches;
pub use change::{Change, Parent, Revision};
pub use edit::{ModelName, RowEdit};
pub(crate) use handle::Services;
pub use handle::{Committed, Locked, Session};
pub use patch::{SessionPatch, check_label, inherited_preferences, row_for_run};
pub use queue::{QueuedTurn, TurnGuard};
pub use registry::Sessions;
pub use stores::{InMemory, StoreSource, Stores};
