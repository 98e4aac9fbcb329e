//! `agents.defaults.compaction`.

use std::num::NonZeroU64;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::IdentifierPolicy;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CompactionSettings {
    /// Off stops every automatic compaction; one that is asked for still runs.
    pub enabled: bool,
    pub mode: Mode,
    /// A plugin's id, or the path of a `.wasm` file.
    pub provider: Option<String>,
    /// The summary model, as `provider/id`; unset, the conversation's own.
    pub model: Option<String>,
    pub thinking_level: Option<String>,
    /// Added to every compaction's instructions.
    pub instructions: Option<String>,
    pub threshold: Option<Amount>,
    pub reserve_tokens: Option<u32>,
    pub reserve_tokens_floor: u32,
    pub keep_recent_tokens: Option<u32>,
    pub recent_turns_preserve: usize,
    pub identifier_policy: IdentifierPolicy,
    pub identifier_instructions: Option<String>,
    pub quality_guard: QualityGuard,
    pub mid_turn_precheck: Switch,
    pub max_active_transcript_bytes: ByteSize,
    pub truncate_after_compaction: bool,
    /// Headings in the workspace's `AGENTS.md` whose text every summary repeats.
    pub post_compaction_sections: Vec<String>,
    /// For each call to the summary model.
    pub timeout_seconds: NonZeroU64,
    pub notify_user: bool,
    pub memory_flush: MemoryFlushSettings,
    /// For `tersely eval`, which measures what the record adds.
    #[serde(skip)]
    pub without_record: bool,
}

impl Default for CompactionSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            mode: Mode::Safeguard,
            provider: None,
            model: None,
            thinking_level: None,
            instructions: None,
            threshold: None,
            reserve_tokens: None,
            reserve_tokens_floor: 0,
            keep_recent_tokens: None,
            recent_turns_preserve: 3,
            identifier_policy: IdentifierPolicy::Strict,
            identifier_instructions: None,
            quality_guard: QualityGuard::default(),
            mid_turn_precheck: Switch::default(),
            max_active_transcript_bytes: ByteSize(0),
            truncate_after_compaction: false,
            post_compaction_sections: Vec::new(),
            timeout_seconds: const { NonZeroU64::new(180).unwrap() },
            notify_user: false,
            memory_flush: MemoryFlushSettings::default(),
            without_record: false,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The provider's text, with only pins, the open request and the files.
    Default,
    /// The provider's text, with the whole record; the built-in summariser's text is audited.
    #[default]
    Safeguard,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Switch {
    pub enabled: bool,
}

impl Default for Switch {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct QualityGuard {
    pub enabled: bool,
    pub max_retries: u32,
}

impl Default for QualityGuard {
    fn default() -> Self {
        Self { enabled: true, max_retries: 1 }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct MemoryFlushSettings {
    pub enabled: bool,
    /// How far below the threshold the flush runs.
    pub soft_threshold_tokens: u32,
    /// Exactly this model, with no fallback, so that local work never reaches a paid one.
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub system_prompt: Option<String>,
    pub force_flush_transcript_bytes: ByteSize,
}

impl Default for MemoryFlushSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            soft_threshold_tokens: 4000,
            model: None,
            prompt: None,
            system_prompt: None,
            force_flush_transcript_bytes: ByteSize(2 << 20),
        }
    }
}

/// A number of tokens, or a share of the window such as `"80%"`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Amount {
    Tokens(u32),
    Share(f64),
}

impl Amount {
    pub fn of(self, window: u32) -> u32 {
        match self {
            Self::Tokens(tokens) => tokens,
            Self::Share(share) => (f64::from(window) * share) as u32,
        }
    }
}

/// A number of bytes, or text such as `"20mb"` in binary units. Zero and `false` mean no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ByteSize(pub u64);

impl ByteSize {
    pub fn is_reached_by(self, bytes: u64) -> bool {
        self.0 > 0 && bytes >= self.0
    }
}

/// A setting that may be a number or text, in lower case. `false` is zero.
fn spelling<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(text) => text.trim().to_lowercase(),
        serde_json::Value::Bool(false) => "0".into(),
        other => other.to_string(),
    })
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = spelling(from)?;
        let percent = text.strip_suffix('%');
        match percent.unwrap_or(&text).trim_end().parse::<f64>() {
            Ok(number) if percent.is_some() && (1.0..=100.0).contains(&number) => Ok(Self::Share(number / 100.0)),
            Ok(number) if percent.is_none() && number.is_finite() && number > 100.0 => Ok(Self::Tokens(number as u32)),
            _ => Err(D::Error::custom("expected more than 100 tokens, or a percentage such as \"80%\"")),
        }
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // To `bytesize`, as to SI, `mb` is a million bytes. Here every unit is binary, as in OpenClaw.
        let text = spelling(from)?;
        let bare = text.trim_end_matches(['i', 'b']);
        let binary = if bare.ends_with(char::is_alphabetic) { format!("{bare}ib") } else { bare.to_owned() };
        let size = binary.parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.as_u64())).map_err(|_| D::Error::custom("expected a size such as \"20mb\""))
    }
}
