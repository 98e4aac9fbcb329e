//! Resolves a request's model, window, budget and payer, once.

mod choice;
mod resolved;
mod window;

pub use choice::{fallback_models, fixed_tokens, thinking_level};
pub use resolved::{Flush, Payer, RequestSpec, ResolvedRequest, SizeBound, Spent};
pub use window::{ContextWindow, Demand};
