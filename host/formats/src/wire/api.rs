//! The three APIs, by name and by path.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Api {
    /// Ollama's native API is served through its Chat Completions endpoint.
    #[serde(rename = "openai-completions", alias = "ollama")]
    OpenAiCompletions,
    #[serde(rename = "anthropic-messages")]
    AnthropicMessages,
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::OpenAiCompletions, Self::AnthropicMessages, Self::OpenAiResponses];

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAiCompletions => "openai-completions",
            Self::AnthropicMessages => "anthropic-messages",
            Self::OpenAiResponses => "openai-responses",
        }
    }

    /// The endpoint's path, after the API's version.
    pub fn path(self) -> &'static str {
        match self {
            Self::OpenAiCompletions => "/chat/completions",
            Self::AnthropicMessages => "/messages",
            Self::OpenAiResponses => "/responses",
        }
    }

    pub fn of_path(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| path.trim_end_matches('/').ends_with(api.path()))
    }

    pub(super) fn list_key(self) -> &'static str {
        if self == Self::OpenAiResponses { "input" } else { "messages" }
    }

    pub(super) fn system_key(self) -> Option<&'static str> {
        match self {
            Self::OpenAiCompletions => None,
            Self::AnthropicMessages => Some("system"),
            Self::OpenAiResponses => Some("instructions"),
        }
    }
}
