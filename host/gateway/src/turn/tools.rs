//! The `search` and `expand` tools, which the daemon answers itself.

use serde_json::json;
use tersely_formats::wire::Tool;
use tersely_transcript::{Block, Message, ToolCall};

use crate::recall::{EXPAND_TOOL, Recall, SEARCH_TOOL};

const MAX_EXPANSION: u32 = 4000;

pub(super) struct RecallTools {
    /// `search`, then `expand`; none if recall is off.
    pub tools: Vec<Tool>,
}

impl RecallTools {
    /// The names give way to the caller's own tools.
    pub fn beside(callers: &[Tool], enabled: bool) -> Self {
        let tool = |name: &str, description: &str, properties, required| {
            let mut name = name.to_owned();
            while callers.iter().any(|tool| tool.name == name) {
                name.insert_str(0, "history_");
            }
            let parameters = json!({ "type": "object", "properties": properties, "required": [required] });
            Tool { name, description: description.trim().into(), parameters }
        };
        let search = tool("search", SEARCH_TOOL, json!({ "query": { "type": "string" } }), "query");
        let expand =
            tool("expand", EXPAND_TOOL, json!({ "id": { "type": "string" }, "offset": { "type": "integer" } }), "id");
        Self { tools: if enabled { vec![search, expand] } else { Vec::new() } }
    }

    pub fn owns(&self, call: &ToolCall) -> bool {
        self.tools.iter().any(|tool| tool.name == call.name)
    }

    pub async fn answer(&self, call: &ToolCall, recall: &Recall, window: Option<u32>) -> Message {
        let text = |name| call.arguments[name].as_str().unwrap_or_default();
        let answer = if self.tools.first().is_some_and(|search| search.name == call.name) {
            recall.search_text(text("query")).await
        } else {
            let limit = window.map_or(MAX_EXPANSION, |window| MAX_EXPANSION.min(window / 8));
            recall.expand_text(text("id"), call.arguments["offset"].as_u64().unwrap_or(0) as usize, limit).await
        };
        let is_error = Some(answer.is_err());
        let content = vec![Block::text(answer.unwrap_or_else(|error| error.to_string()))];
        Message { tool_name: Some(call.name.clone()), is_error, ..Message::tool_result(&call.id, content) }
    }
}
