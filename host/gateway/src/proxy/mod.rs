//! The proxy: manages the context of a client that sends its whole history each time.
//!
//! It must never be the reason that a request fails. What it cannot read or store goes upstream
//! as it came.

mod caller;
mod forward;
mod recall;
mod session;
mod threads;
mod upstream;

pub use caller::{PLAN_HEADER, SESSION_HEADER, THRESHOLD_HEADER};
pub use forward::Proxy;
pub use recall::AgentRecall;
pub(crate) use threads::Threads;
pub use upstream::{ProxyRequest, ProxyResponse};
