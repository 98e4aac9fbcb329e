//! The `session` section.

use std::collections::BTreeMap;

use serde::Deserialize;
use tersely_engine::settings::{ResetByType, ResetRule};
use tersely_store::SendPolicy;

use super::maintenance::MaintenanceSettings;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SessionSettings {
    pub scope: Scope,
    /// What follows `agent:<id>:` in the main session's key.
    pub main_key: String,
    pub dm_scope: DmScope,
    pub group_scope: GroupScope,
    /// A name for each person who has several ids, written as `channel:peer`.
    pub identity_links: BTreeMap<String, Vec<String>>,
    pub send_policy: SendRules,
    pub reset: Option<ResetRule>,
    pub reset_by_type: ResetByType,
    pub reset_by_channel: BTreeMap<String, ResetRule>,
    /// For a rule that gives none of its own.
    pub idle_minutes: Option<u32>,
    /// Commands that give a key a new transcript.
    pub reset_triggers: Vec<String>,
    pub write_lock: WriteLock,
    pub maintenance: MaintenanceSettings,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self {
            scope: Scope::PerSender,
            main_key: "main".into(),
            dm_scope: DmScope::PerChannelPeer,
            group_scope: GroupScope::PerGroup,
            identity_links: BTreeMap::new(),
            send_policy: SendRules::default(),
            reset: None,
            reset_by_type: ResetByType::default(),
            reset_by_channel: BTreeMap::new(),
            idle_minutes: None,
            reset_triggers: vec!["/new".into(), "/reset".into()],
            write_lock: WriteLock::default(),
            maintenance: MaintenanceSettings::default(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    PerSender,
    /// Every message goes to one session.
    Global,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DmScope {
    Main,
    PerPeer,
    PerChannelPeer,
    PerAccountChannelPeer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GroupScope {
    PerGroup,
    Main,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SendRules {
    pub default: Option<SendPolicy>,
    pub rules: Vec<SendRule>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SendRule {
    pub action: SendPolicy,
    #[serde(rename = "match", default)]
    pub when: SendMatch,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SendMatch {
    pub channel: Option<String>,
    pub chat_type: Option<String>,
    /// Of what follows `agent:<id>:`.
    pub key_prefix: Option<String>,
    pub raw_key_prefix: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct WriteLock {
    /// How long an operator's change waits for the session's running turn.
    pub acquire_timeout_ms: u64,
}

impl Default for WriteLock {
    fn default() -> Self {
        Self { acquire_timeout_ms: 60_000 }
    }
}
