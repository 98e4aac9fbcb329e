//! Folds Responses events into one reply.

use serde_json::{Value, json};
use tersely_transcript::Extra;

use crate::wire::Delta;
use crate::wire::fields::{Fields, list_of};

#[derive(Debug, Default)]
pub struct Stream {
    /// Finished items with their positions. Some servers leave them out of the last event.
    items: Vec<(u64, Value)>,
    text: String,
    pub response: Option<Extra>,
}

impl Stream {
    pub fn feed(&mut self, event: Value) -> Vec<Delta> {
        let mut event = Fields::of(event).unwrap_or_default();
        let delta = event.text("delta").unwrap_or_default();
        match event.kind() {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.text.push_str(&delta);
                return vec![Delta::Text(delta)];
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                return vec![Delta::Thinking(delta)];
            }
            "response.output_item.done" => {
                self.items.push((event.get("output_index").as_u64().unwrap_or(0), event.take("item")));
            }
            kind @ ("response.completed" | "response.incomplete") => {
                let status = kind.trim_start_matches("response.").to_owned();
                let mut response = Fields::of(event.take("response")).unwrap_or_default().0;
                response.entry("status").or_insert(status.into());
                self.response = Some(response);
            }
            _ => {}
        }
        Vec::new()
    }

    pub fn finish(mut self) -> Option<Value> {
        let mut response = Fields(self.response?);
        let mut output = list_of(response.take("output"));
        if output.len() < self.items.len() {
            self.items.sort_by_key(|&(position, _)| position);
            output = self.items.into_iter().map(|(_, item)| item).collect();
        }
        if output.is_empty() && !self.text.is_empty() {
            output.push(json!({ "role": "assistant", "content": self.text }));
        }
        response.0.insert("output".into(), output.into());
        Some(response.0.into())
    }
}
