//! Gives tool calls back the integers that parsing has rounded.
//!
//! Decoders work on [`Value`]s, in which an integer beyond 64 bits is a float. So the rare text that has one is
//! searched again for the arguments as they were spelt. `ToolCall::arguments` stays as it is, since the proxy's
//! entry ids are hashes of it.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;
use tersely_transcript::{Block, Message, has_large_integer};

const ID_KEYS: [&str; 3] = ["call_id", "callID", "id"];
const ARGUMENTS_KEYS: [&str; 5] = ["input", "arguments", "action", "actions", "operation"];
/// Deeper than any format puts a call.
const MAX_DEPTH: usize = 10;

/// By the id of their call, the arguments that hold such an integer.
#[derive(Debug, Default)]
pub(crate) struct ExactArguments<'a>(HashMap<String, Vec<&'a str>>);

impl<'a> ExactArguments<'a> {
    pub fn among(documents: impl IntoIterator<Item = &'a str>) -> Self {
        let mut found = Self::default();
        documents.into_iter().for_each(|json| found.search(json, "", 0));
        found
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn restore(&self, message: &mut Message) {
        for block in message.content.iter_mut() {
            if let Block::ToolCall(call) = block
                && call.arguments_text.is_none()
                && let Some(spellings) = self.0.get(&call.id)
            {
                let is_same = |json: &&&str| serde_json::from_str::<Value>(json).is_ok_and(|it| it == call.arguments);
                let mut same = spellings.iter().filter(is_same);
                // Of two that round alike under one id, neither can be told to be this call's.
                let only = same.next().filter(|first| same.all(|other| other == *first));
                call.arguments_text = only.map(|&json| json.to_owned());
            }
        }
    }

    /// `outer_id` is the nearest id around `json`.
    fn search(&mut self, json: &'a str, outer_id: &str, depth: usize) {
        if depth > MAX_DEPTH || !has_large_integer(json) {
            return;
        }
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
            return items.into_iter().for_each(|item| self.search(item.get(), outer_id, depth + 1));
        }
        let Ok(fields) = serde_json::from_str::<HashMap<String, &RawValue>>(json) else { return };
        let id = ID_KEYS.iter().find_map(|&key| serde_json::from_str::<String>(fields.get(key)?.get()).ok());
        let id = id.as_deref().unwrap_or(outer_id);
        for (key, value) in fields {
            if ARGUMENTS_KEYS.contains(&key.as_str()) && has_large_integer(value.get()) {
                self.0.entry(id.to_owned()).or_default().push(value.get());
            }
            self.search(value.get(), id, depth + 1);
        }
    }
}
