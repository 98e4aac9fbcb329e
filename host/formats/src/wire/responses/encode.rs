//! Writes Responses items and requests. A request stores nothing on the server.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tersely_transcript::{Block, Extra, Message, Role, ToolCall};

use super::{API, BARE_NOTE, ITEM_NOTE, PART_NOTE, PAYLOAD_NOTE, REASONED_NOTE};
use crate::wire::fields::LIST_NOTE;
use crate::wire::hygiene::{Hygiene, Part, Purpose, custom_input, data_url};
use crate::wire::json::{Json, object};
use crate::wire::{Request, ThinkingLevel};

const FUNCTION_CALL: &str = "function_call";
/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub fn request(request: &Request) -> Json<'_> {
    let (instructions, messages) = match request.messages.split_first() {
        Some((first, rest)) if first.role == Role::System => (Some(first.text()), rest),
        _ => (None, request.messages.as_slice()),
    };
    // Strict is the default here, and it refuses most schemas.
    let tools =
        request.tools.iter().map(|tool| tool.declaration("parameters").with("type", "function").with("strict", false));
    let thinks = request.thinking.is_some_and(ThinkingLevel::thinks);
    let reasoning = request.thinking.and_then(ThinkingLevel::effort).map(|effort| object! { "effort": effort });
    object! { "model": request.model.as_str(), "stream": true, "store": false }
        .maybe("instructions", instructions)
        .maybe("tools", (!request.tools.is_empty()).then(|| Json::List(tools.collect())))
        .with("input", API.encode(messages, Purpose::Request(request)).1)
        .maybe("max_output_tokens", request.max_tokens.map(|limit| limit.max(MIN_OUTPUT_TOKENS)))
        .maybe("reasoning", reasoning.map(|reasoning| reasoning.maybe("summary", thinks.then_some("auto"))))
        .maybe("include", thinks.then(|| vec![Json::from("reasoning.encrypted_content")]))
}

pub fn encode<'a>(messages: &'a [Arc<Message>], hygiene: Hygiene<'a>) -> Vec<Json<'a>> {
    let mut encoder = Encoder { hygiene, items: Vec::with_capacity(messages.len()), call_types: HashMap::new() };
    for message in messages {
        match encoder.hygiene.role(message) {
            Role::Assistant => encoder.reply(message),
            Role::ToolResult => encoder.result(message),
            Role::System => encoder.input("system", message),
            Role::Developer => encoder.input("developer", message),
            _ => encoder.input("user", message),
        }
    }
    encoder.items
}

struct Encoder<'a> {
    hygiene: Hygiene<'a>,
    items: Vec<Json<'a>>,
    /// The `type` that each call was sent with, which decides that of its result.
    call_types: HashMap<&'a str, &'a str>,
}

impl<'a> Encoder<'a> {
    fn input(&mut self, role: &'static str, message: &'a Message) {
        let mut parts = Vec::new();
        for part in self.hygiene.parts(message) {
            match part {
                Part::Opaque(item) if is_item(item) => self.items.push(Json::of_fields(item)),
                part => parts.extend(content_part(part, "input_text")),
            }
        }
        if !parts.is_empty() {
            let content = message.content.as_string().map_or(Json::List(parts), Json::from);
            let native = self.hygiene.native(message, &message.extra);
            self.items.push(object! { "role": role, "content": content }.overlay(native));
        }
    }

    fn reply(&mut self, message: &'a Message) {
        let mut items: Vec<Json> = Vec::new();
        let (mut in_message, mut reasoned) = (false, false);
        for part in self.hygiene.parts(message) {
            let item = match part {
                Part::Thinking { signature, .. } => {
                    let item = signature.and_then(|item| self.reasoning(item));
                    reasoned |= item.is_some();
                    item
                }
                Part::Call(call, native) => Some(self.call(message, call, native)),
                Part::Opaque(item) if is_item(item) => Some(Json::of_fields(item)),
                part => {
                    in_message = add_output(&mut items, part, in_message);
                    continue;
                }
            };
            in_message &= item.is_none();
            items.extend(item);
        }
        let keeps_ids = reasoned || !self.hygiene.has_note(message, REASONED_NOTE);
        self.items.extend(items.into_iter().map(|item| if keeps_ids { item } else { item.without("id") }));
    }

    /// An item that is only an id cannot be looked up, since nothing was stored.
    fn reasoning(&self, signature: &str) -> Option<Json<'a>> {
        let item: Value = serde_json::from_str(signature).ok()?;
        let is_whole = item["encrypted_content"].is_string() || !item["content"][0].is_null();
        (item["type"] == "reasoning" && (is_whole || !self.hygiene.is_request())).then(|| item.into())
    }

    fn call(&mut self, message: &Message, call: &'a ToolCall, native: Option<&'a Extra>) -> Json<'a> {
        let kind = noted(native, "type").unwrap_or(FUNCTION_CALL);
        self.call_types.insert(&call.id, kind);
        let item = object! { "type": kind, "call_id": self.hygiene.call_id(message, call) };
        let item = match (kind, noted(native, PAYLOAD_NOTE)) {
            (FUNCTION_CALL, _) => {
                item.with("name", self.hygiene.call_name(call)).with("arguments", self.hygiene.arguments(call))
            }
            ("custom_tool_call", _) => {
                item.with("name", self.hygiene.call_name(call)).with("input", custom_input(call))
            }
            (_, Some(key)) => item.with(key, Json::arguments(call)),
            (_, None) => item,
        };
        item.overlay(native)
    }

    fn result(&mut self, message: &'a Message) {
        let call_type = self.call_types.get(message.tool_call_id.as_deref().unwrap_or_default()).copied();
        let native = self.hygiene.native(message, &message.extra);
        // A built-in tool's call goes to another model as a function call, and its result must follow suit.
        let native = native.filter(|native| call_type != Some(FUNCTION_CALL) || !native.contains_key("type"));
        let kind = match (noted(native, "type"), call_type) {
            (Some(kind), _) => kind,
            (None, Some("custom_tool_call")) => "custom_tool_call_output",
            (None, _) => "function_call_output",
        };
        let is_text = message.content.iter().all(|block| matches!(block, Block::Text { .. }));
        let output = if is_text && !native.is_some_and(|native| native.contains_key(LIST_NOTE)) {
            message.text().into()
        } else {
            let mut parts = self.hygiene.parts(message).into_iter().filter_map(|part| output_part(part, kind));
            match native.is_some_and(|native| native.contains_key(BARE_NOTE)) {
                true => parts.next().unwrap_or(object! {}),
                false => Json::List(parts.collect()),
            }
        };
        let id_key = if kind == "local_shell_call_output" { "id" } else { "call_id" };
        let item = object! { "type": kind }.with(id_key, self.hygiene.result_id(message));
        let item = match native.and_then(|native| native.get(PAYLOAD_NOTE)) {
            Some(Value::Null) => item,
            key => item.with(key.and_then(Value::as_str).unwrap_or("output"), output),
        };
        self.items.push(item.overlay(native));
    }
}

/// Adds a part to the open message item, or starts one. Returns whether that item can take more.
fn add_output<'a>(items: &mut Vec<Json<'a>>, part: Part<'a>, in_message: bool) -> bool {
    let notes = match &part {
        Part::Text(_, native) | Part::Image { native, .. } => *native,
        Part::Opaque(fields) => Some(*fields),
        _ => None,
    };
    let fields = notes.and_then(|notes| notes.get(ITEM_NOTE)?.as_object());
    let item = fields.map_or(object! { "type": "message" }, Json::of_fields).with("role", "assistant");
    match (part, items.last_mut().and_then(|last| last.get_mut("content"))) {
        (Part::Text(text, Some(notes)), _) if notes.get(BARE_NOTE) == Some(&Value::Bool(true)) => {
            items.push(item.with("content", text));
            return false;
        }
        (part, Some(Json::List(parts))) if in_message && fields.is_none() => {
            parts.extend(content_part(part, "output_text"));
        }
        (part, _) => items.push(item.with("content", Vec::from_iter(content_part(part, "output_text")))),
    }
    true
}

/// A shell's output has a shape of its own, which the note that replaces a trimmed one must take too.
fn output_part<'a>(part: Part<'a>, result_type: &str) -> Option<Json<'a>> {
    match part {
        Part::Text(text, _) if result_type == "shell_call_output" => {
            Some(object! { "stdout": text, "stderr": "", "outcome": object! { "type": "exit", "exit_code": 0 } })
        }
        part => content_part(part, "input_text"),
    }
}

fn content_part<'a>(part: Part<'a>, text_type: &'static str) -> Option<Json<'a>> {
    Some(match part {
        Part::Text(text, native) if noted(native, "type") == Some("refusal") => {
            object! { "refusal": text }.overlay(native)
        }
        Part::Text(text, native) => object! { "type": text_type, "text": text }.overlay(native),
        Part::Image { mime_type, data, native } => {
            object! { "type": "input_image", "image_url": data_url(mime_type, data) }.overlay(native)
        }
        Part::ImageUrl(url) => object! { "type": "input_image", "image_url": url },
        Part::Opaque(fields) => Json::of_fields(fields),
        Part::Thinking { .. } | Part::Call(..) => return None,
    })
}

fn is_item(opaque: &Extra) -> bool {
    !opaque.contains_key(PART_NOTE)
}

fn noted<'a>(native: Option<&'a Extra>, key: &str) -> Option<&'a str> {
    native?.get(key)?.as_str()
}
