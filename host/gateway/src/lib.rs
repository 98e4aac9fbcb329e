//! What Tersely does: it keeps sessions, fits them into a window and runs their turns. No HTTP.
//!
//! | module | job |
//! | --- | --- |
//! | `gateway` | start, reload and shutdown; finds agents and sessions |
//! | `session`, `branch` | one session's state in memory, and all writes to it |
//! | `context` | the one function that prepares a context |
//! | `compact` | the one function that compacts, and its background jobs |
//! | `exchange` | prepare, send and recover, for `turn` and `proxy` alike |
//! | `route`, `reset`, `lineage`, `cron` | which session a message is for, and where a session starts from |
//! | `upkeep` | limits of age, count and disk; archives and deletion |
//! | `plugins` | binds plugins to a branch, and tells extensions what happened |

mod backup;
mod branch;
mod compact;
pub mod config;
mod context;
mod cron;
pub mod doctor;
mod error;
pub mod eval;
mod events;
mod exchange;
mod export;
mod flush;
mod gateway;
mod history;
mod home;
pub mod import;
mod inspect;
mod key;
mod lineage;
mod patch;
mod plugins;
mod proxy;
mod recall;
mod reset;
mod room;
mod route;
mod session;
mod setting;
mod status;
mod summarize;
mod system_events;
mod transfer;
mod turn;
mod upkeep;
mod workspace;

pub use backup::{BackupOptions, BackupReport};
pub use compact::{CompactOptions, CompactionResult};
pub use context::{Context, ContextOptions};
pub use cron::{CronJob, CronRun, RunEnding, RunOutcome};
pub use error::{ErrorKind, GatewayError, Result};
pub use events::Event;
pub use export::{ExportOptions, ExportReport};
pub use gateway::{Clock, Gateway, Role};
pub use history::{Appended, HistoryPage, HistoryQuery};
pub use home::{Home, HomeLock, private_file};
pub use inspect::{LossQuery, Losses, Timeline, Window, WindowQuery};
pub use key::{SessionKey, SessionKind};
pub use lineage::{BranchEnd, Checkpoint, ForkOptions, LeafMove, MovedLeaf};
pub use patch::SessionPatch;
pub use proxy::{PLAN_HEADER, ProxyRequest, ProxyResponse, SESSION_HEADER, THRESHOLD_HEADER};
pub use recall::{Recall, RecallTool, SearchHit, recall_token};
pub use route::{ChatType, Route, Routed};
pub use status::{AgentStatus, SessionDetail, SessionList, SessionQuery, SessionSummary, Status};
pub use summarize::SummaryRequest;
pub use transfer::{Omission, Progress};
pub use turn::silent::deliverable;
pub use turn::{Input, Turn, TurnCall, TurnEvent, TurnResult};
pub use upkeep::{Action, Cleanup, CleanupOptions, Deleted, DeletedAgent, Limit, StoreCleanup, Verb};
