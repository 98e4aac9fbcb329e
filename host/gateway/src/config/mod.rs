//! The configuration: `config.json5` as it is written, and as it is in force.

pub mod edit;
mod error;
mod file;
mod live;
mod maintenance;
mod session;

pub use error::ConfigError;
pub use file::{Config, overlay, parse_json5};
pub use live::LiveConfig;
pub use maintenance::{CronSettings, MaintenanceMode, MaintenanceSettings};
pub use session::{DmScope, GroupScope, Scope, SendMatch, SessionSettings};
