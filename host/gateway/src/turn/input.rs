//! Decides what a turn's input adds to the session. Pure.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersely_formats::wire::Tool;
use tersely_transcript::{Body, Entry, Live, Message, Pairs, Role, ToolCall, View};

use crate::config::AgentSettings;
use crate::context::fixed_tokens;
use crate::{GatewayError, Result};

const SETUP_TYPE: &str = "tersely.setup";
const LATE: &str = include_str!("../../prompts/late.md");

/// The caller's system prompt and tools. They are stored when they change, so that a request
/// which brings only tool results need not repeat them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    pub system: Option<String>,
    pub tools: Vec<Value>,
}

impl Setup {
    pub fn of(live: &Live) -> Self {
        live.state(SETUP_TYPE).and_then(|stored| Self::deserialize(stored).ok()).unwrap_or_default()
    }

    /// Takes what the caller gave, and returns the entry to store if that changes anything.
    pub fn update(&mut self, system: Option<String>, tools: Option<Vec<Value>>) -> Option<Entry> {
        let given = Self { system: system.or(self.system.clone()), tools: tools.unwrap_or_else(|| self.tools.clone()) };
        (std::mem::replace(self, given) != *self).then(|| Entry::new(Body::custom(SETUP_TYPE, serde_json::json!(self))))
    }

    pub fn system<'a>(&'a self, agent: &'a AgentSettings) -> Option<&'a str> {
        self.system.as_deref().or(agent.system_prompt.as_deref()).filter(|text| !text.trim().is_empty())
    }

    pub fn tools(&self) -> Result<Vec<Tool>> {
        let invalid =
            |cause| GatewayError::invalid(format!("a tool is not valid: {cause}"), "give it a `name` and `parameters`");
        self.tools.iter().map(|tool| Tool::deserialize(tool).map_err(invalid)).collect()
    }

    pub fn tokens(&self, agent: &AgentSettings) -> u32 {
        fixed_tokens(self.system(agent), &self.tools().unwrap_or_default())
    }
}

/// Calls that have no result, each with the position of its message in the tail.
fn unanswered(live: &Live) -> Vec<(usize, &ToolCall)> {
    let messages: Vec<_> = live.tail.iter().map(|entry| entry.message().map(Arc::as_ref)).collect();
    let pairs = Pairs::of(messages.iter().copied());
    let mut open = Vec::new();
    for (at, message) in messages.into_iter().enumerate() {
        let calls = message.filter(|message| !message.was_cut_off()).into_iter().flat_map(Message::calls);
        open.extend(calls.zip(&pairs.results[at]).filter(|(_, result)| result.is_none()).map(|(call, _)| (at, call)));
    }
    open
}

/// The calls of the newest reply that still lack a result, unless the user has spoken since.
pub(super) fn awaited(live: &Live) -> Vec<ToolCall> {
    let is_spoken = |entry: &Arc<Entry>| entry.message().is_some_and(|message| message.role != Role::ToolResult);
    let last = live.tail.iter().rposition(is_spoken);
    unanswered(live).into_iter().filter(|&(at, _)| Some(at) == last).map(|(_, call)| call.clone()).collect()
}

/// The results that are new. One that is sent again, while the model has yet to answer it, is left out.
pub(super) fn new_results(live: &Live, results: Vec<Message>) -> Result<Vec<Message>> {
    let mut open = unanswered(live);
    let since_reply =
        || live.tail.iter().rev().filter_map(|entry| entry.message()).take_while(|m| m.role != Role::Assistant);
    let mut new = Vec::new();
    for result in results {
        let id = result.tool_call_id.clone().unwrap_or_default();
        if let Some(at) = open.iter().rposition(|(_, call)| call.id == id) {
            new.push(Message { tool_name: Some(open.remove(at).1.name.clone()), ..result });
        } else if !since_reply().any(|earlier| earlier.tool_call_id == result.tool_call_id) {
            return Err(GatewayError::UnknownCall {
                id,
                awaited: awaited(live).into_iter().map(|call| call.id).collect(),
            });
        }
    }
    Ok(new)
}

/// Input that the conversation has moved past leaves the model's own reply last, and it needs
/// something to answer.
pub(super) fn nudge(live: &Live) -> Option<Entry> {
    let last = live.tail.iter().rev().find_map(|entry| entry.outgoing())?;
    let ends_with_reply = || View::of(live).parts.last().is_some_and(|part| part.message.role == Role::Assistant);
    (last.role != Role::User && ends_with_reply())
        .then(|| Entry::new(Body::custom_message("tersely", LATE.trim().into(), false)))
}
