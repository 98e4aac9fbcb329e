//! Folds Anthropic's events into one reply.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tersely_transcript::{Extra, ToolCall};

use super::INPUT_NOTE;
use crate::wire::fields::{Fields, Flaw};
use crate::wire::reply::append;
use crate::wire::{Delta, ReplyError};

#[derive(Debug, Default)]
pub struct Stream {
    /// By index: each block, and the JSON of its input so far.
    blocks: BTreeMap<u64, (Extra, String)>,
    usage: Extra,
    stop_reason: Value,
    pub done: bool,
}

impl Stream {
    pub fn feed(&mut self, event: Value) -> Result<Vec<Delta>, ReplyError> {
        let mut event = Fields::of(event)?;
        let index = event.get("index").as_u64().unwrap_or(0);
        match event.kind() {
            "message_start" => self.count(&event.get("message")["usage"]),
            "content_block_start" => {
                let block = Fields::of(event.take("content_block"))?;
                let shown = shown(&block);
                self.blocks.insert(index, (block.0, String::new()));
                return Ok(shown);
            }
            "content_block_delta" => {
                let delta = Fields::of(event.take("delta"))?;
                let shown = shown(&delta);
                self.extend(index, delta)?;
                return Ok(shown);
            }
            "message_delta" => {
                self.count(event.get("usage"));
                append(&mut self.stop_reason, event.get("delta")["stop_reason"].clone());
            }
            "message_stop" => self.done = true,
            _ => {}
        }
        Ok(Vec::new())
    }

    pub fn finish(self) -> Option<Value> {
        let finish = |(mut block, input): (Extra, String)| {
            if !input.is_empty() {
                let call = ToolCall::from_text("", "", &input);
                if call.exact_arguments().is_some() && block.get("type").is_some_and(|kind| kind == "tool_use") {
                    block.insert(INPUT_NOTE.into(), input.into());
                }
                block.insert("input".into(), call.arguments);
            }
            block
        };
        let content: Vec<Extra> = self.blocks.into_values().map(finish).collect();
        self.done.then(|| json!({ "content": content, "usage": self.usage, "stop_reason": self.stop_reason }))
    }

    fn extend(&mut self, index: u64, mut delta: Fields) -> Result<(), Flaw> {
        let (block, input) = self.blocks.get_mut(&index).ok_or("a delta came for a block that never started")?;
        match delta.text("type").unwrap_or_default().as_str() {
            "input_json_delta" => input.push_str(&delta.require("partial_json")?),
            "citations_delta" => {
                append(block.entry("citations").or_insert(Value::Null), json!([delta.take("citation")]))
            }
            "text_delta" | "thinking_delta" => {
                delta.0.into_iter().for_each(|(key, piece)| append(block.entry(key).or_insert(Value::Null), piece));
            }
            // These come whole.
            "signature_delta" | "compaction_delta" => block.extend(delta.0),
            _ => {}
        }
        Ok(())
    }

    /// Counts are totals so far, and a later event may leave some out.
    fn count(&mut self, usage: &Value) {
        let counts = usage.as_object().into_iter().flatten().filter(|(_, count)| count.as_u64() > Some(0));
        self.usage.extend(counts.map(|(key, count)| (key.clone(), count.clone())));
    }
}

fn shown(piece: &Fields) -> Vec<Delta> {
    let said = |key| piece.get(key).as_str().map(str::to_owned);
    said("thinking").map(Delta::Thinking).into_iter().chain(said("text").map(Delta::Text)).collect()
}
