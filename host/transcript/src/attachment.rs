//! Reads the blocks that are neither text nor calls: documents, search results, and the work of a
//! provider's own tools.
//!
//! Providers add such types all the time, so they are read by shape: every string is text, unless
//! its key or its form says otherwise.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::{Block, Extra, tokens};

const BOOKKEEPING_KEYS: [&str; 8] =
    ["type", "id", "call_id", "tool_use_id", "status", "media_type", "format", "detail"];
/// Under these, a block says what it is of.
const TITLE_KEYS: [&str; 8] = ["title", "filename", "query", "url", "source", "file_id", "name", "tool_name"];

impl Block {
    /// The text in a provider's own block, a string to a line.
    pub fn attached_text(&self) -> Option<String> {
        let Self::Opaque(fields) = self else { return None };
        let mut strings = Vec::new();
        collect_fields(fields, &mut strings);
        (!strings.is_empty()).then(|| strings.join("\n"))
    }

    /// A few words by which to know an image or a provider's own block, such as `document lease.pdf`.
    pub fn label(&self) -> Option<String> {
        let Self::Opaque(fields) = self else { return matches!(self, Self::Image { .. }).then(|| "image".into()) };
        let kind = self.opaque_type().unwrap_or("block");
        let title = TITLE_KEYS.iter().find_map(|key| find(fields, key)).unwrap_or_default();
        Some(kind.split_whitespace().chain(tokens::head(title, 40).split_whitespace()).collect::<Vec<_>>().join(" "))
    }
}

fn find<'a>(fields: &'a Extra, key: &str) -> Option<&'a str> {
    let own = fields.get(key).and_then(Value::as_str).filter(|text| !text.is_empty() && !text.starts_with("data:"));
    own.or_else(|| fields.values().filter_map(Value::as_object).find_map(|inner| find(inner, key)))
}

fn collect_fields<'a>(fields: &'a Extra, strings: &mut Vec<Cow<'a, str>>) {
    let text = |key| fields.get(key).and_then(Value::as_str).unwrap_or_default();
    if text("type") == "base64" {
        return strings.extend(decoded(text("media_type"), text("data")));
    }
    // Keys that start with `$` are Tersely's own notes.
    let is_text = |key: &str| !BOOKKEEPING_KEYS.contains(&key) && !key.starts_with('$') && !key.contains("encrypted");
    fields.iter().filter(|(key, _)| is_text(key)).for_each(|(_, value)| collect(value, strings));
}

fn collect<'a>(value: &'a Value, strings: &mut Vec<Cow<'a, str>>) {
    match value {
        Value::String(text) => match text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")) {
            Some((media_type, data)) => strings.extend(decoded(media_type, data)),
            None if text.trim().is_empty() || tokens::is_encoded(text) => {}
            None => strings.push(text.into()),
        },
        Value::Array(items) => items.iter().for_each(|item| collect(item, strings)),
        Value::Object(fields) => collect_fields(fields, strings),
        _ => {}
    }
}

fn decoded(media_type: &str, data: &str) -> Option<Cow<'static, str>> {
    let is_text =
        media_type.starts_with("text/") || ["json", "xml", "yaml"].iter().any(|end| media_type.ends_with(end));
    let bytes = is_text.then(|| BASE64_STANDARD.decode(data))?.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned().into())
}
