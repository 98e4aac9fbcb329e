//! The gateway over HTTP: the session API under `/v1`, the proxy under `/proxy`, and the console at `/`.
//!
//! Handlers only translate, and each is given only the parts that it calls.

mod api;
mod console;
mod error;
mod extract;
mod guard;
mod mcp;
mod openapi;
mod proxy;
mod router;
mod state;

pub use api::SignInCode;
pub use error::{ApiError, ErrorBody, MAX_BODY_BYTES};
pub use router::{router, serve};
pub use state::Daemon;
