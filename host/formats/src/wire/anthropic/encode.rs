//! Writes Anthropic messages and requests.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;
use tersely_transcript::{Block, Extra, Message, Role};

use super::{API, MESSAGE_NOTE, REDACTED};
use crate::wire::hygiene::{Hygiene, Part, Purpose, as_reminder, is_compaction};
use crate::wire::json::{Json, object};
use crate::wire::{Request, ThinkingLevel};

/// The API demands a limit, and every model allows this one.
const DEFAULT_MAX_TOKENS: u32 = 4096;
const MIN_THINKING_BUDGET: u32 = 1024;

/// One outgoing message.
struct Turn<'a> {
    role: &'static str,
    blocks: Vec<Json<'a>>,
    /// The whole content, while it is still the one string that it was written as.
    string: Option<&'a str>,
    native: Option<&'a Extra>,
    /// The last block that can take a cache marker: any but thinking.
    markable: Option<usize>,
}

pub fn request(request: &Request) -> Json<'_> {
    let mut hygiene = Hygiene::new(API, Purpose::Request(request));
    let thinks = request.thinking.is_some_and(ThinkingLevel::thinks);
    // A model that thinks cannot continue a reply.
    let prefill = request.messages.iter().rev().take_while(|last| thinks && last.role == Role::Assistant).count();
    let messages = &request.messages[..request.messages.len() - prefill];
    let (mut system, mut turns) = turns(messages, &mut hygiene, true);
    let mut tools: Vec<Json> = request.tools.iter().map(|tool| tool.declaration("input_schema")).collect();
    if let Some(last) = turns.last_mut().filter(|last| last.role == "assistant")
        && let Some(Json::Text(text)) = last.blocks.last_mut().and_then(|block| block.get_mut("text"))
    {
        // The API refuses to continue from white space.
        *text = text.trim_end().to_owned().into();
    }
    if request.cache {
        // A cache is looked up only 20 blocks back, so the previous request's end is marked too.
        let ends = turns.iter_mut().rev().filter(|turn| turn.role == "user").take(2);
        let ends = ends.filter_map(|turn| turn.blocks.get_mut(turn.markable?));
        for block in ends.chain(system.blocks.last_mut().or(tools.last_mut())) {
            block.set("cache_control", object! { "type": "ephemeral" });
        }
    }
    let body = object! { "model": request.model.as_str(), "stream": true }
        .maybe("system", (!system.blocks.is_empty()).then_some(system.blocks))
        .maybe("tools", (!tools.is_empty()).then_some(tools))
        .with(
            "messages",
            Json::List(turns.into_iter().map(|turn| Turn { string: None, ..turn }.into_json()).collect()),
        );
    with_thinking(body, request, open_turn_has_thinking(messages, &hygiene))
}

/// The major and minor version in a Claude model's id, under any gateway's prefix.
pub fn claude_version(model: &str) -> Option<(u8, u8)> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"claude-[a-z]+-([0-9]{1,2})(?:[-.]([0-9]))?(?:$|[^0-9])").expect("the pattern is valid")
    });
    let found = VERSION.captures(model)?;
    Some((found[1].parse().ok()?, found.get(2).map_or("0", |minor| minor.as_str()).parse().ok()?))
}

fn with_thinking<'a>(body: Json<'a>, request: &Request, may_have_budget: bool) -> Json<'a> {
    let level = request.thinking.unwrap_or(ThinkingLevel::Off);
    let max_tokens = request.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS + level.budget());
    let body = body.with("max_tokens", max_tokens);
    if !level.thinks() {
        return body.maybe("thinking", (level == ThinkingLevel::Disabled).then(|| object! { "type": "disabled" }));
    }
    // Claude up to 4.5, and other makers' models, take a budget. Later ones take an effort, from `low` up.
    if claude_version(&request.model) >= Some((4, 6)) {
        let effort = level.max(ThinkingLevel::Low).effort();
        return body
            .with("thinking", object! { "type": "adaptive" })
            .maybe("output_config", effort.map(|effort| object! { "effort": effort }));
    }
    let for_the_answer = (max_tokens / 4).clamp(MIN_THINKING_BUDGET, DEFAULT_MAX_TOKENS);
    let budget = level.budget().min(max_tokens.saturating_sub(for_the_answer));
    let allowed = may_have_budget && budget >= MIN_THINKING_BUDGET;
    body.maybe("thinking", allowed.then(|| object! { "type": "enabled", "budget_tokens": budget }))
}

/// With a thinking budget, a tool loop in progress must have opened with signed thinking.
fn open_turn_has_thinking(messages: &[Arc<Message>], hygiene: &Hygiene) -> bool {
    let open = messages.iter().rev().take_while(|message| matches!(message.role, Role::Assistant | Role::ToolResult));
    open.last().is_none_or(|opening| {
        hygiene.is_own(opening) && matches!(opening.content.first(), Some(Block::Thinking { signature: Some(_), .. }))
    })
}

pub fn encode<'a>(messages: &'a [Arc<Message>], mut hygiene: Hygiene<'a>) -> (Option<Json<'a>>, Vec<Json<'a>>) {
    let from_start = !hygiene.is_edit();
    let (system, turns) = turns(messages, &mut hygiene, from_start);
    ((!system.blocks.is_empty()).then(|| system.content()), turns.into_iter().map(Turn::into_json).collect())
}

/// The system prompt and the conversation, in which neighbours of one role are merged.
fn turns<'a>(messages: &'a [Arc<Message>], hygiene: &mut Hygiene<'a>, from_start: bool) -> (Turn<'a>, Vec<Turn<'a>>) {
    let mut system = Turn { role: "system", blocks: Vec::new(), string: None, native: None, markable: None };
    let mut turns: Vec<Turn> = Vec::with_capacity(messages.len());
    // A system message is taken only between a user's turn and the reply to it.
    let mut held: Vec<Turn> = Vec::new();
    for message in messages {
        let sets_effort = message.has_settings() && hygiene.is_own(message);
        let leads = from_start && turns.is_empty() && !sets_effort;
        let turn = turn(message, hygiene, leads);
        if turn.role == "assistant" && turns.last().is_some_and(|last| last.role == "user") {
            turns.append(&mut held);
        }
        match turns.last_mut() {
            _ if turn.role == "system" && leads => system.absorb(turn),
            _ if turn.blocks.is_empty() && !sets_effort => {}
            _ if turn.role == "system" => held.push(turn),
            Some(last) if last.role == turn.role => last.absorb(turn),
            _ => turns.push(turn),
        }
    }
    turns.append(&mut held);
    (system, turns)
}

fn turn<'a>(message: &'a Message, hygiene: &mut Hygiene<'a>, leads: bool) -> Turn<'a> {
    let mut parts = hygiene.parts(message);
    let mut string = message.content.as_string();
    let native = hygiene.native(message, &message.extra);
    let role = match hygiene.role(message) {
        Role::Assistant => "assistant",
        Role::Developer if is_compaction(message) => "assistant",
        // Only some models take a system message in the conversation: those whose client sent one.
        Role::System | Role::Developer if leads || hygiene.is_own(message) => "system",
        Role::System | Role::Developer => {
            (parts, string) = (Vec::from_iter((!parts.is_empty()).then(|| as_reminder(message))), None);
            "user"
        }
        _ => "user",
    };
    let mut turn = Turn { role, blocks: Vec::new(), string, native, markable: None };
    for part in parts {
        let markable = !matches!(part, Part::Thinking { .. });
        if let Some(block) = block(part, message, hygiene) {
            turn.markable = markable.then_some(turn.blocks.len()).or(turn.markable);
            turn.blocks.push(block);
        }
    }
    if message.role != Role::ToolResult {
        return turn;
    }
    let result = object! { "type": "tool_result", "tool_use_id": hygiene.result_id(message) }
        .maybe("content", (turn.string.is_some() || !turn.blocks.is_empty()).then(|| turn.content()))
        .maybe("is_error", message.is_error)
        .overlay(native);
    let is_empty_error = message.is_error == Some(true) && message.content.iter().all(Block::is_blank);
    let result = result.maybe("content", is_empty_error.then_some("[The tool failed with no output]"));
    let native = native.and_then(|native| native.get(MESSAGE_NOTE)?.as_object());
    Turn { role, blocks: vec![result], string: None, native, markable: Some(0) }
}

fn block<'a>(part: Part<'a>, message: &Message, hygiene: &mut Hygiene<'a>) -> Option<Json<'a>> {
    Some(match part {
        Part::Text(text, _) if text.trim().is_empty() => return None,
        Part::Text(text, native) => object! { "type": "text", "text": text }.overlay(native),
        Part::Image { mime_type, data, native } => {
            let source = object! { "type": "base64", "media_type": mime_type, "data": data };
            object! { "type": "image", "source": source }.overlay(native)
        }
        Part::ImageUrl(url) => object! { "type": "image", "source": object! { "type": "url", "url": url } },
        Part::Thinking { signature: None, .. } if !hygiene.is_edit() => return None,
        Part::Thinking { text, signature, extra } => match extra.get(REDACTED) {
            Some(Value::Bool(true)) => object! { "type": "redacted_thinking", "data": signature? },
            _ => object! { "type": "thinking", "thinking": text, "signature": signature.unwrap_or_default() },
        }
        .overlay(hygiene.native(message, extra)),
        Part::Call(call, native) => {
            let input = match &call.arguments {
                Value::Object(_) => Json::arguments(call),
                Value::Null => object! {},
                _ => object! { "input": Json::arguments(call) },
            };
            let (id, name) = (hygiene.call_id(message, call), hygiene.call_name(call));
            object! { "type": "tool_use", "id": id, "name": name, "input": input }.overlay(native)
        }
        Part::Opaque(fields) => Json::of_fields(fields),
    })
}

impl<'a> Turn<'a> {
    fn absorb(&mut self, mut next: Self) {
        self.string = next.string.filter(|_| self.blocks.is_empty());
        self.native = self.native.or(next.native);
        self.markable = next.markable.map(|at| self.blocks.len() + at).or(self.markable);
        self.blocks.append(&mut next.blocks);
    }

    fn content(self) -> Json<'a> {
        self.string.map_or(Json::List(self.blocks), Json::from)
    }

    fn into_json(self) -> Json<'a> {
        let native = self.native;
        object! { "role": self.role, "content": self.content() }.overlay(native)
    }
}
