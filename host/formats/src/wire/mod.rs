//! The three model APIs as they appear on the wire: requests, replies, streams and errors.
//!
//! Decoding and then encoding in one API loses nothing but cache markers. What the transcript has no
//! place for is kept in `extra`, under the API's name, and goes back only to the API, provider and
//! model that wrote it. Encoders expect the messages of a [`View`](tersely_transcript::View).

mod anthropic;
mod api;
mod assembler;
mod chat;
mod classify;
mod decode;
mod encode;
mod error;
mod fields;
mod hygiene;
mod inbound;
mod json;
mod large_integers;
mod rebuild;
mod reply;
mod request;
mod responses;
mod shape;
mod thinking;

pub use anthropic::claude_version;
pub use api::Api;
pub use assembler::Assembler;
pub use classify::{ErrorClass, Refusal, classify};
pub use encode::{Encoded, EncodedContext};
pub use error::{ReplyError, WireError};
pub use inbound::Inbound;
pub use json::{mend_json, parse_json};
pub use rebuild::Piece;
pub use reply::{Delta, interruption};
pub use request::{Request, Tool};
pub use thinking::{ThinkingLevel, without_reasoning};

pub(crate) use fields::{count, inline_image};
pub(crate) use large_integers::ExactArguments;
pub(crate) use shape::unread_field;
