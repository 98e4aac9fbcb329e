//! What the engine can be told. Reading it from a file is the caller's business.

mod agent;
mod current;
mod reset;
mod span;

pub use agent::{AgentSettings, ModelChoice, PruningMode, PruningSettings, WorkspaceAccess};
pub use current::{CurrentSettings, EngineSettings, Folders};
pub use reset::{ResetByType, ResetMode, ResetRule, ResetSettings};
pub use span::Span;
