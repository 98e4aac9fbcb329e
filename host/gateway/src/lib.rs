//! What Tersely does: it keeps sessions, fits them into a window and runs their turns. No HTTP.
//!
//! | module | job |
//! | --- | --- |
//! | `gateway` | start, reload and shutdown; finds agents and sessions |
//! | `session`, `branch` | one session's state in memory, and all writes to it |
//! | `context` | the one function that prepares a context |
//! | `compact` | the one function that compacts, and its background jobs |
//! | `exchange` | prepare, send and recover, for `turn` and `proxy` alike |
//! | `plugins` | binds plugins to a branch, and tells extensions what happened |

mod branch;
mod compact;
pub mod config;
mod context;
mod error;
mod events;
mod exchange;
mod flush;
mod gateway;
mod history;
mod home;
mod key;
mod plugins;
mod proxy;
mod recall;
mod reset;
mod session;
mod setting;
mod status;
mod turn;
mod workspace;

pub use compact::{CompactOptions, CompactionResult};
pub use context::{Context, ContextOptions};
pub use error::{ErrorKind, GatewayError, Result};
pub use events::Event;
pub use gateway::{Clock, Gateway, Role};
pub use history::{Appended, HistoryPage, HistoryQuery};
pub use home::{Home, HomeLock, private_file};
pub use key::SessionKey;
pub use proxy::{ProxyRequest, ProxyResponse, SESSION_HEADER};
pub use recall::{EXPAND_TOOL, Recall, SEARCH_TOOL, SearchHit};
pub use status::{AgentStatus, SessionDetail, SessionList, SessionQuery, SessionSummary, Status};
pub use turn::{Input, Turn, TurnCall, TurnEvent, TurnResult};
