//! The spellings of messages that requests can use.

use serde::{Deserialize, Serialize};
use tersely_formats::wire::Api;

/// Whose spelling of messages a request uses.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Format {
    /// Chat Completions.
    #[default]
    OpenAi,
    Anthropic,
    /// OpenAI Responses input items.
    Responses,
}

impl From<Format> for Api {
    fn from(format: Format) -> Self {
        match format {
            Format::OpenAi => Self::OpenAiCompletions,
            Format::Anthropic => Self::AnthropicMessages,
            Format::Responses => Self::OpenAiResponses,
        }
    }
}
