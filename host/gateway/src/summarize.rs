//! Summarises messages for a program that keeps its own sessions, as OpenClaw does. Nothing is stored.

use std::sync::Arc;

use serde::Deserialize;
use tersely_compaction::CompactionSettings;
use tersely_store::{Row, Store};
use tersely_transcript::{Entry, Message, Role};

use crate::branch::Branch;
use crate::key::{DEFAULT_AGENT, agent_id};
use crate::session::Session;
use crate::{CompactOptions, CompactionResult, Gateway, Result, SessionKey};

/// A context of this size gets a summary of at most 3,000 tokens, or about 12,000 characters. OpenClaw
/// adds notes of its own, and cuts the whole off at 16,000.
const BUDGET: u32 = 10_000;

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SummaryRequest {
    /// As pi and OpenClaw store them, oldest first.
    #[schema(value_type = Vec<Object>)]
    pub messages: Vec<Message>,
    /// The summary of what came before them.
    pub previous_summary: Option<String>,
    /// What the summary should dwell on.
    pub instructions: Option<String>,
    /// In place of the configured one.
    pub provider: Option<String>,
    /// Whose settings apply; the default agent's if unset.
    pub agent: Option<String>,
}

impl Gateway {
    /// The result is that of a preview. Dropping the future aborts it.
    pub async fn summarize(self: &Arc<Self>, request: SummaryRequest) -> Result<CompactionResult> {
        let SummaryRequest { messages, previous_summary, instructions, provider, agent } = request;
        let key =
            SessionKey::parse(&format!("agent:{}:summarize", agent_id(agent.as_deref().unwrap_or(DEFAULT_AGENT))))?;
        let previous = previous_summary.filter(|text| !text.trim().is_empty()).map(|text| Message {
            role: Role::CompactionSummary,
            extra: [("summary".to_owned(), text.into())].into_iter().collect(),
            ..Message::default()
        });
        let session = Arc::new(Session::new(key.clone(), Store::in_memory()?, self).unannounced());
        let entries = previous.into_iter().chain(messages).map(Entry::new).collect();
        let (_, stored) = session.lock_or_create().await?.append(entries);
        stored.await?;

        let mut setting = self.setting(&key, self.model_of(&key, &Row::default(), None)?, 0, None).await?;
        // The caller keeps a tail of its own, and has its own threshold.
        let settings = CompactionSettings::clone(&setting.compaction);
        setting.compaction = Arc::new(CompactionSettings { keep_recent_tokens: None, threshold: None, ..settings });
        setting.within(BUDGET);
        let options = CompactOptions { instructions, provider, preview: true, ..CompactOptions::default() };
        self.compact_by_hand(&Branch::at_leaf(session), &setting, options).await
    }
}
