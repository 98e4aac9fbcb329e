//! Runs a turn: stores the input, asks the model, and hands back its answer or its tool calls.

mod call;
mod commands;
mod input;
mod resend;
mod running;
mod turns;
mod types;

pub(crate) use commands::Commands;
pub use turns::Turns;
pub use types::{Input, Turn, TurnCall, TurnEvent, TurnResult};
