//! The formats that can be read.

use std::fmt;

use serde::Serialize;

/// The first version of pi's format whose entries need no upgrade.
pub(super) const PI_VERSION: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// Also OpenClaw's.
    Pi,
    ClaudeCode,
    Codex,
    Opencode,
    #[serde(rename = "openai")]
    OpenAi,
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    Anthropic,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Pi => "pi or OpenClaw",
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Opencode => "opencode",
            Self::OpenAi => "OpenAI messages",
            Self::OpenAiResponses => "OpenAI Responses items",
            Self::Anthropic => "Anthropic messages",
        })
    }
}
