//! The store as one SQLite file.
//!
//! One thread writes: it commits whatever has queued up as one synced transaction, so a write
//! that was awaited survives a power cut. Reads use connections of their own and never wait for it.

mod branches;
mod connection;
mod cron;
mod database;
mod entries;
mod health;
mod import;
mod pages;
mod removal;
mod schema;
mod search;
mod sessions;
mod store;
mod tuning;
mod writer;

pub use database::SqliteStore;
pub use health::verify;
