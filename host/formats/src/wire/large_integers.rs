//! Gives tool calls back the integers that parsing has rounded.
//!
//! Decoders work on [`Value`]s, in which an integer beyond 64 bits is a float. So the rare text that has one is
//! searched again for the arguments as they were spelt. `ToolCall::arguments` stays as it is, since the proxy's
//! entry ids are hashes of it.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;
use tersely_transcript::{Block, Message, ToolCall, has_large_integer};

use super::json::Json;

const ID_KEYS: [&str; 3] = ["call_id", "callID", "id"];
const ARGUMENTS_KEYS: [&str; 5] = ["input", "arguments", "action", "actions", "operation"];
/// Deeper than any format puts a call.
const MAX_DEPTH: usize = 10;

/// By the id of their call, the arguments that hold such an integer.
#[derive(Debug, Default)]
pub(crate) struct ExactArguments<'a>(HashMap<String, Vec<&'a RawValue>>);

impl<'a> ExactArguments<'a> {
    pub fn among(documents: impl IntoIterator<Item = &'a str>) -> Self {
        let mut found = Self::default();
        documents.into_iter().for_each(|json| found.search(json, "", 0));
        found
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds a call that Tersely has changed, and that the source therefore lacks.
    pub fn add(&mut self, call: &'a ToolCall) {
        if let Some(exact) = call.exact_arguments().filter(|_| self.find(&call.id, &call.arguments).is_none()) {
            self.0.entry(call.id.clone()).or_default().push(exact);
        }
    }

    pub fn restore(&self, message: &mut Message) {
        for block in message.content.iter_mut() {
            if let Block::ToolCall(call) = block
                && call.arguments_text.is_none()
            {
                call.arguments_text = self.find(&call.id, &call.arguments).map(|exact| exact.get().to_owned());
            }
        }
    }

    /// A provider's JSON, with the exact arguments of each call in it.
    pub(super) fn restored(&self, value: &'a Value, outer_id: &str) -> Json<'a> {
        match value {
            Value::Array(items) => Json::List(items.iter().map(|item| self.restored(item, outer_id)).collect()),
            Value::Object(fields) => {
                let id = ID_KEYS.iter().find_map(|&key| fields.get(key)?.as_str()).unwrap_or(outer_id);
                let field = |(key, inner): (&'a String, &'a Value)| {
                    let exact = ARGUMENTS_KEYS.contains(&key.as_str()).then(|| self.find(id, inner)).flatten();
                    (key.as_str(), exact.map_or_else(|| self.restored(inner, id), Json::Raw))
                };
                Json::Object(fields.iter().map(field).collect())
            }
            _ => value.into(),
        }
    }

    fn find(&self, id: &str, rounded: &Value) -> Option<&'a RawValue> {
        let rounds_alike =
            |exact: &&RawValue| serde_json::from_str::<Value>(exact.get()).is_ok_and(|it| it == *rounded);
        let mut alike = self.0.get(id)?.iter().copied().filter(rounds_alike);
        // Of two that differ under one id, neither can be told to be this call's.
        alike.next().filter(|first| alike.all(|other| other.get() == first.get()))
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
                self.0.entry(id.to_owned()).or_default().push(value);
            }
            self.search(value.get(), id, depth + 1);
        }
    }
}

/// Whether a value has a float so large that it may have been an integer.
pub(super) fn may_be_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= i64::MAX as f64),
        Value::Array(items) => items.iter().any(may_be_rounded),
        Value::Object(fields) => fields.values().any(may_be_rounded),
        _ => false,
    }
}
