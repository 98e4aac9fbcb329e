//! Reads messages and replies in any of the APIs.

use serde_json::Value;
use tersely_transcript::{Message, Role};

use super::fields::{self, Fields, Flaw};
use super::reply::{event, settle};
use super::{Api, ExactArguments, ReplyError, WireError, anthropic, chat, parse_json, responses, shape};

impl Api {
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

    /// As [`Api::decode_messages`], from text, in which integers of any size are still exact.
    pub fn decode_json(self, json: &str) -> Result<Vec<Message>, WireError> {
        let parsed = parse_json(json).map_err(|error| WireError::NotJson(error.to_string()))?;
        let (mut messages, exact) = (self.decode_messages(&parsed)?, ExactArguments::among([json]));
        messages.iter_mut().for_each(|message| exact.restore(message));
        Ok(messages)
    }

    /// Reads a reply that was not streamed.
    pub fn decode_reply(self, body: &[u8]) -> Result<Message, ReplyError> {
        let json = String::from_utf8_lossy(body);
        let mut reply = self.reply(event(&json)?)?;
        ExactArguments::among([&*json]).restore(&mut reply);
        Ok(reply)
    }

    pub(super) fn decode_system(self, system: Value) -> Result<Option<Message>, WireError> {
        let content = fields::content(system, anthropic::block).map_err(|flaw| WireError::System(flaw.0))?;
        Ok((!content.is_empty()).then(|| self.stamp(Message::new(Role::System, content))))
    }

    /// `first` is the position of the first of `items` in the list that they came from.
    pub(super) fn decode_items(
        self,
        first: usize,
        items: impl IntoIterator<Item = Value>,
    ) -> Result<Vec<Message>, WireError> {
        let mut messages = Vec::new();
        for (at, item) in items.into_iter().enumerate() {
            let decoded = shape::check(self, &item).and_then(|()| match self {
                Self::OpenAiCompletions => chat::message(item).map(|message| messages.push(message)),
                Self::AnthropicMessages => anthropic::messages(item, &mut messages),
                Self::OpenAiResponses => responses::item(item, &mut messages),
            });
            decoded.map_err(|flaw| WireError::Message { key: self.list_key(), at: first + at, cause: flaw.0 })?;
        }
        Ok(messages.into_iter().map(|message| self.stamp(message)).collect())
    }

    pub(crate) fn reply(self, reply: Value) -> Result<Message, ReplyError> {
        let reply = Fields::of(reply)?;
        let message: Result<Message, Flaw> = match self {
            Self::OpenAiCompletions => chat::reply(reply),
            Self::AnthropicMessages => anthropic::reply(reply),
            Self::OpenAiResponses => responses::reply(reply),
        };
        Ok(self.stamp(settle(message?)))
    }

    fn stamp(self, message: Message) -> Message {
        Message { api: Some(self.name().to_owned()), ..message }
    }
}
