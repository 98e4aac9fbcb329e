//! Shows people what a model sees, how that has grown, and what compaction took away.
//!
//! Nothing here writes. Each answer costs as much as the live context, or as one bounded stretch of a branch.

mod inspector;
mod list;
mod losses;
mod stretch;
mod timeline;
mod window;

pub(crate) use inspector::source_name;
pub use inspector::{Inspector, SessionDetail};
pub use list::{SessionList, SessionQuery};
pub use losses::{LossQuery, Losses};
pub use timeline::Timeline;
pub use window::{Window, WindowQuery};
