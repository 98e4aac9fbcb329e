//! `agents.defaults`, and each entry of `agents.list`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};
use tersely_compaction::trimming::PrunedTools;
use tersely_compaction::{Amount, CompactionSettings};
use tersely_formats::wire::ThinkingLevel;

use super::span::Span;
use crate::error::Result;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct AgentSettings {
    /// Only in `agents.list`.
    pub id: Option<String>,
    pub model: Option<ModelChoice>,
    /// Settings that differ by model, under its `provider/id`.
    pub models: BTreeMap<String, ForModel>,
    pub system_prompt: Option<String>,
    pub thinking_default: Option<ThinkingLevel>,
    /// Treat every window as at most this large.
    pub context_tokens: Option<NonZeroU32>,
    pub workspace: Option<PathBuf>,
    pub workspace_access: WorkspaceAccess,
    #[serde(deserialize_with = "time_zone")]
    pub user_timezone: Option<TimeZone>,
    /// Whether turns offer the model `search` and `expand` once history has been compacted.
    pub recall: bool,
    pub compaction: Arc<CompactionSettings>,
    pub context_pruning: PruningSettings,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            id: None,
            model: None,
            models: BTreeMap::new(),
            system_prompt: None,
            thinking_default: None,
            context_tokens: None,
            workspace: None,
            workspace_access: WorkspaceAccess::Rw,
            user_timezone: None,
            recall: true,
            compaction: Arc::default(),
            context_pruning: PruningSettings::default(),
        }
    }
}

impl AgentSettings {
    /// The compaction settings for a conversation with this model.
    pub fn compaction_for(&self, model: Option<&str>) -> Arc<CompactionSettings> {
        let Some(ForModel { compaction: own }) = model.and_then(|name| self.models.get(name)) else {
            return self.compaction.clone();
        };
        Arc::new(CompactionSettings {
            enabled: own.enabled.unwrap_or(self.compaction.enabled),
            threshold: own.threshold.or(self.compaction.threshold),
            ..CompactionSettings::clone(&self.compaction)
        })
    }

    /// Every model that these settings name, each with its key.
    pub fn named_models(&self) -> Vec<(&'static str, &str)> {
        let chain = self
            .model
            .iter()
            .flat_map(|model| std::iter::once(model.primary()).chain(model.fallbacks().iter().map(String::as_str)));
        let mut named: Vec<_> = chain.map(|name| ("model", name)).collect();
        named.extend(self.compaction.model.as_deref().map(|name| ("compaction.model", name)));
        named.extend(self.compaction.memory_flush.model.as_deref().map(|name| ("compaction.memoryFlush.model", name)));
        named.extend(self.models.keys().map(|name| ("models", name.as_str())));
        named
    }

    /// The date and time where the user is.
    pub fn local_time(&self, millis: i64) -> jiff::ZonedDateTime {
        let zone = self.user_timezone.clone().unwrap_or_else(TimeZone::system);
        jiff::Timestamp::from_millisecond(millis).unwrap_or_default().to_zoned_datetime(zone)
    }
}

fn time_zone<'de, D: Deserializer<'de>>(from: D) -> Result<Option<TimeZone>, D::Error> {
    let unknown = |_| serde::de::Error::custom("expected a time zone's name, such as \"Asia/Shanghai\"");
    TimeZone::get(&String::deserialize(from)?).map(Some).map_err(unknown)
}

/// `"provider/id"`, or `{primary, fallbacks}`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected \"provider/id\", or { primary, fallbacks }")]
pub enum ModelChoice {
    One(String),
    Chain {
        primary: String,
        #[serde(default)]
        fallbacks: Vec<String>,
    },
}

impl ModelChoice {
    pub fn primary(&self) -> &str {
        let (Self::One(primary) | Self::Chain { primary, .. }) = self;
        primary
    }

    pub fn fallbacks(&self) -> &[String] {
        match self {
            Self::One(_) => &[],
            Self::Chain { fallbacks, .. } => fallbacks,
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ForModel {
    compaction: Trigger,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Trigger {
    enabled: Option<bool>,
    threshold: Option<Amount>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkspaceAccess {
    Rw,
    Ro,
    None,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PruningSettings {
    pub mode: PruningMode,
    /// How long the provider's prompt cache lasts.
    pub ttl: Span,
    pub tools: PrunedTools,
    pub hard_clear: HardClear,
}

impl Default for PruningSettings {
    fn default() -> Self {
        Self {
            mode: PruningMode::Off,
            ttl: Span(300_000),
            tools: PrunedTools::default(),
            hard_clear: HardClear::default(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PruningMode {
    Off,
    CacheTtl,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct HardClear {
    pub enabled: bool,
    pub placeholder: String,
}

impl Default for HardClear {
    fn default() -> Self {
        Self { enabled: true, placeholder: "[Old tool result content cleared]".into() }
    }
}
