//! Writes Chat Completions messages and requests.
//!
//! A request must also pass the chat templates of local models, many of which take one system
//! message, first, and then roles that alternate.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;
use tersely_transcript::{Extra, Message, Role, ToolCall};

use super::{API, FIELD_NOTE, SIGNED_THINKING, THINKING_FIELDS};
use crate::wire::fields::LIST_NOTE;
use crate::wire::hygiene::{AFTER_RESULTS, Hygiene, Part, Purpose, as_reminder, custom_input, data_url};
use crate::wire::json::{Json, object};
use crate::wire::{Request, ThinkingLevel};

const IMAGES_FOLLOW: &str = "[The tool returned images, which follow]";
const IMAGES_LEAD: &str = "[Images that the tools returned]";

pub fn request(request: &Request) -> Json<'_> {
    let tools =
        request.tools.iter().map(|tool| object! { "type": "function", "function": tool.declaration("parameters") });
    let limit_key = if request.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    object! {
        "model": request.model.as_str(),
        "messages": API.encode(&request.messages, Purpose::Request(request)).1,
        "stream": true,
        "stream_options": object! { "include_usage": true },
    }
    .maybe("tools", (!request.tools.is_empty()).then(|| Json::List(tools.collect())))
    .maybe(limit_key, request.max_tokens)
    .maybe("reasoning_effort", request.thinking.and_then(ThinkingLevel::effort))
}

/// One outgoing message.
struct Turn<'a> {
    role: &'static str,
    content: Vec<Part<'a>>,
    /// Whether to write text as a list of parts, as its own API did.
    listed: bool,
    /// Every field but the role and the content.
    rest: Json<'a>,
}

pub fn encode<'a>(messages: &'a [Arc<Message>], mut hygiene: Hygiene<'a>) -> Vec<Json<'a>> {
    let mut turns: Vec<Turn> = Vec::with_capacity(messages.len());
    let mut images = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let mut turn = turn(message, &mut hygiene);
        if message.is_instruction() && turn.content.is_empty() {
            continue;
        }
        if hygiene.is_request() && matches!(turn.role, "system" | "developer") {
            let leads = turns.last().is_none_or(|last| last.role == "system");
            turn =
                if leads { Turn { role: "system", ..turn } } else { Turn::plain("user", vec![as_reminder(message)]) };
        }
        // A tool message takes only text, and nothing may stand between the results of one reply.
        if turn.role == "tool" && (hygiene.is_request() || !hygiene.is_own(message)) {
            let before = images.len();
            images.extend(turn.content.extract_if(.., |part| !matches!(part, Part::Text(..))));
            if images.len() > before {
                turn.content.push(Part::Text(IMAGES_FOLLOW.into(), None));
            }
        }
        push(&mut turns, turn, &hygiene);
        if !images.is_empty() && messages.get(at + 1).is_none_or(|next| next.role != Role::ToolResult) {
            images.insert(0, Part::Text(IMAGES_LEAD.into(), None));
            push(&mut turns, Turn::plain("user", std::mem::take(&mut images)), &hygiene);
        }
    }
    turns.into_iter().map(Turn::into_json).collect()
}

fn push<'a>(turns: &mut Vec<Turn<'a>>, mut turn: Turn<'a>, hygiene: &Hygiene) {
    match turns.last_mut() {
        Some(last) if hygiene.is_request() && last.role == turn.role && turn.role != "tool" => {
            last.content.append(&mut turn.content);
            // A user's `name` would claim the other's text too.
            last.rest = if turn.role == "assistant" {
                turn.rest
            } else {
                object! {}
            };
        }
        Some(last) if hygiene.for_mistral && last.role == "tool" && turn.role == "user" => {
            turns.extend([Turn::plain("assistant", vec![Part::Text(AFTER_RESULTS.into(), None)]), turn]);
        }
        _ => turns.push(turn),
    }
}

fn turn<'a>(message: &'a Message, hygiene: &mut Hygiene<'a>) -> Turn<'a> {
    let role = match hygiene.role(message) {
        Role::System => "system",
        Role::Developer => "developer",
        Role::Assistant => "assistant",
        Role::ToolResult => "tool",
        _ => "user",
    };
    let (mut content, mut calls, mut rest) = (Vec::new(), Vec::new(), object! {});
    let must_have_thinking = role == "assistant"
        && matches!(hygiene.purpose, Purpose::Request(to) if to.returns_all_reasoning && !to.tools.is_empty());
    if must_have_thinking {
        // An empty one will do for a reply that had none, or that another model wrote.
        rest.set(THINKING_FIELDS[0], "");
    }
    // Other servers that want thinking back want it with calls. Deciding by the message alone keeps the prefix stable.
    let sends_thinking = must_have_thinking || !hygiene.is_request() || message.calls().next().is_some();
    for part in hygiene.parts(message) {
        match part {
            Part::Call(call, native) => calls.push(tool_call(message, call, native, hygiene)),
            Part::Thinking { text, signature, extra } if sends_thinking => {
                // pi stores the name of the field as the signature.
                let noted = hygiene.native(message, extra).and_then(|notes| notes.get(FIELD_NOTE)?.as_str());
                if let Some(field) = noted.or(signature).filter(|field| THINKING_FIELDS.contains(field)) {
                    rest.set(field, text);
                }
                let details = signature.and_then(|signature| serde_json::from_str(signature).ok());
                rest = rest.maybe(SIGNED_THINKING, details.filter(Value::is_array));
            }
            Part::Thinking { .. } => {}
            part => content.push(part),
        }
    }
    let rest = rest
        .overlay(hygiene.native(message, &message.extra))
        .maybe("tool_calls", (!calls.is_empty()).then_some(calls))
        .maybe("tool_call_id", (role == "tool").then(|| hygiene.result_id(message)));
    let listed = !hygiene.is_request() && hygiene.has_note(message, LIST_NOTE);
    Turn { role, content, listed, rest }
}

fn tool_call<'a>(
    message: &Message,
    call: &'a ToolCall,
    native: Option<&'a Extra>,
    hygiene: &mut Hygiene<'a>,
) -> Json<'a> {
    let (id, name) = (hygiene.call_id(message, call), hygiene.call_name(call));
    let call = if native.and_then(|native| native.get("type")).is_some_and(|kind| kind == "custom") {
        object! { "id": id, "custom": object! { "name": name, "input": custom_input(call) } }
    } else {
        let function = object! { "name": name, "arguments": hygiene.arguments(call) };
        object! { "id": id, "type": "function", "function": function }
    };
    call.overlay(native)
}

impl<'a> Turn<'a> {
    fn plain(role: &'static str, content: Vec<Part<'a>>) -> Self {
        Self { role, content, listed: false, rest: object! {} }
    }

    fn into_json(self) -> Json<'a> {
        let content = if self.content.is_empty() && self.role == "assistant" {
            Value::Null.into()
        } else if self.listed || !self.content.iter().all(|part| matches!(part, Part::Text(_, None))) {
            Json::List(self.content.into_iter().filter_map(part).collect())
        } else {
            let texts = self.content.into_iter().filter_map(|part| match part {
                Part::Text(text, _) => Some(text),
                _ => None,
            });
            texts.reduce(|all, next| Cow::Owned(all.into_owned() + "\n\n" + &next)).unwrap_or_default().into()
        };
        let mut fields = vec![("role", self.role.into()), ("content", content)];
        if let Json::Object(rest) = self.rest {
            fields.extend(rest);
        }
        Json::Object(fields)
    }
}

fn part(part: Part) -> Option<Json> {
    let image = |url| object! { "type": "image_url", "image_url": Json::Object(vec![("url", url)]) };
    Some(match part {
        Part::Text(text, native) => object! { "type": "text", "text": text }.overlay(native),
        Part::Image { mime_type, data, native } => image(data_url(mime_type, data).into()).overlay(native),
        Part::ImageUrl(url) => image(url.into()),
        Part::Opaque(fields) => Json::of_fields(fields),
        Part::Thinking { .. } | Part::Call(..) => return None,
    })
}
