//! Takes a provider's JSON apart. Whatever a decoder does not take is kept for the encoder.

use serde_json::Value;
use tersely_transcript::{Block, Content, Extra, Role};

use super::Api;

/// Starts the name of a kept field that records how something was spelt. Such a field is never sent.
pub(super) const NOTE: &str = "$tersely:";
/// On a message: its content was a list, though it may be all text.
pub(super) const LIST_NOTE: &str = "$tersely:list";
/// Anthropic's and OpenAI's cache markers, which move from one request to the next.
pub(super) const CACHE_MARKERS: [&str; 2] = ["cache_control", "prompt_cache_breakpoint"];

/// Why something cannot be decoded. The caller adds where.
#[derive(Debug)]
pub(super) struct Flaw(pub String);

impl<T: Into<String>> From<T> for Flaw {
    fn from(cause: T) -> Self {
        Self(cause.into())
    }
}

/// A JSON object, less its cache marker and the fields taken so far.
#[derive(Debug, Default)]
pub(super) struct Fields(pub Extra);

impl Fields {
    pub fn of(value: Value) -> Result<Self, Flaw> {
        let Value::Object(mut fields) = value else {
            return Err(format!("expected an object, found {}", kind_of(&value)).into());
        };
        fields.retain(|key, _| !CACHE_MARKERS.contains(&key.as_str()));
        Ok(Self(fields))
    }

    pub fn get(&self, key: &str) -> &Value {
        self.0.get(key).unwrap_or(&Value::Null)
    }

    pub fn kind(&self) -> &str {
        self.get("type").as_str().unwrap_or_default()
    }

    pub fn take(&mut self, key: &str) -> Value {
        self.0.shift_remove(key).unwrap_or_default()
    }

    /// Takes a string, and leaves anything else where it is.
    pub fn text(&mut self, key: &str) -> Option<String> {
        self.get(key).is_string().then(|| text_of(self.take(key)))
    }

    pub fn require(&mut self, key: &str) -> Result<String, Flaw> {
        self.text(key).ok_or_else(|| format!("`{key}` must be a string, but is {}", kind_of(self.get(key))).into())
    }

    /// Takes a list that has something in it, and leaves an empty one or a null where it is.
    pub fn list(&mut self, key: &str) -> Result<Vec<Value>, Flaw> {
        match self.get(key) {
            Value::Array(items) if !items.is_empty() => Ok(list_of(self.take(key))),
            Value::Array(_) | Value::Null => Ok(Vec::new()),
            other => Err(format!("`{key}` must be an array, but is {}", kind_of(other)).into()),
        }
    }

    /// Takes fields from the object under `key`, and leaves the rest of it there.
    pub fn within<T>(&mut self, key: &str, read: impl FnOnce(&mut Self) -> Result<T, Flaw>) -> Result<T, Flaw> {
        let mut inner = Self::of(self.take(key)).map_err(|flaw| format!("`{key}`: {}", flaw.0))?;
        let found = read(&mut inner)?;
        if !inner.0.is_empty() {
            self.0.insert(key.to_owned(), inner.0.into());
        }
        Ok(found)
    }

    /// An id, which some servers write as a number and some leave out.
    pub fn id(&mut self, key: &str) -> String {
        text_of(self.take(key))
    }

    pub fn role(&mut self) -> Result<Role, Flaw> {
        let name = self.require("role")?;
        role_named(&name).ok_or_else(|| {
            let name: String = name.chars().take(24).collect();
            format!("the role {name:?} is none of system, developer, user, assistant and tool").into()
        })
    }

    pub fn note(&mut self, note: &str, value: impl Into<Value>) {
        self.0.insert(note.to_owned(), value.into());
    }

    /// What is left, as the `extra` of a message or block.
    pub fn keep(self, api: Api) -> Extra {
        (!self.0.is_empty()).then(|| (api.name().to_owned(), self.0.into())).into_iter().collect()
    }

    /// A text block, from a part whose `type` its encoder can tell.
    pub fn into_text(mut self, api: Api) -> Result<Block, Flaw> {
        self.take("type");
        Ok(Block::Text { text: self.require("text")?, extra: self.keep(api) })
    }
}

pub(super) fn role_named(name: &str) -> Option<Role> {
    match name.trim().to_ascii_lowercase().as_str() {
        "system" => Some(Role::System),
        "developer" => Some(Role::Developer),
        "user" | "human" => Some(Role::User),
        "assistant" | "model" => Some(Role::Assistant),
        "tool" | "function" => Some(Role::ToolResult),
        _ => None,
    }
}

/// Reads content that is null, a string, a block or a list of strings and blocks.
pub(super) fn content(value: Value, block: impl Fn(Fields) -> Result<Block, Flaw>) -> Result<Content, Flaw> {
    let read = |(at, part)| match part {
        Value::String(text) => Ok(Block::text(text)),
        part => Fields::of(part).and_then(&block).map_err(|flaw| Flaw(format!("content[{at}]: {}", flaw.0))),
    };
    match value {
        Value::Null => Ok(Content::default()),
        Value::Array(parts) => parts.into_iter().enumerate().map(read).collect::<Result<Vec<_>, _>>().map(Into::into),
        Value::Object(_) if value["type"].is_string() => Ok(vec![read((0, value))?].into()),
        // A tool's output that the caller did not turn into a string first.
        other => Ok(text_of(other).into()),
    }
}

/// The media type and the base64 of a `data:` URL.
pub(crate) fn inline_image(url: &str) -> Option<(String, String)> {
    let (mime_type, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
    Some((mime_type.to_owned(), data.to_owned()))
}

/// A string as it is, nothing for null, and anything else as JSON.
pub(super) fn text_of(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub(super) fn list_of(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }
}

pub(crate) fn count(value: &Value) -> u32 {
    value.as_u64().map_or(0, |count| count.try_into().unwrap_or(u32::MAX))
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "nothing",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}
