//! The pipeline from a branch to a request that fits.

mod pipeline;
mod prepared;
mod room;

pub use pipeline::{Context, ContextOptions, Pipeline};
pub use prepared::Prepared;
pub(crate) use prepared::as_sent;
