//! Folds Chat Completions chunks into one reply.

use std::collections::HashMap;

use serde_json::{Value, json};
use tersely_transcript::Extra;

use super::{SIGNED_THINKING, THINKING_FIELDS};
use crate::wire::fields::{Fields, list_of};
use crate::wire::reply::append;
use crate::wire::{Delta, ReplyError};

#[derive(Debug, Default)]
pub struct Stream {
    message: Extra,
    calls: Vec<Extra>,
    /// For each `index`, the call that its deltas add to.
    slots: HashMap<Option<u64>, usize>,
    reasoning_details: Vec<Extra>,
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
        for detail in list_of(delta.take(SIGNED_THINKING)) {
            self.add_reasoning_detail(Fields::of(detail)?);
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
        self.message.insert(SIGNED_THINKING.into(), self.reasoning_details.into());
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
        merge(&mut self.calls[slot], delta.0, &["arguments", "input"]);
    }

    /// Readable reasoning comes in pieces and then its signature, which holds only for the whole. Encrypted
    /// reasoning comes whole.
    fn add_reasoning_detail(&mut self, piece: Fields) {
        let is_readable = matches!(piece.kind(), "reasoning.text" | "reasoning.summary");
        let continues = |last: &&mut Extra| {
            let known = |fields: &Extra, key| fields.get(key).filter(|value| !value.is_null() && *value != "").cloned();
            let agrees = |key| known(last, key).zip(known(&piece.0, key)).is_none_or(|(old, new)| old == new);
            let starts_anew = known(last, "signature").is_some() && known(&piece.0, "text").is_some();
            is_readable && ["type", "index", "id"].into_iter().all(agrees) && !starts_anew
        };
        match self.reasoning_details.last_mut().filter(continues) {
            Some(last) => merge(last, piece.0, &["text", "summary"]),
            None => self.reasoning_details.push(piece.0),
        }
    }
}

/// The fields `in_pieces` add up. Everything else comes whole, and may be repeated or blank later.
fn merge(fields: &mut Extra, delta: Extra, in_pieces: &[&str]) {
    for (key, piece) in delta.into_iter().filter(|(_, piece)| !piece.is_null() && piece != "") {
        let adds_up = in_pieces.contains(&key.as_str());
        match (fields.entry(key).or_insert(Value::Null), piece) {
            (whole, piece) if adds_up => append(whole, piece),
            (Value::Object(whole), Value::Object(piece)) => merge(whole, piece, in_pieces),
            (whole, piece) => *whole = piece,
        }
    }
}
