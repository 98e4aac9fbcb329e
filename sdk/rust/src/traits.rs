//! What a plugin can be.

use crate::{CustomMessage, Decision, Event, Plan, Result, Session, Summary};

/// Writes summaries, when `agents.defaults.compaction.provider` names the plugin.
pub trait Provider {
    /// An error, empty text or text over `plan.token_budget` hands over to the built-in summariser.
    fn summarize(plan: Plan) -> Result<Summary>;
}

/// Has a say before each compaction.
pub trait Hook {
    /// Hooks run in order. One that fails is skipped and reported.
    fn session_before_compact(plan: Plan) -> Result<Decision>;
}

/// Adds to the conversation as it goes on.
pub trait Extension {
    /// The messages are appended to the session, with any new state.
    fn on_event(session: Session, event: Event) -> Result<Vec<CustomMessage>>;
}
