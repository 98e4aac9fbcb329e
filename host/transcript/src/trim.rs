//! Makes one outgoing message smaller. The stored entry stays whole.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Block, Message, ToolCall, tokens};

const UNREADABLE_NOTE: &str = "[A summary of the conversation so far stood here, and can no longer be read]";
const MEDIA_NOTE: &str = "[An image or file was left out here]";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trim {
    /// Keep the start and end of the text, within about this many tokens.
    Clip(u32),
    /// As `Clip`, but for its age rather than for room, so that `Unclip` leaves it.
    Prune(u32),
    /// Lifts the earlier `Clip`s, now that there is room.
    Unclip,
    DropMedia,
    /// Put this text in the place of the whole content.
    Clear(String),
    /// The entry is a provider's own compaction, which it can no longer read.
    Unreadable,
}

impl Trim {
    /// `id` is cited in the note, so that the model can ask for the rest.
    pub fn apply(&self, message: &mut Message, id: &str) {
        match self {
            Self::Clear(placeholder) => message.content = vec![Block::text(placeholder)].into(),
            Self::Unreadable => *message = Message::harness(UNREADABLE_NOTE),
            Self::DropMedia => drop_media(message, 0),
            Self::Unclip => {}
            Self::Clip(limit) | Self::Prune(limit) => {
                clip(message, *limit, &format!("\n[… trimmed to fit; entry {id} has it all …]\n"))
            }
        }
    }
}

fn drop_media(message: &mut Message, larger_than: u32) {
    for block in message.content.iter_mut() {
        if block.is_media() && tokens::of_block(block) > larger_than {
            *block = Block::text(MEDIA_NOTE);
        }
    }
}

fn clip(message: &mut Message, limit: u32, note: &str) {
    // Signed thinking is sent exactly or not at all.
    message.content.retain(|block| !matches!(block, Block::Thinking { .. }));
    let cap_of = |message: &Message| {
        tokens::fair_cap(message.content.iter().map(tokens::of_block), limit.saturating_sub(tokens::PER_MESSAGE))
    };
    drop_media(message, cap_of(message));
    let cap = cap_of(message);
    for block in message.content.iter_mut().filter(|block| tokens::of_block(block) > cap) {
        match block {
            Block::Text { text, .. } => *text = tokens::clip(text, cap.saturating_sub(1).max(2), note).into_owned(),
            Block::ToolCall(call) => clip_call(call, cap, note),
            _ => *block = Block::text(note.trim()),
        }
    }
}

/// Shortens the long strings, so that the call keeps its shape and its short arguments.
pub(crate) fn clip_call(call: &mut ToolCall, limit: u32, note: &str) {
    let size = |call: &ToolCall| tokens::of_block(&Block::ToolCall(call.clone()));
    if call.exact_arguments().is_none() {
        call.arguments_text = None;
    }
    let mut room = limit;
    // Escapes and keys take room that the strings' own sizes do not show.
    while room > 0 && size(call) > limit {
        room = room * 3 / 4;
        let cap = tokens::fair_cap(call.strings().into_iter().map(tokens::of_text), room);
        call.edit_strings(|arguments| clip_strings(arguments, cap, note));
    }
    if size(call) > limit {
        (call.arguments, call.arguments_text) = (Value::Object(Default::default()), None);
    }
}

fn clip_strings(value: &mut Value, cap: u32, note: &str) {
    match value {
        Value::String(text) => *text = tokens::clip(text, cap, note).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(|item| clip_strings(item, cap, note)),
        Value::Object(fields) => fields.values_mut().for_each(|item| clip_strings(item, cap, note)),
        _ => {}
    }
}
