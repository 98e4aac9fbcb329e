//! Tells which harness a request or a call to an MCP tool comes from, by asking each in turn.

use serde_json::{Map, Value};

pub use super::client::{Client, Headers, RequestPurpose};
use super::{claude_code, codex, opencode, pi};
use crate::wire::Inbound;

/// The `_meta` key under which Tersely's own extensions name the thread that calls a tool.
const THREAD_KEY: &str = "tersely/thread";

pub fn identify<'a>(headers: Headers<'a>, request: &Inbound) -> Option<Client<'a>> {
    let readers = [claude_code::request::read, codex::request::read, pi::request::read, opencode::request::read];
    readers.into_iter().find_map(|read| read(headers, request))
}

/// Where a harness says that a call to an MCP tool comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallSource<'a> {
    /// As [`Client::thread`] gives it.
    Thread(&'a str),
    /// The id of the call in the model's reply.
    Call(&'a str),
}

impl<'a> CallSource<'a> {
    /// From the call's `_meta`.
    pub fn of(meta: &'a Map<String, Value>) -> Option<Self> {
        let text = |key| meta.get(key)?.as_str();
        let thread = text(THREAD_KEY).or(text(codex::request::THREAD_KEY)).map(Self::Thread);
        thread.or(text(claude_code::request::CALL_KEY).map(Self::Call))
    }
}
