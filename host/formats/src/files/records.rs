//! Splits a file into its JSON objects without building them, and gets past torn and glued lines.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Format, ReadError, Warnings};

/// One JSON value, checked for syntax only.
#[derive(Debug, Clone, Copy)]
pub(super) struct Record<'a> {
    pub line: usize,
    pub json: &'a str,
}

impl<'a> Record<'a> {
    pub fn parse<T: Deserialize<'a>>(&self, warnings: &mut Warnings) -> Option<T> {
        let parsed = serde_json::from_str(self.json);
        parsed.inspect_err(|error| warnings.left_out(self.line, without_position(error))).ok()
    }

    /// The record for a value inside this one.
    pub fn inner(&self, value: &'a RawValue) -> Self {
        Self { line: self.line, json: value.get() }
    }
}

/// The fields of a record, unparsed. Anything but an object has none.
pub(super) struct Shape<'a>(HashMap<Cow<'a, str>, &'a RawValue>);

impl<'a> Shape<'a> {
    pub fn of(record: &Record<'a>) -> Self {
        Self(serde_json::from_str(record.json).unwrap_or_default())
    }

    pub fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    pub fn get<T: Deserialize<'a>>(&self, field: &str) -> Option<T> {
        serde_json::from_str(self.0.get(field)?.get()).ok()
    }

    pub fn kind(&self) -> Option<String> {
        self.get("type")
    }
}

/// The format that this record proves, if any. Which API a list is for shows only in all of it.
pub(super) fn detect(record: &Record) -> Option<Format> {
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

pub(super) fn decode<'a>(bytes: &'a [u8], line: Option<usize>, warnings: &mut Warnings) -> Cow<'a, str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        warnings.add(line, "bytes that are not UTF-8 were replaced by U+FFFD");
    }
    text
}

/// The items of a file that is one array; otherwise its top-level values, however they are laid out.
pub(super) fn of_file<'a>(text: &'a str, warnings: &mut Warnings) -> Result<Vec<Record<'a>>, ReadError> {
    let first_line = text.trim_start().lines().next().ok_or(ReadError::Empty)?.trim_end();
    let mut by_line = || text.lines().zip(1..).flat_map(|(text, line)| of_line(text, line, warnings)).collect();
    let is_array = first_line.starts_with('[');
    if !is_array && serde_json::from_str::<&RawValue>(first_line).is_ok() {
        return Ok(by_line());
    }
    let values = match is_array {
        true => serde_json::from_str(text),
        false => serde_json::Deserializer::from_str(text).into_iter().collect(),
    };
    values.map(|values| numbered(text, values)).or_else(|error| {
        // The lines of a broken document are no records, but those after a torn first line are.
        let is_document = is_array || first_line.ends_with(['{', '[']);
        let records: Vec<_> = if is_document { Vec::new() } else { by_line() };
        let is_transcript = records.iter().any(|record| detect(record).is_some());
        is_transcript.then_some(records).ok_or(ReadError::NotJson(error))
    })
}

fn numbered<'a>(text: &'a str, values: Vec<&'a RawValue>) -> Vec<Record<'a>> {
    let (mut line, mut counted) = (1, 0);
    let record = |value: &'a RawValue| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..start]).count();
        counted = start;
        Record { line, json: value.get() }
    };
    values.into_iter().map(record).collect()
}

/// The whole records on one line. A writer that died mid-line leaves a torn one, and the next
/// writer glues its own to that. A power cut leaves NULs.
pub(super) fn of_line<'a>(text: &'a str, line: usize, warnings: &mut Warnings) -> Vec<Record<'a>> {
    let text = text.trim_matches(['\0', '\u{feff}', '\u{1a}']);
    let mut records = Vec::new();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    while let Some(value) = values.next() {
        match value {
            Ok(value) if value.get().starts_with('{') => records.push(Record { line, json: value.get() }),
            Err(error) if error.is_eof() => warnings.left_out(line, "the record is cut short"),
            _ => {
                let glued = last_object(&text[values.byte_offset()..]);
                records.extend(glued.map(|json| Record { line, json }));
                let rest = if glued.is_some() { "; the whole one after it was read" } else { "" };
                warnings.left_out(line, format_args!("the record is not valid JSON{rest}"));
                return records;
            }
        }
    }
    if records.len() > 1 {
        warnings.add(line, format_args!("{} records share the line; all were read", records.len()));
    }
    records
}

/// The object that ends `text`, found from its end, since what comes before it is broken.
fn last_object(text: &str) -> Option<&str> {
    let bytes = text.trim_end().as_bytes();
    let (mut depth, mut in_string) = (0_usize, false);
    for (at, byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'"' => in_string ^= bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0,
            b'}' if !in_string => depth += 1,
            b'{' if !in_string => depth = depth.checked_sub(1)?,
            _ => {}
        }
        if depth == 0 {
            return serde_json::from_str(text.get(at..)?).ok().map(RawValue::get).filter(|json| json.starts_with('{'));
        }
    }
    None
}

/// The parser counts lines from the start of the record, which would mislead.
fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).to_owned()
}
