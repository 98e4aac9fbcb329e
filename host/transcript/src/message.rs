//! Messages and their content blocks.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::{Extra, ToolCall};

/// Who wrote a message, taken as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Person,
    Harness,
    Model,
    Tool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    System,
    Developer,
    #[default]
    User,
    Assistant,
    ToolResult,
    /// A shell command that the user ran. This role and those below reach a model as `User`.
    BashExecution,
    #[serde(alias = "hookMessage")]
    Custom,
    BranchSummary,
    CompactionSummary,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub role: Role,
    #[serde(default, skip_serializing_if = "Content::is_absent")]
    pub content: Content,
    /// Set where the source says who wrote the message. Otherwise its role and its wording tell.
    #[serde(rename = "writtenBy", skip_serializing_if = "Option::is_none")]
    pub written_by: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    /// The caller's name for the request that stored this message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Message {
    pub fn new(role: Role, content: impl Into<Content>) -> Self {
        Self { role, content: content.into(), ..Self::default() }
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, text.into())
    }

    /// User-role text that no person typed.
    pub fn harness(text: impl Into<String>) -> Self {
        Self { written_by: Some(Origin::Harness), ..Self::user(text) }
    }

    pub fn assistant(blocks: Vec<Block>) -> Self {
        Self::new(Role::Assistant, blocks)
    }

    pub fn tool_result(call_id: impl Into<String>, blocks: Vec<Block>) -> Self {
        Self { tool_call_id: Some(call_id.into()), ..Self::new(Role::ToolResult, blocks) }
    }

    /// The text blocks, one to a line.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.content.iter().filter_map(Block::as_text);
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |all, next| Cow::Owned(all.into_owned() + "\n" + next))
    }

    /// The text, that of attachments, then each call's name and the strings among its arguments, without
    /// JSON escapes.
    pub fn full_text(&self) -> String {
        let attached = self.content.iter().filter_map(Block::attached_text).map(Cow::Owned);
        let calls = self.calls().flat_map(|call| std::iter::once(call.name.as_str()).chain(call.strings()));
        let pieces = std::iter::once(self.text()).chain(attached).chain(calls.map(Cow::Borrowed));
        pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// The same message with other blocks.
    pub(crate) fn with_content(&self, blocks: Vec<Block>) -> Self {
        let mut message = self.clone();
        *message.content = blocks;
        message
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// Whether the reply ended in an error, an abort or the output limit, so that its calls never ran.
    pub fn was_cut_off(&self) -> bool {
        matches!(self.stop_reason, Some(StopReason::Error | StopReason::Aborted | StopReason::Length))
    }

    pub fn is_instruction(&self) -> bool {
        matches!(self.role, Role::System | Role::Developer)
    }

    /// A field that only the message's own API knows.
    pub fn native(&self, key: &str) -> Option<&Value> {
        self.extra.get(self.api.as_deref()?)?.get(key)
    }

    /// Whether an instruction sets something by its fields, and so counts even with no content.
    pub fn has_settings(&self) -> bool {
        self.is_instruction() && self.native("output_config").is_some()
    }

    /// A text field that only some roles have, such as a shell message's `command`.
    pub fn field(&self, name: &str) -> &str {
        self.extra.get(name).and_then(Value::as_str).unwrap_or_default()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    Stop,
    Length,
    ToolUse,
    Error,
    Aborted,
    #[serde(untagged)]
    Other(String),
}

/// What a provider counted for one call. `input` leaves out cached tokens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    #[serde(deserialize_with = "any_count")]
    pub input: u32,
    #[serde(deserialize_with = "any_count")]
    pub output: u32,
    #[serde(deserialize_with = "any_count")]
    pub cache_read: u32,
    #[serde(deserialize_with = "any_count")]
    pub cache_write: u32,
    #[serde(flatten)]
    pub extra: Extra,
}

/// JavaScript writes a count that went wrong as `null` or a fraction, which must not cost the entry.
pub(crate) fn any_count<'de, D: Deserializer<'de>>(count: D) -> Result<u32, D::Error> {
    Ok(Value::deserialize(count)?.as_f64().unwrap_or_default() as u32)
}

impl Usage {
    /// The size of the request, cached or not.
    pub fn prompt(&self) -> u32 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Block {
    Text {
        text: String,
        #[serde(flatten)]
        extra: Extra,
    },
    Image {
        /// Base64.
        data: String,
        mime_type: String,
        #[serde(flatten)]
        extra: Extra,
    },
    Thinking {
        thinking: String,
        /// Opaque, and valid only for the API and model that wrote it.
        #[serde(rename = "thinkingSignature", skip_serializing_if = "Option::is_none")]
        signature: Option<String>,
        #[serde(flatten)]
        extra: Extra,
    },
    ToolCall(ToolCall),
    /// A provider's own block, with its `type`, as it came.
    #[serde(untagged)]
    Opaque(Extra),
}

impl Block {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), extra: Extra::new() }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The `type` of an opaque block.
    pub fn opaque_type(&self) -> Option<&str> {
        match self {
            Self::Opaque(fields) => fields.get("type")?.as_str(),
            _ => None,
        }
    }

    /// Inline images, and a provider's images, sounds and files, except those that it is given as text.
    pub fn is_media(&self) -> bool {
        let Self::Opaque(fields) = self else { return matches!(self, Self::Image { .. }) };
        let kind = self.opaque_type().unwrap_or_default();
        let source = fields.get("source").and_then(|source| source["type"].as_str());
        let is_text = matches!(source, Some("text" | "content")) || kind.contains("search");
        !is_text && ["image", "file", "document", "audio"].iter().any(|media| kind.contains(media))
    }

    pub fn is_blank(&self) -> bool {
        self.as_text().is_some_and(|text| text.trim_start().is_empty())
    }
}

/// A list of blocks that remembers whether it was written as a bare string.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Content {
    blocks: Vec<Block>,
    spelling: Spelling,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Spelling {
    #[default]
    Absent,
    String,
    List,
}

impl Content {
    /// The text, if the content was written as a bare string and still is one.
    pub fn as_string(&self) -> Option<&str> {
        match (self.spelling, self.blocks.as_slice()) {
            (Spelling::String, [only]) => only.as_text(),
            _ => None,
        }
    }

    fn is_absent(&self) -> bool {
        self.spelling == Spelling::Absent && self.blocks.is_empty()
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { blocks: vec![Block::text(text)], spelling: Spelling::String }
    }
}

impl From<Vec<Block>> for Content {
    fn from(blocks: Vec<Block>) -> Self {
        Self { blocks, spelling: Spelling::List }
    }
}

impl Deref for Content {
    type Target = Vec<Block>;

    fn deref(&self) -> &Vec<Block> {
        &self.blocks
    }
}

impl DerefMut for Content {
    fn deref_mut(&mut self) -> &mut Vec<Block> {
        &mut self.blocks
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_string() {
            Some(text) => serializer.serialize_str(text),
            None => self.blocks.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a string or a list of blocks")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::default())
    }

    fn visit_str<E>(self, text: &str) -> Result<Content, E> {
        Ok(text.to_owned().into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Content, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(blocks)).map(Content::from)
    }
}
