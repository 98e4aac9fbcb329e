//! Transcript files, providers' requests, streams and errors, and the wording of agents' harnesses.

pub mod files;
pub mod harness;
pub mod wire;
