//! Reads transcript files of several agents, and writes pi's. No I/O of its own.
//!
//! The format is told from the structure of the JSON alone. Damage costs only the record that it
//! touches: the rest is read, and a [`Warning`] names the line.

mod claude_code;
mod codex;
mod export;
mod format;
mod lists;
mod opencode;
mod originals;
mod pi;
mod records;
mod report;
mod thread;
mod write;

use std::sync::Arc;

use tersely_transcript::{Body, Entry, Transcript};

pub use export::PiWriter;
pub use format::Format;
pub use originals::originals;
pub use pi::PiReader;
pub use report::{MAX_FILE_BYTES, ReadError, Warning};

use crate::wire::ExactArguments;
pub use crate::wire::mend_json;
use records::detect;
use report::Warnings;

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
    let exact = ExactArguments::among(records.iter().map(|record| record.json));
    let transcript = if exact.is_empty() { transcript } else { with_exact_arguments(&transcript, &exact) };
    Ok(Reading { format, transcript, warnings: warnings.into_list() })
}

/// Refuses what [`read`] would, for a caller that can know the size without reading.
pub fn check_size(bytes: u64) -> Result<(), ReadError> {
    if bytes > MAX_FILE_BYTES as u64 { Err(ReadError::TooLarge) } else { Ok(()) }
}

fn with_exact_arguments(rounded: &Transcript, exact: &ExactArguments) -> Transcript {
    let mut transcript = Transcript::new(rounded.header.clone());
    for entry in rounded.entries() {
        let mut entry = Entry::clone(entry);
        if let Body::Message { message, .. } = &mut entry.body {
            exact.restore(Arc::make_mut(message));
        }
        transcript.push(entry);
    }
    transcript
}
