//! A client's request, as the proxy sees it.
//!
//! Parsing only finds where each message starts and ends. A message is decoded when asked for,
//! which for a history that the proxy has seen before is only its end.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use tersely_transcript::{Message, Role, tokens};

use super::fields::{count, role_named};
use super::{Api, ExactArguments, ThinkingLevel, Tool, WireError, parse_json, responses};

#[derive(Debug)]
pub struct Inbound<'a> {
    pub(super) api: Api,
    body: &'a str,
    /// The body's fields, in order. The list of messages has no value here.
    pub(super) fields: Vec<(String, Option<&'a RawValue>)>,
    pub(super) items: Vec<&'a RawValue>,
    /// How many of `items` are instructions that stand before the conversation.
    pub(super) leading: usize,
    pub(super) groups: Vec<Range<usize>>,
    model: String,
    client_session: Option<String>,
    has_references: bool,
}

/// What tells one kind of item from another.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Head<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub role: Option<Cow<'a, str>>,
    call_id: Option<IgnoredAny>,
}

impl<'a> Head<'a> {
    /// An item that is malformed gets its error when it is decoded.
    pub fn of(item: &'a RawValue) -> Self {
        serde_json::from_str(item.get()).unwrap_or_default()
    }

    /// A Responses reply is several items, of which only a message has a role.
    fn is_reply(&self) -> bool {
        let kind = self.kind.as_deref().unwrap_or_default();
        responses::role_of(kind, self.role.as_deref(), self.call_id.is_some()) == Role::Assistant
    }

    fn is_instruction(&self) -> bool {
        matches!(self.role.as_deref().and_then(role_named), Some(Role::System | Role::Developer))
    }
}

impl<'a> Inbound<'a> {
    pub fn parse(api: Api, body: &'a [u8]) -> Result<Self, WireError> {
        let body = str::from_utf8(body).map_err(|error| WireError::NotJson(error.to_string()))?;
        // serde's own words for a wrong type would quote the value.
        let not_json = |error: serde_json::Error| match error.is_data() {
            true => WireError::NoMessages { key: api.list_key() },
            false => WireError::NotJson(error.to_string()),
        };
        let mut parser = serde_json::Deserializer::from_str(body.trim_start_matches('\u{feff}'));
        let (fields, items) = parser.deserialize_map(Split { api }).map_err(not_json)?;
        parser.end().map_err(not_json)?;
        let items = items.ok_or(WireError::NoMessages { key: api.list_key() })?;
        let leading = items.iter().take_while(|item| Head::of(item).is_instruction()).count();

        let (model, groups) = (String::new(), Vec::with_capacity(items.len()));
        let mut inbound =
            Self { api, body, fields, items, leading, groups, model, client_session: None, has_references: false };
        inbound.find_groups();
        inbound.model = inbound.field("model").as_str().unwrap_or_default().to_owned();
        inbound.client_session = inbound.find_session().filter(|session| !session.is_empty());
        Ok(inbound)
    }

    pub fn model(&self) -> &str {
        &self.model
    }

    pub fn max_output(&self) -> Option<u32> {
        let keys = ["max_completion_tokens", "max_output_tokens", "max_tokens"];
        keys.into_iter().map(|key| count(&self.field(key))).find(|&limit| limit > 0)
    }

    /// Whether tools are declared: in their own field or, as Codex has it, among the instructions.
    pub fn has_tools(&self) -> bool {
        let is_list = |raw: &RawValue| raw.get().starts_with('[') && raw.get().contains('{');
        self.fields.iter().any(|(key, raw)| key == "tools" && raw.is_some_and(is_list))
            || self.items[..self.leading].iter().any(|item| Head::of(item).kind.as_deref() == Some("additional_tools"))
    }

    /// Whether part of the history is held by the provider, where Tersely cannot see it.
    pub fn uses_server_history(&self) -> bool {
        self.has_references
            || ["previous_response_id", "conversation"].into_iter().any(|key| !self.field(key).is_null())
            || self.field("thread")["type"].as_str().is_some_and(|kind| kind != "create")
    }

    /// The id that the client itself gives to this conversation.
    pub fn client_session(&self) -> Option<&str> {
        self.client_session.as_deref()
    }

    /// The system prompt, and the instructions that stand before the conversation.
    pub fn instructions(&self) -> Vec<Message> {
        let system = self.api.system_key().and_then(|key| self.api.decode_system(self.field(key)).ok()?);
        system.into_iter().chain(self.decode_range(0..self.leading).unwrap_or_default()).collect()
    }

    /// The estimate of what belongs to no group: the system prompt, leading instructions and tools.
    pub fn fixed_tokens(&self) -> u32 {
        let tools = ["tools", "functions"].map(|key| self.field(key));
        let tools = tools.iter().filter_map(Value::as_array).flatten();
        let tools = tools.map(Tool::tokens_of_declaration);
        self.instructions().iter().map(tokens::of_message).chain(tools).fold(0, u32::saturating_add)
    }

    /// How many groups there are. A group is the shortest run of items that decodes alone:
    /// one message, or in Responses all the items of one reply.
    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    /// A group's text in the body.
    pub fn raw(&self, group: usize) -> &'a str {
        let offset = |item: &RawValue| item.get().as_ptr().addr() - self.body.as_ptr().addr();
        let items = &self.items[self.groups[group].clone()];
        let (first, last) = (items[0], items[items.len() - 1]);
        &self.body[offset(first)..offset(last) + last.get().len()]
    }

    /// A group's messages, of which there is at least one, without cache markers.
    pub fn decode(&self, group: usize) -> Result<Vec<Message>, WireError> {
        self.decode_range(self.groups[group].clone())
    }

    fn decode_range(&self, range: Range<usize>) -> Result<Vec<Message>, WireError> {
        let parse = |at: usize| {
            let flaw = |error: serde_json::Error| WireError::Message {
                key: self.api.list_key(),
                at,
                cause: error.to_string(),
            };
            parse_json(self.items[at].get()).map_err(flaw)
        };
        let exact = ExactArguments::among(self.items[range.clone()].iter().map(|item| item.get()));
        let mut messages = self.api.decode_items(range.start, range.map(parse).collect::<Result<Vec<_>, _>>()?)?;
        messages.iter_mut().for_each(|message| exact.restore(message));
        Ok(messages)
    }

    /// The level that the client asks for.
    pub fn thinking_level(&self) -> Option<ThinkingLevel> {
        if self.api != Api::AnthropicMessages {
            return self
                .field("reasoning_effort")
                .as_str()
                .or(self.field("reasoning")["effort"].as_str())?
                .parse()
                .ok();
        }
        let thinking = self.field("thinking");
        match thinking["type"].as_str()? {
            "disabled" => Some(ThinkingLevel::Disabled),
            "enabled" => {
                let budget = count(&thinking["budget_tokens"]);
                ThinkingLevel::EFFORTS.into_iter().rfind(|level| level.budget() <= budget)
            }
            _ => self.field("output_config")["effort"].as_str().unwrap_or("high").parse().ok(),
        }
    }

    pub(super) fn field(&self, key: &str) -> Value {
        let raw = self.fields.iter().rfind(|(name, _)| name == key).and_then(|(_, raw)| *raw);
        raw.and_then(|raw| parse_json(raw.get()).ok()).unwrap_or_default()
    }

    fn find_groups(&mut self) {
        let mut in_reply = false;
        for (at, item) in self.items.iter().enumerate().skip(self.leading) {
            let mut is_reply = false;
            if self.api == Api::OpenAiResponses {
                let head = Head::of(item);
                let is_bare_id = head.kind.is_none() && head.role.is_none() && item.get().starts_with('{');
                self.has_references |= is_bare_id || head.kind.as_deref() == Some("item_reference");
                is_reply = head.is_reply();
            }
            match self.groups.last_mut() {
                Some(group) if in_reply && is_reply => group.end = at + 1,
                _ => self.groups.push(at..at + 1),
            }
            in_reply = is_reply;
        }
    }

    fn find_session(&self) -> Option<String> {
        match self.api {
            Api::OpenAiCompletions => None,
            Api::OpenAiResponses => self.field("prompt_cache_key").as_str().map(str::to_owned),
            // Claude Code sends `user_…_session_<id>`, or in later versions a JSON object as text.
            Api::AnthropicMessages => {
                let metadata = self.field("metadata");
                let user = metadata["user_id"].as_str()?;
                match serde_json::from_str::<Value>(user) {
                    Ok(user) => user["session_id"].as_str().map(str::to_owned),
                    Err(_) => user.rsplit_once("_session_").map(|(_, session)| session.to_owned()),
                }
            }
        }
    }
}

/// Splits a body into its fields and its items, in one pass where the items must be a list.
struct Split {
    api: Api,
}

impl<'a> Visitor<'a> for Split {
    type Value = (Vec<(String, Option<&'a RawValue>)>, Option<Vec<&'a RawValue>>);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a request")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut fields, mut items, mut listed) = (Vec::new(), None, false);
        while let Some(key) = map.next_key::<String>()? {
            if key != self.api.list_key() {
                fields.push((key, Some(map.next_value()?)));
                continue;
            }
            if std::mem::replace(&mut listed, true) {
                return Err(de::Error::duplicate_field(self.api.list_key()));
            }
            items = if self.api == Api::OpenAiResponses {
                let input: &RawValue = map.next_value()?;
                if input.get().starts_with('"') { Some(vec![input]) } else { serde_json::from_str(input.get()).ok() }
            } else {
                map.next_value()?
            };
            fields.push((key, None));
        }
        Ok((fields, items))
    }
}
