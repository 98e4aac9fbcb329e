//! Reads pi's and OpenClaw's JSONL, versions 1 to 4. Their entries are Tersely's own, so this
//! only brings old versions up to date and links the tree.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use tersely_transcript::{Body, Entry, EntryId, Header, Linker, Role, Transcript};

use super::format::PI_VERSION;
use super::records::{self, Record, Shape, detect};
use super::{Format, ReadError, Warning, Warnings};
use crate::wire::{ExactArguments, mend_json, unread_field};

const NEWEST_VERSION: u32 = 4;
const MAX_LINE_BYTES: u64 = 256 << 20;
/// Types whose loss from the context a person would notice.
const SPEAKING_TYPES: [&str; 5] = ["message", "custom_message", "compaction", "branch_summary", "reset"];

pub(super) fn read(records: &[Record], warnings: &mut Warnings) -> Transcript {
    let mut decoder = Decoder::default();
    let mut transcript = Transcript::default();
    for entry in records.iter().filter_map(|record| decoder.decode(record, warnings)) {
        transcript.push(entry);
    }
    transcript.header = decoder.header;
    transcript
}

/// Streams the linked entries of a transcript, holding one line and the ids seen so far.
#[derive(Debug)]
pub struct PiReader<R> {
    source: R,
    line: usize,
    decoder: Decoder,
    ready: VecDeque<Entry>,
    /// Whether a record has shown the file to be pi's; `None` until one shows any format.
    is_pi: Option<bool>,
    warnings: Warnings,
}

impl<R: BufRead> PiReader<R> {
    /// Reads as far as the header or, if that is lost, the first message.
    pub fn new(source: R) -> Result<Self, ReadError> {
        let (decoder, ready, warnings) = Default::default();
        let mut reader = Self { source, line: 0, decoder, ready, is_pi: None, warnings };
        while reader.is_pi.is_none() && reader.ready.len() < 100 && reader.read_line()? {}
        match reader.is_pi {
            Some(true) => Ok(reader),
            _ if reader.line == 0 => Err(ReadError::Empty),
            _ => Err(ReadError::NotPi),
        }
    }

    /// Its `id` is empty if the file has no header.
    pub fn header(&self) -> &Header {
        &self.decoder.header
    }

    /// The end of the active branch, once every entry has been taken.
    pub fn leaf(&self) -> Option<&EntryId> {
        self.decoder.linker.leaf()
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.clone().into_list()
    }

    /// Whether there was a line to read.
    fn read_line(&mut self) -> io::Result<bool> {
        let mut bytes = Vec::new();
        if self.source.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(false);
        }
        self.line += 1;
        if bytes.len() as u64 == MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
            self.warnings.left_out(self.line, format_args!("the line is longer than {} MiB", MAX_LINE_BYTES >> 20));
            return self.source.skip_until(b'\n').map(|_| true);
        }
        let mended = mend_json(&bytes);
        let text = records::decode(&mended, Some(self.line), &mut self.warnings);
        for record in records::of_line(text.trim_end(), self.line, &mut self.warnings) {
            self.is_pi = self.is_pi.or_else(|| detect(&record).map(|format| format == Format::Pi));
            self.ready.extend(self.decoder.decode(&record, &mut self.warnings));
        }
        Ok(true)
    }
}

impl<R: BufRead> Iterator for PiReader<R> {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            match self.read_line() {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return Some(Err(error)),
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

#[derive(Debug, Default)]
struct Decoder {
    header: Header,
    has_header: bool,
    linker: Linker,
    entries: u64,
}

impl Decoder {
    fn decode(&mut self, record: &Record, warnings: &mut Warnings) -> Option<Entry> {
        let restored = super::export::restore(record.json);
        let record = &Record { json: restored.as_deref().unwrap_or(record.json), ..*record };
        let mut entry: Entry = record.parse(warnings)?;
        if let Body::Unknown(fields) = &entry.body {
            match fields.get("type").and_then(|kind| kind.as_str()) {
                Some("session") => {
                    self.take_header(record, warnings);
                    return None;
                }
                Some(kind) if SPEAKING_TYPES.contains(&kind) || fields.contains_key("message") => warnings.add(
                    record.line,
                    format_args!("this {kind:?} entry is of no known shape; it is kept, but no model sees it"),
                ),
                Some(_) => {}
                None => {
                    warnings.left_out(record.line, "the record has no type");
                    return None;
                }
            }
        }
        if let Body::Message { message, .. } = &mut entry.body {
            ExactArguments::among([record.json]).restore(Arc::make_mut(message));
            if matches!(message.role, Role::User | Role::Assistant | Role::ToolResult)
                && message.content.is_empty()
                && message.api.is_none()
                && let Some(key) = unread_field(&message.extra).filter(|&key| key != "details")
            {
                warnings.add(record.line, format_args!("the text under `{key:.24}` is kept, but no model sees it"));
            }
        }
        if self.entries == 0 && !self.has_header {
            warnings.add(record.line, "no session header comes before the first entry");
        }
        self.upgrade_compaction(&mut entry);
        // Only an explicit null starts a new root.
        if entry.parent_id.is_none() && !entry.id.is_empty() && !Shape::of(record).has("parentId") {
            entry.parent_id = self.linker.leaf().cloned();
        }
        if let Some(repair) = self.linker.link(&mut entry) {
            warnings.add(record.line, repair);
        }
        self.entries += 1;
        Some(entry)
    }

    fn take_header(&mut self, record: &Record, warnings: &mut Warnings) {
        if std::mem::replace(&mut self.has_header, true) {
            return warnings.left_out(record.line, "a second session header");
        }
        self.header = record.parse(warnings).unwrap_or_default();
        let version = self.header.version.unwrap_or_default().max(PI_VERSION);
        if version > NEWEST_VERSION {
            warnings.add(record.line, format_args!("version {version} is read as version {NEWEST_VERSION}"));
        }
        self.header.version = Some(version);
    }

    /// Version 1 has no ids, and names the first entry kept by its position, the header's being 0.
    fn upgrade_compaction(&self, entry: &mut Entry) {
        if let Body::Compaction(compaction) = &mut entry.body
            && compaction.first_kept_entry_id.is_none()
            && let Some(index) = compaction.extra.shift_remove("firstKeptEntryIndex")
        {
            let position = index.as_u64().filter(|position| (1..=self.entries).contains(position));
            compaction.first_kept_entry_id = position.map(|position| Linker::id_at(position as usize));
        }
    }
}
