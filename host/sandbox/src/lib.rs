//! Loads WebAssembly plugins and runs them under grants and limits.
//!
//! Work is sorted by lifetime. The engine and the guests' threads start once (`runtime`). A component
//! is compiled (`cache`) and linked (`code`) once, by a [`Sandbox`]; a [`Registry`] does so again when
//! its file changes. A [`Plugin`] is bound to one operation as a [`Bound`], and each of its calls gets
//! a fresh instance (`call`), so a plugin can only fail its own call.

mod bindings;
mod bound;
mod cache;
mod call;
mod code;
mod component;
mod error;
mod exports;
mod files;
mod grant;
mod imports;
mod log;
mod manifest;
mod memory;
mod plugin;
mod registry;
mod report;
mod runtime;
mod scope;
mod settings;
mod slot;
mod source;

pub use bound::Bound;
pub use cache::release_freed_memory;
pub use error::{LoadFault, PluginError};
pub use exports::{CustomMessage, Event};
pub use grant::Grant;
pub use log::{LogLevel, LogLine, printable};
pub use manifest::{Export, Manifest};
pub use plugin::{Plugin, Sandbox};
pub use registry::Registry;
pub use report::{Activity, PluginReport, Problem};
pub use scope::{Effects, History, Scope};
pub use settings::{PluginSettings, PluginsSettings};
pub use source::{DIGEST, Source};

/// The version of `wit/plugin.wit`.
pub const CONTRACT_VERSION: &str = "0.1.0";
