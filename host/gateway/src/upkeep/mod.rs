//! Keeps each store within its limits of age, count and disk, beside the requests and in small steps.
//!
//! A person's conversation is only archived, which hides it from the list. What leaves the store
//! goes to a verified archive file first. Neither a start nor a read sets any of this off.

mod delete;
mod disk;
mod pass;
mod plan;
mod report;
mod service;

pub use delete::{Deleted, DeletedAgent, Deletions};
pub use report::{Action, Cleanup, CleanupOptions, Limit, Progress, StoreCleanup, Verb};
pub use service::Upkeep;
