//! What a turn is given, and what it gives back.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersely_engine::silent::deliverable;
use tersely_formats::harness;
use tersely_transcript::{Message, Origin, ToolCall};
use tokio::sync::mpsc;

#[derive(Debug, Clone)]
pub enum Input {
    Message(Box<Message>),
    ToolResults(Vec<Message>),
}

impl Input {
    /// The message, if a person sent it.
    pub(super) fn persons_message(&self) -> Option<&Message> {
        match self {
            Self::Message(message) if harness::origin(message) == Origin::Person => Some(message),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Turn {
    pub input: Input,
    /// The session keeps these two until they are given again.
    pub system: Option<String>,
    pub tools: Option<Vec<Value>>,
    pub model: Option<String>,
    pub max_tokens: Option<u32>,
    /// A request that is sent again with the same key is stored and answered once.
    pub idempotency_key: Option<String>,
    /// The transcript that the sender has on screen. It puts off a reset that is due, for this message.
    pub resumes: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnResult {
    /// Null if the model said nothing, or `NO_REPLY`.
    pub reply: Option<String>,
    /// Run these, and post their results as the next turn.
    pub tool_calls: Vec<TurnCall>,
    /// Whether the output limit ended the reply.
    pub cut_off: bool,
    pub session_id: String,
    pub context_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub compaction_count: u32,
    /// For the user's eyes, in verbose mode.
    pub notices: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TurnCall {
    pub id: String,
    pub name: String,
    #[schema(value_type = Value)]
    pub arguments: Box<serde_json::value::RawValue>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum TurnEvent {
    Text { text: String },
    Thinking { text: String },
}

/// Where a reply streams to. It holds at most one reply, so a slow reader costs little.
pub(super) struct Listener(pub Option<mpsc::UnboundedSender<TurnEvent>>);

impl Listener {
    pub fn is_listening(&self) -> bool {
        self.0.is_some()
    }

    pub fn tell(&self, event: TurnEvent) {
        let _ = self.0.as_ref().map(|sender| sender.send(event));
    }
}

/// What a turn hands back.
#[derive(Default)]
pub(super) struct Answer {
    pub reply: Option<String>,
    pub calls: Vec<ToolCall>,
    pub cut_off: bool,
}

impl Answer {
    /// The calls of a reply that was cut off may be torn, and are not to be run.
    pub fn of(reply: &Message) -> Self {
        let calls = reply.calls().filter(|_| !reply.was_cut_off()).cloned().collect();
        Self { reply: deliverable(&reply.text()), calls, cut_off: reply.was_cut_off() }
    }

    /// For an answer that no model is streaming.
    pub fn told(self, listener: &Listener) -> Self {
        self.reply.iter().for_each(|text| listener.tell(TurnEvent::Text { text: text.clone() }));
        self
    }
}
