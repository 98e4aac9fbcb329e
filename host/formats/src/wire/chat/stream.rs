//! Folds Chat Completions chunks into one reply.

use std::collections::HashMap;

use serde_json::{Value, json};
use tersely_transcript::Extra;

use super::THINKING_FIELDS;
use crate::wire::assembler::append;
use crate::wire::fields::{Fields, list_of};
use crate::wire::{Delta, ReplyError};

#[derive(Debug, Default)]
pub struct Stream {
    message: Extra,
    calls: Vec<Extra>,
    /// For each `index`, the call that its deltas add to.
    slots: HashMap<Option<u64>, usize>,
    finish_reason: Option<String>,
    usage: Value,
    pub done: bool,
}

impl Stream {
    pub fn feed(&mut self, chunk: Value) -> Result<Vec<Delta>, ReplyError> {
        let mut chunk = Fields::of(chunk)?;
        append(&mut self.usage, chunk.take("usage"));
        let is_first = |choice: &Value| choice["index"].as_u64().unwrap_or(0) == 0;
        let Some(choice) = list_of(chunk.take("choices")).into_iter().find(is_first) else { return Ok(Vec::new()) };
        let mut choice = Fields::of(choice)?;
        if let Some(reason) = choice.text("finish_reason").filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason);
        }
        let mut delta = Fields::of(choice.take("delta")).unwrap_or_default();
        let said = |key: &str| delta.get(key).as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let thinking = THINKING_FIELDS.into_iter().find_map(said).map(Delta::Thinking);
        let text = ["content", "refusal"].into_iter().find_map(said).map(Delta::Text);

        for call in list_of(delta.take("tool_calls")) {
            self.add_call(Fields::of(call)?);
        }
        if delta.get("function_call").is_object() {
            self.add_call(Fields::of(json!({ "function": delta.take("function_call") }))?);
        }
        for (key, piece) in delta.0.into_iter().filter(|(key, piece)| key != "role" && piece != "") {
            append(self.message.entry(key).or_insert(Value::Null), piece);
        }
        Ok(thinking.into_iter().chain(text).collect())
    }

    pub fn finish(mut self) -> Option<Value> {
        if !self.done && self.finish_reason.is_none() {
            return None;
        }
        self.message.insert("tool_calls".into(), self.calls.into());
        let choice = json!({ "message": self.message, "finish_reason": self.finish_reason });
        Some(json!({ "choices": [choice], "usage": self.usage }))
    }

    /// Some servers give every call the same `index`, or none; a new id then starts the next call.
    fn add_call(&mut self, mut delta: Fields) {
        let index = delta.take("index").as_u64();
        let id = delta.get("id").as_str().filter(|id| !id.is_empty());
        let continues = |&slot: &usize| id.is_none_or(|id| self.calls[slot].get("id").is_none_or(|known| known == id));
        let slot = self.slots.get(&index).copied().filter(continues).unwrap_or_else(|| {
            self.calls.push(Extra::new());
            self.calls.len() - 1
        });
        self.slots.insert(index, slot);
        merge(&mut self.calls[slot], delta.0);
    }
}

/// Arguments come in pieces. Everything else comes whole, and may be repeated or blank later.
fn merge(call: &mut Extra, delta: Extra) {
    for (key, piece) in delta.into_iter().filter(|(_, piece)| !piece.is_null() && piece != "") {
        let in_pieces = key == "arguments" || key == "input";
        match (call.entry(key).or_insert(Value::Null), piece) {
            (whole, piece) if in_pieces => append(whole, piece),
            (Value::Object(whole), Value::Object(piece)) => merge(whole, piece),
            (whole, piece) => *whole = piece,
        }
    }
}
