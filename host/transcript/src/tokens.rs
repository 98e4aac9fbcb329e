//! Estimates tokens without a tokenizer, and cuts text to an estimate.
//!
//! The estimate errs high for prose, since a context that is too large fails and one that is
//! a little small does not. [`Calibration`](crate::Calibration) corrects it from real usage.

use std::borrow::Cow;

use serde_json::Value;

pub use crate::tuning::PER_MESSAGE;
use crate::tuning::{PER_CALL, PER_IMAGE, UNIT, WEIGHTS};
use crate::{Block, Message};

fn weight(byte: u8) -> u64 {
    WEIGHTS[usize::from(byte)].into()
}

pub fn of_text(text: &str) -> u32 {
    let total: u64 = text.bytes().map(weight).sum();
    total.div_ceil(UNIT).try_into().unwrap_or(u32::MAX)
}

pub fn of_message(message: &Message) -> u32 {
    message.content.iter().map(of_block).fold(PER_MESSAGE, u32::saturating_add)
}

pub fn of_block(block: &Block) -> u32 {
    match block {
        Block::Text { text, .. } | Block::Thinking { thinking: text, .. } => of_text(text) + 1,
        Block::ToolCall(call) => PER_CALL + of_text(&call.name) + of_text(&call.arguments_json()),
        Block::Opaque(fields) if block.opaque_type() == Some("additional_tools") => fields.values().map(of_tools).sum(),
        Block::Opaque(fields) if !block.is_media() => fields.values().map(of_opaque).sum(),
        _ => PER_IMAGE,
    }
}

/// Whether a tool's declaration is kept from the model until the tool is loaded.
pub fn is_deferred(tool: &Value) -> bool {
    tool["defer_loading"] == true
}

/// A list of tools, and of namespaces of them.
fn of_tools(tools: &Value) -> u32 {
    let of_tool = |tool: &Value| tool.get("tools").map_or_else(|| of_opaque(tool), of_tools);
    tools.as_array().into_iter().flatten().filter(|tool| !is_deferred(tool)).map(of_tool).sum()
}

fn of_opaque(value: &Value) -> u32 {
    match value {
        // Ciphertext in base64 stands for fewer tokens than it would take to spell.
        Value::String(text) if is_encoded(text) => of_text(text) / 2,
        Value::String(text) => of_text(text) + 1,
        Value::Array(items) => items.iter().map(of_opaque).sum(),
        Value::Object(fields) => fields.values().map(of_opaque).sum(),
        _ => 1,
    }
}

/// How many of `bytes` fit in `tokens`.
fn fitting(bytes: impl Iterator<Item = u8>, tokens: u32) -> usize {
    let mut spent = 0;
    let fits = |&byte: &u8| {
        spent += weight(byte);
        spent <= u64::from(tokens) * UNIT
    };
    bytes.take_while(fits).count()
}

/// The longest start of `text` within `tokens`.
pub fn head(text: &str, tokens: u32) -> &str {
    &text[..text.floor_char_boundary(fitting(text.bytes(), tokens))]
}

/// The longest end of `text` within `tokens`.
pub fn tail(text: &str, tokens: u32) -> &str {
    &text[text.ceil_char_boundary(text.len() - fitting(text.bytes().rev(), tokens))..]
}

/// `text` within `tokens`: its start and its end, where errors show, around a note of the gap.
pub fn clip<'a>(text: &'a str, tokens: u32, note: &str) -> Cow<'a, str> {
    if head(text, tokens).len() == text.len() {
        return Cow::Borrowed(text);
    }
    let Some(room) = tokens.checked_sub(of_text(note)) else {
        return Cow::Borrowed(head(text, tokens));
    };
    let end = room * 3 / 10;
    Cow::Owned([head(text, room - end), note, tail(text, end)].concat())
}

/// The largest cap on each of `sizes` that keeps their sum within `total`.
pub fn fair_cap(sizes: impl IntoIterator<Item = u32>, total: u32) -> u32 {
    let mut sizes: Vec<u32> = sizes.into_iter().collect();
    sizes.sort_unstable();
    let mut left = total;
    for (at, &size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - at) as u32;
        if size > share {
            return share;
        }
        left -= size;
    }
    u32::MAX
}

/// Whether a string is ciphertext or a file in base64.
pub(crate) fn is_encoded(text: &str) -> bool {
    text.len() > 256 && text.bytes().take(256).all(|byte| byte.is_ascii_alphanumeric() || b"+/=-_".contains(&byte))
}
