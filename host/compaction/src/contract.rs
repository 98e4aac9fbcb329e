//! What the engine needs from outside: providers, hooks and a model.
//!
//! Dropping any of these futures must stop the work; that is how an abort reaches a plugin.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersely_transcript::{AttemptOutcome, Entry, EntryId, Reason};

/// What a provider or a hook is told about a compaction.
#[derive(Debug, Clone, Default)]
pub struct Brief {
    /// The entries to summarise, oldest first. Each has an [`Entry::outgoing`] message.
    pub entries: Vec<Arc<Entry>>,
    /// If the cut falls inside a turn, the position in `entries` where that turn starts.
    pub split_turn: Option<usize>,
    pub first_kept: Option<EntryId>,
    /// Whether the agent is between a request and its final answer.
    pub mid_turn: bool,
    /// The last provider's text, without the record.
    pub previous_summary: Option<String>,
    /// From the configuration, the caller's focus text and the hooks.
    pub instructions: Vec<String>,
    pub identifier_policy: IdentifierPolicy,
    /// The most that the summary may take, by [`tersely_transcript::tokens::of_text`].
    pub token_budget: u32,
    pub tokens_before: u32,
    /// What the whole context must fit in.
    pub context_budget: u32,
    pub reason: Reason,
    pub session: SessionInfo,
}

#[derive(Debug, Clone, Default)]
pub struct SessionInfo {
    pub key: String,
    pub id: String,
    /// The conversation's model, as `provider/id`.
    pub model: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IdentifierPolicy {
    /// Ids, hashes, hosts, URLs and file names stay literal.
    #[default]
    Strict,
    Off,
    /// As `identifierInstructions` says; that text is among the brief's instructions.
    Custom,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Summary {
    pub text: String,
    pub details: Option<Value>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    Proceed {
        instructions: Option<String>,
        pins: Vec<EntryId>,
    },
    Cancel {
        reason: String,
    },
    /// The hook's own summary. `first_kept` may name one of the brief's entries, to keep more.
    Supply {
        summary: Summary,
        first_kept: Option<EntryId>,
    },
}

/// Why a provider or a hook gave no answer.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// Never `Ok`.
    pub outcome: AttemptOutcome,
    pub message: String,
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { outcome: AttemptOutcome::Failed, message: message.into(), hint: None }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

#[async_trait]
pub trait Provider: Send + Sync {
    fn id(&self) -> &str;

    async fn summarize(&self, brief: &Brief) -> Result<Summary, Failure>;
}

#[async_trait]
pub trait Hook: Send + Sync {
    fn id(&self) -> &str;

    async fn before_compact(&self, brief: &Brief) -> Result<Decision, Failure>;
}

/// One call without tools.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prompt {
    pub system: String,
    pub user: String,
    pub max_tokens: u32,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Completion {
    /// Without the model's reasoning.
    pub text: String,
    pub input_tokens: u32,
    pub output_tokens: u32,
    /// The output limit ended the text.
    pub cut_off: bool,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ModelFailure {
    /// The prompt was refused as too long, or silently truncated. `window` is the real one, if stated.
    #[error("the prompt does not fit the model's window")]
    TooLong { window: Option<u32> },
    #[error(transparent)]
    Other(Failure),
}

/// The summary model. Retries and fallback models are its own business.
#[async_trait]
pub trait Model: Send + Sync {
    fn window(&self) -> u32;

    fn max_output(&self) -> u32;

    /// How much of a call's output limit it has been told that it may think for.
    fn thinking_budget(&self) -> u32 {
        0
    }

    async fn complete(&self, prompt: Prompt) -> Result<Completion, ModelFailure>;
}
