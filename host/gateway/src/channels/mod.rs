//! Which session a message is for: one from a chat channel, or a scheduled job's.

mod cron;
mod route;

pub use cron::{Cron, CronJob, CronRun, RunEnding, RunOutcome};
pub(crate) use route::send_policy;
pub use route::{Channels, ChatType, Route, Routed};
