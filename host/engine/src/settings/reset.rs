//! When a session starts afresh by itself.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::error::Result;

#[derive(Debug, Clone, Default)]
pub struct ResetSettings {
    pub general: Option<ResetRule>,
    pub by_type: ResetByType,
    pub by_channel: BTreeMap<String, ResetRule>,
    /// For a rule that gives none of its own.
    pub idle_minutes: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ResetRule {
    pub mode: Option<ResetMode>,
    #[serde(deserialize_with = "hour")]
    pub at_hour: Option<i8>,
    /// Zero is off.
    pub idle_minutes: Option<u32>,
}

fn hour<'de, D: Deserializer<'de>>(from: D) -> Result<Option<i8>, D::Error> {
    match i64::deserialize(from)? {
        hour @ 0..24 => Ok(Some(hour as i8)),
        _ => Err(D::Error::custom("expected an hour from 0 to 23")),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResetMode {
    None,
    Daily,
    Idle,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ResetByType {
    #[serde(alias = "dm")]
    pub direct: Option<ResetRule>,
    pub group: Option<ResetRule>,
    pub thread: Option<ResetRule>,
}
