//! Writes a client's request again with another history. All else in it stays as it came.

use std::cell::LazyCell;
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tersely_transcript::{Block, Message, Role};

use super::fields::{CACHE_MARKERS, list_of};
use super::hygiene::{AFTER_RESULTS, Purpose, is_mistral};
use super::inbound::Head;
use super::json::{Json, object};
use super::large_integers::{ExactArguments, may_be_rounded};
use super::{Api, Inbound, parse_json};

#[derive(Debug, Clone)]
pub enum Piece {
    /// A group, as its original JSON.
    Kept(usize),
    /// A group, less any thinking in it.
    WithoutThinking(usize),
    /// Messages in the place of a group, with its cache marker.
    Edited(usize, Vec<Arc<Message>>),
    New(Arc<Message>),
}

enum Item<'a> {
    Kept(&'a RawValue),
    /// Ends in a kept item, so it meets the next one as that did.
    Merged(Value),
    Edited(Value),
    New(Value),
}

impl<'a> Inbound<'a> {
    /// The body, with `pieces` after the leading instructions. `without_thinking` leaves out every
    /// thinking block and, for Anthropic, the settings that would then be refused.
    pub fn rebuild(&self, pieces: &[Piece], without_thinking: bool) -> Vec<u8> {
        let is_anthropic = self.api == Api::AnthropicMessages;
        let for_mistral = self.api == Api::OpenAiCompletions && is_mistral(self.model());
        let (mut items, mut held) = (Vec::<Item>::with_capacity(pieces.len()), Vec::new());
        for item in pieces.iter().flat_map(|piece| self.items_of(piece, without_thinking)) {
            // Anthropic takes a system message only between a user's turn and the reply to it.
            if is_anthropic && item.has_role("system") {
                self.push(&mut held, item);
                continue;
            }
            if !held.is_empty() && item.has_role("assistant") && items.last().is_some_and(|last| last.has_role("user"))
            {
                items.append(&mut held);
            }
            // Mistral takes no user message straight after a result.
            if for_mistral && item.has_role("user") && items.last().is_some_and(|last| last.has_role("tool")) {
                items.push(Item::New(json!({ "role": "assistant", "content": AFTER_RESULTS })));
            }
            self.push(&mut items, item);
        }
        items.append(&mut held);
        let has_budget = || self.field("thinking")["type"] == "enabled";
        let turns_thinking_off = is_anthropic && (without_thinking || (has_budget() && opens_unthinking(&items)));
        let leading = self.items[..self.leading].iter().map(|item| Json::Raw(item));
        let exact = LazyCell::new(|| self.exact_arguments(pieces));
        let items = items.iter().map(|item| match item {
            // A Responses `input` that was one string.
            Item::Kept(raw) if raw.get().starts_with('"') => object! { "role": "user", "content": Json::Raw(raw) },
            Item::Kept(raw) => Json::Raw(raw),
            Item::Merged(value) | Item::Edited(value) | Item::New(value) => match may_be_rounded(value) {
                true => exact.restored(value, ""),
                false => value.into(),
            },
        });
        let mut list = Some(Json::List(leading.chain(items).collect()));
        let fields = self
            .fields
            .iter()
            .filter_map(|(key, raw)| Some((key.as_str(), raw.map(Json::Raw).or_else(|| list.take())?)));
        let mut body = Json::Object(fields.collect());
        if turns_thinking_off {
            body = body.without("thinking").maybe("context_management", self.without_thinking_edits());
        }
        body.to_bytes()
    }

    fn exact_arguments<'s>(&'s self, pieces: &'s [Piece]) -> ExactArguments<'s> {
        let mut exact = ExactArguments::among(self.items.iter().map(|item| item.get()));
        for piece in pieces {
            if let Piece::Edited(_, messages) = piece {
                messages.iter().flat_map(|message| message.calls()).for_each(|call| exact.add(call));
            }
        }
        exact
    }

    fn items_of(&self, piece: &Piece, without_thinking: bool) -> Vec<Item<'a>> {
        let without_thinking = without_thinking || matches!(piece, Piece::WithoutThinking(_));
        let encode = |messages: &[Arc<Message>]| -> Vec<Value> {
            let messages: Vec<_> = match without_thinking {
                true => messages.iter().filter_map(strip_thinking).collect(),
                false => messages.to_vec(),
            };
            self.api.encode(&messages, Purpose::Edit).1.into_iter().map(Value::from).collect()
        };
        let edit = |group: usize, messages: &[Arc<Message>]| {
            let mut items = encode(messages);
            self.restore_marker(group, &mut items);
            items.into_iter().map(Item::Edited).collect()
        };
        match piece {
            Piece::New(message) => encode(std::slice::from_ref(message)).into_iter().map(Item::New).collect(),
            Piece::Edited(group, messages) => edit(*group, messages),
            Piece::Kept(group) | Piece::WithoutThinking(group) => {
                match without_thinking.then(|| self.with_thinking(*group)).flatten() {
                    Some(messages) => edit(*group, &messages),
                    None => self.originals(*group).iter().map(|item| Item::Kept(item)).collect(),
                }
            }
        }
    }

    fn originals(&self, group: usize) -> &[&'a RawValue] {
        &self.items[self.groups[group].clone()]
    }

    /// A group's messages, if there is thinking in them.
    fn with_thinking(&self, group: usize) -> Option<Vec<Arc<Message>>> {
        let raw = self.raw(group);
        let messages = (raw.contains("thinking") || raw.contains("reasoning")).then(|| self.decode(group))?.ok()?;
        let thinks = messages.iter().any(|message| message.content.iter().any(is_thinking));
        thinks.then(|| messages.into_iter().map(Arc::new).collect())
    }

    /// Moves the group's last cache marker to the end of what replaces it.
    fn restore_marker(&self, group: usize, items: &mut [Value]) {
        let Some(key) = CACHE_MARKERS.into_iter().find(|key| self.raw(group).contains(key)) else { return };
        let originals: Vec<Value> =
            self.originals(group).iter().filter_map(|item| parse_json(item.get()).ok()).collect();
        let Some(last) = items.last_mut() else { return };
        if let Some(marker) = originals.iter().rev().find_map(|item| item.get(key)) {
            last[key] = marker.clone();
        } else if let Some(marker) = originals.iter().rev().find_map(|item| marker_within(item, key)) {
            let list_key = if last.get("output").is_some() { "output" } else { "content" };
            let Some(content) = last.get_mut(list_key).filter(|content| !content.is_null()) else { return };
            let mut parts = self.parts_of(content.take());
            if let Some(part) = parts.iter_mut().rfind(|part| part.is_object() && !names_thinking(part)) {
                part[key] = marker.clone();
            }
            *content = parts.into();
        }
    }

    /// Adds an item, merged into the one before it where Tersely's change made two of a role meet.
    fn push(&self, items: &mut Vec<Item<'a>>, item: Item<'a>) {
        let is_clients = |item: &Item| matches!(item, Item::Kept(_) | Item::Merged(_));
        let may_merge = |last: &&mut Item| match self.api {
            Api::OpenAiCompletions => matches!(last, Item::New(_)) || matches!(item, Item::New(_)),
            Api::AnthropicMessages => !(is_clients(last) && is_clients(&item)),
            Api::OpenAiResponses => false,
        };
        let Some((merged, last)) =
            items.last_mut().filter(may_merge).and_then(|last| Some((self.merge(last, &item)?, last)))
        else {
            return items.push(item);
        };
        *last = match item {
            Item::Kept(_) | Item::Merged(_) => Item::Merged(merged),
            Item::Edited(_) => Item::Edited(merged),
            Item::New(_) => Item::New(merged),
        };
    }

    fn merge(&self, first: &Item, second: &Item) -> Option<Value> {
        let (mut first, mut second) = (first.to_value()?, second.to_value()?);
        // A `name` would claim the other's text too, and a `clear_at` would end it.
        let is_named = first.get("name").or(second.get("name")).is_some();
        let expires = first.get("clear_at").or(second.get("clear_at")).is_some();
        let mergeable = first["role"] == "user" || self.api == Api::AnthropicMessages;
        if first["role"] != second["role"] || !mergeable || is_named || expires {
            return None;
        }
        let content = match (first["content"].take(), second["content"].take()) {
            (Value::String(first), Value::String(second)) if self.api == Api::OpenAiCompletions => {
                format!("{first}\n\n{second}").into()
            }
            (first, second) => [self.parts_of(first), self.parts_of(second)].concat().into(),
        };
        first.as_object_mut()?.append(second.as_object_mut()?);
        first["content"] = content;
        Some(first)
    }

    fn parts_of(&self, content: Value) -> Vec<Value> {
        let kind = if self.api == Api::OpenAiResponses { "input_text" } else { "text" };
        match content {
            Value::String(text) if !text.is_empty() => vec![json!({ "type": kind, "text": text })],
            other => list_of(other),
        }
    }

    /// Anthropic refuses to clear thinking from a request that has none turned on.
    fn without_thinking_edits(&self) -> Option<Value> {
        let mut management = self.field("context_management");
        management.get_mut("edits")?.as_array_mut()?.retain(|edit| !names_thinking(edit));
        Some(management)
    }
}

impl Item<'_> {
    fn has_role(&self, role: &str) -> bool {
        match self {
            Self::Kept(raw) => Head::of(raw).role.as_deref() == Some(role),
            Self::Merged(value) | Self::Edited(value) | Self::New(value) => value["role"] == role,
        }
    }

    fn to_value(&self) -> Option<Value> {
        match self {
            Self::Kept(raw) => parse_json(raw.get()).ok().filter(Value::is_object),
            Self::Merged(value) | Self::Edited(value) | Self::New(value) => Some(value.clone()),
        }
    }
}

/// Whether a tool loop is in progress whose first reply has no thinking, which a thinking budget forbids.
fn opens_unthinking(items: &[Item]) -> bool {
    // Any other block beside the results starts a new turn.
    let is_result = |message: &Value| {
        message["content"].as_array().is_some_and(|blocks| blocks.iter().all(|block| block["type"] == "tool_result"))
    };
    let messages = items.iter().rev().filter_map(Item::to_value).filter(|message| message["role"] != "system");
    let opening = messages.take_while(|message| message["role"] == "assistant" || is_result(message)).last();
    opening.is_some_and(|reply| !names_thinking(&reply["content"][0]))
}

fn marker_within<'a>(holder: &'a Value, key: &str) -> Option<&'a Value> {
    let parts = holder["content"].as_array().or(holder["output"].as_array())?;
    parts.iter().rev().find_map(|part| part.get(key).or_else(|| marker_within(part, key)))
}

fn names_thinking(part: &Value) -> bool {
    part["type"].as_str().is_some_and(|kind| kind.contains("thinking"))
}

fn is_thinking(block: &Block) -> bool {
    matches!(block, Block::Thinking { .. })
}

/// The message without its thinking, unless that was all it said.
fn strip_thinking(message: &Arc<Message>) -> Option<Arc<Message>> {
    let mut message = message.clone();
    if message.content.iter().any(is_thinking) {
        Arc::make_mut(&mut message).content.retain(|block| !is_thinking(block));
    }
    (message.role != Role::Assistant || !message.content.is_empty()).then_some(message)
}
