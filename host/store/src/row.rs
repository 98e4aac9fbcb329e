//! The mutable row of a session, in parts by who writes them. Its JSON is one flat object.
//!
//! Times are milliseconds since the epoch.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;
use tersely_transcript::{Calibration, EntryId, Extra};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Row {
    /// The present transcript.
    pub session_id: String,
    /// Any change to the row; for listing and pruning only.
    pub updated_at: i64,
    #[serde(flatten)]
    #[schema(inline)]
    pub lineage: Lineage,
    #[serde(flatten)]
    #[schema(inline)]
    pub marks: Marks,
    #[serde(flatten)]
    #[schema(inline)]
    pub labels: Labels,
    #[serde(flatten)]
    #[schema(inline)]
    pub preferences: Preferences,
    #[serde(flatten)]
    #[schema(inline)]
    pub inbox: Inbox,
    #[serde(flatten)]
    #[schema(inline)]
    pub usage: ModelUsage,
    #[serde(flatten)]
    #[schema(inline)]
    pub compactions: CompactionCycle,
    #[serde(flatten)]
    #[schema(ignore)]
    pub client: ProxyClient,
    // Last, so that it gets only what no part has taken.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    pub extra: Extra,
}

/// Where the present transcript came from. Written when one starts.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Lineage {
    /// Drives the daily reset.
    pub session_started_at: Option<i64>,
    pub forked_from_parent: Option<bool>,
    pub parent_session_key: Option<String>,
    /// The transcript before the last reset.
    pub previous_session_id: Option<String>,
}

/// How the session is filed. Written by an operator, and by maintenance.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Marks {
    pub last_read_at: Option<i64>,
    pub marked_unread_at: Option<i64>,
    pub archived_at: Option<i64>,
    /// `manual`, or the limit for which maintenance archived it.
    pub archive_reason: Option<String>,
    pub pinned_at: Option<i64>,
}

/// What the conversation is. Written by an operator, and by its channel.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Labels {
    pub label: Option<String>,
    pub display_name: Option<String>,
    pub chat_type: Option<String>,
    /// The channel that the conversation is on.
    pub provider: Option<String>,
    pub subject: Option<String>,
    pub room: Option<String>,
    pub space: Option<String>,
}

/// What a person chose. Written by an operator, and by chat commands.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Preferences {
    pub thinking_level: Option<String>,
    pub verbose_level: Option<String>,
    pub reasoning_level: Option<String>,
    pub elevated_level: Option<String>,
    pub fast_mode: Option<Value>,
    pub send_policy: Option<SendPolicy>,
    pub provider_override: Option<String>,
    pub model_override: Option<String>,
    pub auth_profile_override: Option<String>,
}

/// Written when input arrives.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Inbox {
    /// The last input from a person; drives the idle reset.
    pub last_interaction_at: Option<i64>,
    /// Set if the transcript holds a system prompt or tools from a turn, which a reset carries over.
    /// In a proxy session, set once a request has had tools.
    pub has_setup: Option<bool>,
    /// Set while a session that is due for a reset has been kept for one more message.
    pub resumed: Option<bool>,
    /// Notices that wait for the next message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub system_events: Vec<String>,
}

/// Written when a context is counted, or a model answers.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ModelUsage {
    /// The last finished turn.
    pub last_activity_at: Option<i64>,
    /// The model of the last call, and its provider.
    pub model: Option<String>,
    pub model_provider: Option<String>,
    /// Sums over all calls.
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub total_tokens: Option<u64>,
    /// The size of the context when it was last counted, and the window that it had to fit.
    pub context_tokens: Option<u32>,
    pub context_window: Option<u32>,
    /// When a request last went to the model; its prompt cache is warm for a while after.
    pub last_request_at: Option<i64>,
    #[schema(value_type = Option<Object>)]
    pub calibration: Option<Calibration>,
}

/// Written by compactions, and by the memory flush before each.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CompactionCycle {
    pub compaction_count: u32,
    pub memory_flush_at: Option<i64>,
    pub memory_flush_compaction_count: Option<u32>,
    /// How the last flush went, or why it was skipped.
    pub memory_flush: Option<Value>,
}

/// Written by the proxy, and not shown.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProxyClient {
    /// The size at which the client would compact if it were left alone.
    pub client_threshold: Option<u32>,
    /// Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier_branches: Vec<EarlierBranch>,
}

/// A history that a proxy's client has replaced with a summary of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct EarlierBranch {
    /// A hash of the client's id for the conversation, or for the subagent, whose history it was.
    pub thread: String,
    pub tip: EntryId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SendPolicy {
    Allow,
    Deny,
}
