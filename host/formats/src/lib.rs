//! Transcript files, and providers' requests, streams and errors.

pub mod files;
pub mod wire;
