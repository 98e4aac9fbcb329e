//! A call to a model, in no particular API.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tersely_transcript::{Message, tokens};

use super::ThinkingLevel;
use super::json::{Json, object};

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub model: String,
    /// With `model`, decides whose signatures may be sent back.
    pub provider: String,
    /// The system prompt comes first, as a `System` message.
    pub messages: Vec<Arc<Message>>,
    pub tools: Vec<Tool>,
    pub max_tokens: Option<u32>,
    /// Whether Chat Completions gets `max_tokens` under its newer name, which not every server knows.
    pub max_completion_tokens: bool,
    /// Whether Chat Completions gets `reasoning_content` on every earlier reply, as DeepSeek demands beside tools.
    pub returns_all_reasoning: bool,
    pub thinking: Option<ThinkingLevel>,
    /// Whether to place cache markers, in an API that needs them.
    pub cache: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

impl Tool {
    /// What a provider adds around each declaration.
    const FRAMING: u32 = 10;

    pub fn tokens(&self) -> u32 {
        [&self.name, &self.description, &self.parameters.to_string()]
            .into_iter()
            .map(|text| tokens::of_text(text))
            .fold(Self::FRAMING, u32::saturating_add)
    }

    /// The room that a declaration takes, in any API's spelling. A deferred one takes none until it is loaded.
    pub fn tokens_of_declaration(tool: &Value) -> u32 {
        match tool["tools"].as_array() {
            _ if tokens::is_deferred(tool) => 0,
            Some(members) => members.iter().map(Self::tokens_of_declaration).fold(Self::FRAMING, u32::saturating_add),
            None => tokens::of_text(&tool.to_string()).saturating_add(Self::FRAMING),
        }
    }

    pub(super) fn declaration(&self, schema_key: &'static str) -> Json<'_> {
        object! { "name": self.name.as_str() }
            .maybe("description", (!self.description.is_empty()).then_some(self.description.as_str()))
            .with(schema_key, &self.parameters)
    }
}

/// From the spelling of any of the three APIs.
impl TryFrom<Value> for Tool {
    type Error = &'static str;

    fn try_from(tool: Value) -> Result<Self, Self::Error> {
        let tool = tool.get("function").unwrap_or(&tool);
        let name = tool["name"].as_str().filter(|name| !name.is_empty()).ok_or("a tool needs a `name`")?;
        let parameters = match [&tool["parameters"], &tool["input_schema"]].into_iter().find(|value| !value.is_null()) {
            Some(schema) if schema.is_object() => schema.clone(),
            Some(_) => return Err("a tool's `parameters` must be a JSON Schema object"),
            None => json!({ "type": "object", "properties": {} }),
        };
        Ok(Self { name: name.into(), description: tool["description"].as_str().unwrap_or_default().into(), parameters })
    }
}
