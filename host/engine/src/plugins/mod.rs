//! Plugins at work in a session.

mod bound;
mod extensions;
mod news;

pub(crate) use bound::{BoundPlugins, PluginWrites};
pub use extensions::PluginRequest;
pub(crate) use extensions::{Delivery, Extensions};
pub(crate) use news::News;
