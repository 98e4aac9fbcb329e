//! The three model APIs as they appear on the wire: requests, replies, streams and errors.
//!
//! Decoding and then encoding in one API loses nothing but cache markers. What the transcript has no
//! place for is kept in `extra`, under the API's name, and goes back only to the API, provider and
//! model that wrote it. Encoders expect the messages of a [`View`](tersely_transcript::View).

mod anthropic;
mod assembler;
mod chat;
mod classify;
mod error;
mod fields;
mod hygiene;
mod inbound;
mod json;
mod rebuild;
mod request;
mod responses;
mod thinking;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersely_transcript::{Extra, Message, Role};

pub use anthropic::claude_version;
pub use assembler::{Assembler, Delta, interruption};
pub use classify::{ErrorClass, Refusal, classify};
pub use error::{ReplyError, WireError};
pub use inbound::Inbound;
pub use json::parse_json;
pub use rebuild::Piece;
pub use request::{Request, Tool};
pub use thinking::{ThinkingLevel, without_reasoning};

use fields::{Fields, Flaw};
pub(crate) use fields::{count, inline_image};
use hygiene::{Hygiene, Purpose};
use json::Json;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Api {
    /// Ollama's native API is served through its Chat Completions endpoint.
    #[serde(rename = "openai-completions", alias = "ollama")]
    OpenAiCompletions,
    #[serde(rename = "anthropic-messages")]
    AnthropicMessages,
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::OpenAiCompletions, Self::AnthropicMessages, Self::OpenAiResponses];

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAiCompletions => "openai-completions",
            Self::AnthropicMessages => "anthropic-messages",
            Self::OpenAiResponses => "openai-responses",
        }
    }

    /// The endpoint's path, after the API's version.
    pub fn path(self) -> &'static str {
        match self {
            Self::OpenAiCompletions => "/chat/completions",
            Self::AnthropicMessages => "/messages",
            Self::OpenAiResponses => "/responses",
        }
    }

    pub fn of_path(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| path.trim_end_matches('/').ends_with(api.path()))
    }

    /// Reads a bare array of messages, or a request body, whose system prompt becomes the first message.
    pub fn decode_messages(self, json: &Value) -> Result<Vec<Message>, WireError> {
        let mut messages = Vec::new();
        if let Some(system) = self.system_key().and_then(|key| json.get(key)) {
            messages.extend(self.decode_system(system.clone())?);
        }
        let list = json.get(self.list_key()).or_else(|| json.get("messages")).unwrap_or(json);
        let items = match list {
            Value::Array(items) => items,
            Value::String(_) if self == Self::OpenAiResponses && json.is_object() => std::slice::from_ref(list),
            _ => return Err(WireError::NoMessages { key: self.list_key() }),
        };
        messages.extend(self.decode_items(0, items.iter().cloned())?);
        Ok(messages)
    }

    /// `{"messages": [...], "system"?: ...}`, for a request that the caller makes itself.
    pub fn encode_context(self, messages: &[Arc<Message>]) -> Extra {
        let (system, items) = self.encode(messages, Purpose::Context);
        let mut context = Extra::from_iter([("messages".to_owned(), Json::List(items).into())]);
        context.extend(system.map(|system| ("system".to_owned(), system.into())));
        context
    }

    /// The body of a streaming request.
    pub fn encode_request(self, request: &Request) -> Vec<u8> {
        let body = match self {
            Self::OpenAiCompletions => chat::request(request),
            Self::AnthropicMessages => anthropic::request(request),
            Self::OpenAiResponses => responses::request(request),
        };
        body.to_bytes()
    }

    /// Reads a reply that was not streamed.
    pub fn decode_reply(self, body: &[u8]) -> Result<Message, ReplyError> {
        self.reply(assembler::event(&String::from_utf8_lossy(body))?)
    }

    pub fn assembler(self) -> Assembler {
        Assembler::new(self)
    }

    fn list_key(self) -> &'static str {
        if self == Self::OpenAiResponses { "input" } else { "messages" }
    }

    fn system_key(self) -> Option<&'static str> {
        match self {
            Self::OpenAiCompletions => None,
            Self::AnthropicMessages => Some("system"),
            Self::OpenAiResponses => Some("instructions"),
        }
    }

    fn decode_system(self, system: Value) -> Result<Option<Message>, WireError> {
        let content = fields::content(system, anthropic::block).map_err(|flaw| WireError::System(flaw.0))?;
        Ok((!content.is_empty()).then(|| self.stamp(Message::new(Role::System, content))))
    }

    /// `first` is the position of the first of `items` in the list that they came from.
    fn decode_items(self, first: usize, items: impl IntoIterator<Item = Value>) -> Result<Vec<Message>, WireError> {
        let mut messages = Vec::new();
        for (at, item) in items.into_iter().enumerate() {
            let decoded = match self {
                Self::OpenAiCompletions => chat::message(item).map(|message| messages.push(message)),
                Self::AnthropicMessages => anthropic::messages(item, &mut messages),
                Self::OpenAiResponses => responses::item(item, &mut messages),
            };
            decoded.map_err(|flaw| WireError::Message { key: self.list_key(), at: first + at, cause: flaw.0 })?;
        }
        Ok(messages.into_iter().map(|message| self.stamp(message)).collect())
    }

    /// The system prompt, where it stands apart from the list, and the list.
    fn encode<'a>(self, messages: &'a [Arc<Message>], purpose: Purpose<'a>) -> (Option<Json<'a>>, Vec<Json<'a>>) {
        let hygiene = Hygiene::new(self, purpose);
        match self {
            Self::OpenAiCompletions => (None, chat::encode(messages, hygiene)),
            Self::AnthropicMessages => anthropic::encode(messages, hygiene),
            Self::OpenAiResponses => (None, responses::encode(messages, hygiene)),
        }
    }

    pub(crate) fn reply(self, reply: Value) -> Result<Message, ReplyError> {
        let reply = Fields::of(reply)?;
        let message: Result<Message, Flaw> = match self {
            Self::OpenAiCompletions => chat::reply(reply),
            Self::AnthropicMessages => anthropic::reply(reply),
            Self::OpenAiResponses => responses::reply(reply),
        };
        Ok(self.stamp(assembler::settle(message?)))
    }

    fn stamp(self, message: Message) -> Message {
        Message { api: Some(self.name().to_owned()), ..message }
    }
}
