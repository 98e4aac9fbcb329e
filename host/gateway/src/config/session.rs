//! The `session` section.

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SessionSettings {
    /// Commands that give a key a new transcript.
    pub reset_triggers: Vec<String>,
    pub write_lock: WriteLock,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self { reset_triggers: vec!["/new".into(), "/reset".into()], write_lock: WriteLock::default() }
    }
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
