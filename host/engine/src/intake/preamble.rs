//! What a turn sends before the conversation.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersely_formats::wire::Tool;
use tersely_transcript::{Body, Entry, Live};

use crate::error::{EngineError, Result};
use crate::request::fixed_tokens;
use crate::settings::AgentSettings;

const CUSTOM_TYPE: &str = "tersely.setup";

/// The caller's system prompt and tools. They are stored when they change, so that a request
/// which brings only tool results need not repeat them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preamble {
    pub system: Option<String>,
    pub tools: Vec<Value>,
}

impl Preamble {
    pub fn of(live: &Live) -> Self {
        live.state(CUSTOM_TYPE).and_then(|stored| Self::deserialize(stored).ok()).unwrap_or_default()
    }

    /// Takes what the caller gave, and returns the entry to store if that changes anything.
    pub fn update(&mut self, system: Option<String>, tools: Option<Vec<Value>>) -> Option<Entry> {
        let given = Self { system: system.or(self.system.clone()), tools: tools.unwrap_or_else(|| self.tools.clone()) };
        (std::mem::replace(self, given) != *self)
            .then(|| Entry::new(Body::custom(CUSTOM_TYPE, serde_json::json!(self))))
    }

    pub fn system<'a>(&'a self, agent: &'a AgentSettings) -> Option<&'a str> {
        self.system.as_deref().or(agent.system_prompt.as_deref()).filter(|text| !text.trim().is_empty())
    }

    pub fn tools(&self) -> Result<Vec<Tool>> {
        let invalid =
            |cause| EngineError::invalid(format!("a tool is not valid: {cause}"), "give it a `name` and `parameters`");
        self.tools.iter().map(|tool| Tool::deserialize(tool).map_err(invalid)).collect()
    }

    pub fn tokens(&self, agent: &AgentSettings) -> u32 {
        fixed_tokens(self.system(agent), &self.tools().unwrap_or_default())
    }
}
