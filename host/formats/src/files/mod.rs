//! Reads transcript files of several agents, and writes pi's. No I/O of its own.
//!
//! The format is told from the structure of the JSON alone. Damage costs only the record that it
//! touches: the rest is read, and a [`Warning`] names the line.

mod claude_code;
mod codex;
mod export;
mod lists;
mod opencode;
mod originals;
mod pi;
mod records;
mod report;
mod thread;
mod write;

use std::fmt;

use serde::Serialize;
use tersely_transcript::Transcript;

pub use export::PiWriter;
pub use originals::originals;
pub use pi::PiReader;
pub use records::mend_json;
pub use report::{ReadError, Warning};

use records::{Record, Shape};
use report::Warnings;

/// The largest file that [`read`] takes. [`PiReader`] limits only the length of a line.
pub const MAX_FILE_BYTES: usize = 1 << 30;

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

#[derive(Debug)]
pub struct Reading {
    pub format: Format,
    pub transcript: Transcript,
    pub warnings: Vec<Warning>,
}

/// Reads a whole file of any known format. The same bytes always give the same entries and ids.
pub fn read(bytes: &[u8]) -> Result<Reading, ReadError> {
    check_size(bytes.len() as u64)?;
    let mut warnings = Warnings::default();
    let mended = mend_json(bytes);
    let text = records::decode(&mended, None, &mut warnings);
    let records = records::of_file(&text, &mut warnings)?;
    let (format, transcript) = match records.iter().find_map(detect) {
        Some(Format::Pi) => (Format::Pi, pi::read(&records, &mut warnings)),
        Some(Format::ClaudeCode) => (Format::ClaudeCode, claude_code::read(&records, &mut warnings)),
        Some(Format::Codex) => (Format::Codex, codex::read(&records, &mut warnings)),
        _ => match records.iter().filter(|record| opencode::is_export(record)).collect::<Vec<_>>()[..] {
            [] => lists::read(&records, &mut warnings)?,
            [export] => (Format::Opencode, opencode::read(export, &mut warnings)),
            ref several => return Err(ReadError::SeveralConversations(several.len())),
        },
    };
    Ok(Reading { format, transcript, warnings: warnings.into_list() })
}

/// Refuses what [`read`] would, for a caller that can know the size without reading.
pub fn check_size(bytes: u64) -> Result<(), ReadError> {
    if bytes > MAX_FILE_BYTES as u64 { Err(ReadError::TooLarge) } else { Ok(()) }
}

/// The format that this record proves, if any. Which API a list is for shows only in all of it.
fn detect(record: &Record) -> Option<Format> {
    let shape = Shape::of(record);
    if shape.has("role") {
        return Some(Format::OpenAi);
    }
    match shape.kind()?.as_str() {
        "session_meta" | "response_item" | "turn_context" | "event_msg" if shape.has("payload") => Some(Format::Codex),
        "user" | "assistant" if shape.has("message") => Some(Format::ClaudeCode),
        "session" if !shape.has("messages") => Some(Format::Pi),
        "message" if shape.has("message") => Some(Format::Pi),
        _ => None,
    }
}
