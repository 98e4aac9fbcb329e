//! The `search` and `expand` tools, which the daemon answers itself.

use tersely_engine::intake::Preamble;
use tersely_engine::recall::{Recall, RecallTool};
use tersely_engine::settings::AgentSettings;
use tersely_formats::wire::Tool;
use tersely_transcript::{Block, Live, Message, ToolCall};

pub(crate) struct RecallTools {
    /// `search`, then `expand`; none if recall is off.
    pub tools: Vec<Tool>,
}

/// The tools that the next turn declares: the caller's and, once there is something to recall, the daemon's.
pub(crate) fn declared_tools(preamble: &Preamble, agent: &AgentSettings, live: &Live) -> Vec<Tool> {
    let mut tools = preamble.tools().unwrap_or_default();
    tools.extend(RecallTools::beside(&tools, agent.recall && live.compaction.is_some()).tools);
    tools
}

impl RecallTools {
    /// The names give way to the caller's own tools.
    pub fn beside(callers: &[Tool], enabled: bool) -> Self {
        let declare = |own: RecallTool| {
            let mut tool = own.declaration();
            while callers.iter().any(|callers| callers.name == tool.name) {
                tool.name.insert_str(0, "history_");
            }
            tool
        };
        Self { tools: if enabled { RecallTool::ALL.map(declare).into() } else { Vec::new() } }
    }

    pub fn owns(&self, call: &ToolCall) -> bool {
        self.tools.iter().any(|tool| tool.name == call.name)
    }

    pub async fn answer(&self, call: &ToolCall, recall: &Recall, window: Option<u32>) -> Message {
        let is_search = self.tools.first().is_some_and(|search| search.name == call.name);
        let tool = if is_search { RecallTool::Search } else { RecallTool::Expand };
        let answer = recall.answer(tool, &call.arguments, window).await;
        let is_error = Some(answer.is_err());
        let content = vec![Block::text(answer.unwrap_or_else(|error| error.to_string()))];
        Message { tool_name: Some(call.name.clone()), is_error, ..Message::tool_result(&call.id, content) }
    }
}
