//! Reads and changes other programs' settings, and leaves every other byte of them as it was.

mod edit;
mod files;
pub mod json;
pub mod toml;

pub use edit::{Applied, Edit};
pub use files::Files;
