use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::json;
use tersely_compaction::*;
use tersely_transcript::{Block, Entry, Message, Reason, ToolCall, Transcript, tokens};

pub const NOTES: &str = "## Decisions\n- None\n## Open TODOs\n- None\n## Constraints/Rules\n- None\n\
                         ## Pending user asks\n- None\n## Exact identifiers\n- None";

pub fn prose(words: usize) -> String {
    "river stone garden ".repeat(words / 3)
}

pub fn say(text: &str) -> Message {
    Message::assistant(vec![Block::text(text)])
}

pub fn call(id: &str, name: &str, arguments: serde_json::Value) -> Message {
    Message::assistant(vec![Block::ToolCall(ToolCall::new(id, name, arguments))])
}

pub fn result(id: &str, text: &str) -> Message {
    Message::tool_result(id, vec![Block::text(text)])
}

/// Turns of about 400 tokens, each with one tool call.
pub fn turns(numbers: std::ops::Range<usize>) -> Vec<Message> {
    let turn = |n| {
        let id = format!("call{n}");
        let read = call(&id, "read", json!({ "path": format!("src/file{n}.rs") }));
        [
            Message::user(format!("Look at file number {n}.")),
            read,
            result(&id, &prose(200)),
            say(&format!("File {n} is fine.")),
        ]
    };
    numbers.flat_map(turn).collect()
}

/// A transcript that compactions are committed to, as the gateway would.
pub struct Session {
    pub transcript: Transcript,
    pub settings: CompactionSettings,
    pub budget: u32,
    pub reason: Reason,
    pub restart: bool,
    pub pinned: Vec<Arc<Entry>>,
}

impl Session {
    pub fn new(budget: u32, messages: Vec<Message>) -> Self {
        let (transcript, settings, pinned) = Default::default();
        let mut session = Self { transcript, settings, budget, reason: Reason::Overflow, restart: false, pinned };
        session.add(messages);
        session
    }

    pub fn add(&mut self, messages: Vec<Message>) {
        for message in messages {
            self.transcript.append(Entry::with_id(String::new(), String::new(), message));
        }
    }

    pub fn plan(&self) -> Result<Plan, Skip> {
        let limits = Limits::of_budget(self.budget, &self.settings);
        let request = Request {
            reason: self.reason,
            budget: Budget { limits, fixed: 0, calibration: Default::default() },
            settings: self.settings.clone().into(),
            session: SessionInfo::default(),
            focus: None,
            rules: None,
            pinned: self.pinned.clone(),
            restart: self.restart,
        };
        Plan::new(self.transcript.live().into(), request)
    }

    pub async fn compact(&mut self, participants: Participants<'_>) -> Outcome {
        let outcome = compact(self.plan().unwrap(), &participants).await;
        if let Ok(draft) = &outcome.draft {
            self.transcript.append(draft.entry.clone());
        }
        outcome
    }

    pub fn summary(&self) -> String {
        self.transcript.live().summary().unwrap().summary.clone()
    }
}

pub fn participants<'a>(provider: Option<&'a dyn Provider>, model: Option<&'a dyn Model>) -> Participants<'a> {
    Participants { hooks: Vec::new(), provider, model, digest: &Says(DIGEST, "A digest."), after: None }
}

pub fn forgetful() -> Participants<'static> {
    participants(Some(&Says("forgetful", "Work went on.")), None)
}

/// A provider with this id and this answer.
pub struct Says(pub &'static str, pub &'static str);

#[async_trait]
impl Provider for Says {
    fn id(&self) -> &str {
        self.0
    }

    async fn summarize(&self, _: &Brief) -> Result<Summary, Failure> {
        Ok(Summary { text: self.1.into(), details: None })
    }
}

type Script = Box<dyn Fn(&Prompt) -> Result<Completion, ModelFailure> + Send + Sync>;

/// Refuses what does not fit its real window, and records the rest.
pub struct Scripted {
    pub claimed_window: u32,
    pub real_window: u32,
    pub prompts: Mutex<Vec<Prompt>>,
    pub script: Script,
}

impl Scripted {
    pub fn new(
        window: u32,
        script: impl Fn(&Prompt) -> Result<Completion, ModelFailure> + Send + Sync + 'static,
    ) -> Self {
        Self { claimed_window: window, real_window: window, prompts: Mutex::default(), script: Box::new(script) }
    }

    pub fn prompts(&self) -> Vec<Prompt> {
        self.prompts.lock().unwrap().clone()
    }
}

pub fn writes(text: &str) -> Result<Completion, ModelFailure> {
    Ok(Completion { text: text.into(), ..Completion::default() })
}

#[async_trait]
impl Model for Scripted {
    fn window(&self) -> u32 {
        self.claimed_window
    }

    fn max_output(&self) -> u32 {
        2000
    }

    async fn complete(&self, prompt: Prompt) -> Result<Completion, ModelFailure> {
        assert!(prompt.max_tokens <= self.max_output());
        if tokens::of_text(&prompt.system) + tokens::of_text(&prompt.user) + prompt.max_tokens > self.real_window {
            assert!(self.claimed_window > self.real_window, "a prompt overflowed a window that was known");
            return Err(ModelFailure::TooLong { window: None });
        }
        self.prompts.lock().unwrap().push(prompt.clone());
        (self.script)(&prompt)
    }
}
