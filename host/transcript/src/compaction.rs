//! What a `compaction` entry holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::Value;

use crate::{EntryId, Excerpt, Extra};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    /// The whole text that the model gets: the provider's account, then the record.
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_kept_entry_id: Option<EntryId>,
    #[serde(default, deserialize_with = "crate::message::any_count")]
    pub tokens_before: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens_after: Option<u32>,
    /// Whatever the provider wished to store beside its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
    /// Absent on a compaction that another program wrote.
    #[serde(rename = "tersely", skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Provenance>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Compaction {
    /// The summary without the record: what the next provider builds on.
    pub fn account(&self) -> &str {
        let own = self.provenance.as_ref().and_then(|made| self.summary.get(..made.account_bytes));
        own.unwrap_or(&self.summary)
    }
}

/// How a compaction came about, and what the next one needs from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Provenance {
    /// Who wrote the account.
    pub provider: String,
    /// Written in place of a provider that failed or was late; the next compaction redoes it.
    pub stand_in: bool,
    pub reason: Reason,
    pub attempts: Vec<Attempt>,
    pub duration_ms: u64,
    /// The length of the account at the start of `summary`.
    pub account_bytes: usize,
    /// Covered entries that stay live, oldest first: instructions, pins and extension state.
    pub carried: Vec<EntryId>,
    /// For those of which only a part stays, that part.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub excerpts: BTreeMap<EntryId, Excerpt>,
    /// A later entry that a branch must hold too, since a pin or state that hangs there had a say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requires: Option<EntryId>,
    /// The state that the record is rendered from.
    pub record: Packed,
}

/// JSON that is held as text. Every session in memory has a record, which as a tree of values would
/// take many times the room.
#[derive(Debug, Clone, PartialEq)]
pub struct Packed(Box<str>);

impl Packed {
    pub fn of(value: &Value) -> Self {
        Self(value.to_string().into())
    }

    pub fn json(&self) -> &str {
        &self.0
    }
}

impl Default for Packed {
    fn default() -> Self {
        Self::of(&Value::Null)
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self::of(&value))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    #[default]
    Manual,
    /// The context nears the window, but still fits.
    Threshold,
    /// The context does not fit.
    Overflow,
    /// The context passed a limit in bytes.
    Bytes,
}

/// One provider's or hook's part in a compaction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub provider: String,
    pub outcome: AttemptOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    pub duration_ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AttemptOutcome {
    Ok,
    /// It chose not to act.
    Declined,
    /// It reported an error, or gave something unusable.
    Failed,
    /// It trapped or passed a limit.
    Crashed,
}
