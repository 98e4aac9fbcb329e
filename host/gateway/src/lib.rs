//! The daemon's parts around the engine, each with its own state. They serve no HTTP.
//!
//! | module | job |
//! | --- | --- |
//! | [`config`] | `config.json5`, and reloading it |
//! | [`turn`] | the conversations whose model Tersely calls |
//! | [`proxy`] | those whose client calls the model through Tersely |
//! | [`channels`] | which session a chat message or a scheduled run is for |
//! | [`upkeep`] | limits of age, count and disk; archives and deletion |
//! | [`inspect`], [`status`] | what people are shown of a session, and of the daemon |

pub mod channels;
pub mod config;
mod gateway;
mod home;
mod housekeeping;
pub mod inspect;
pub mod proxy;
mod recall_tools;
pub mod status;
mod token;
mod tuning;
pub mod turn;
pub mod upkeep;

pub use gateway::{Gateway, Role};
pub use home::{Home, HomeLock};
pub use token::{Token, recall_token};
