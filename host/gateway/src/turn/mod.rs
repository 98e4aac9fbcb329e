//! Runs a turn: stores the input, asks the model, and hands back its answer or its tool calls.
//!
//! A session's turns run one at a time, in order. Each runs in a task of its own, so a client that
//! goes away loses nothing, and its input is on disk before any model is called.

mod ask;
mod commands;
mod input;
pub mod silent;
mod tools;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersely_formats::wire::{ThinkingLevel, Tool};
use tersely_models::Target;
use tersely_transcript::{Block, Entry, Message, Origin, Role, ToolCall};
use tokio::sync::mpsc;

use commands::{Command, Then};
pub(crate) use input::Setup;
use tools::RecallTools;

use crate::branch::Branch;
use crate::config::AgentSettings;
use crate::context::Prepared;
use crate::history::refuse_proxy;
use crate::recall::Recall;
use crate::{Gateway, GatewayError, Result, SessionKey};

/// After this many rounds of `search` and `expand` in a row, the model has to answer without them.
const MAX_RECALL_ROUNDS: usize = 8;

#[derive(Debug, Clone)]
pub enum Input {
    Message(Box<Message>),
    ToolResults(Vec<Message>),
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
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnResult {
    /// Null if the model said nothing, or `NO_REPLY`.
    pub reply: Option<String>,
    /// Run these, and post their results as the next turn.
    pub tool_calls: Vec<TurnCall>,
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
    pub arguments: Value,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum TurnEvent {
    Text { text: String },
    Thinking { text: String },
}

/// Where a reply streams to. It holds at most one reply, so a slow reader costs little.
struct Listener(Option<mpsc::UnboundedSender<TurnEvent>>);

impl Listener {
    fn is_listening(&self) -> bool {
        self.0.is_some()
    }

    fn tell(&self, event: TurnEvent) {
        let _ = self.0.as_ref().map(|sender| sender.send(event));
    }
}

/// A turn whose input has been stored.
struct Running<'a> {
    gateway: &'a Arc<Gateway>,
    branch: Branch,
    listener: &'a Listener,
    agent: Arc<AgentSettings>,
    model: Target,
    setup: Setup,
    tools: Vec<Tool>,
    recall: RecallTools,
    thinking: Option<ThinkingLevel>,
    max_tokens: Option<u32>,
    idempotency_key: Option<String>,
    /// False for a heartbeat or another message that no person sent.
    is_interaction: bool,
    flushes_memory: bool,
}

/// What a turn hands back.
#[derive(Default)]
struct Answer {
    reply: Option<String>,
    calls: Vec<ToolCall>,
}

impl Answer {
    fn of(reply: &Message) -> Self {
        Self { reply: silent::deliverable(&reply.text()), calls: reply.calls().cloned().collect() }
    }
}

impl Gateway {
    /// Queues the turn at once. It runs whether or not the returned future is awaited.
    pub fn turn(
        self: &Arc<Self>,
        key: &SessionKey,
        turn: Turn,
        stream: Option<mpsc::UnboundedSender<TurnEvent>>,
    ) -> Result<impl Future<Output = Result<TurnResult>> + use<>> {
        refuse_proxy(key)?;
        if matches!(&turn.input, Input::Message(message) if message.content.iter().all(Block::is_blank)) {
            return Err(GatewayError::invalid("the message is empty", "send some text, or an image"));
        }
        let (gateway, session) = (self.clone(), self.session_slot(key)?);
        // Taken now, so that an abort also ends the turns that are still waiting.
        let queued = Branch::at_leaf(session);
        let task = self.tasks.spawn(async move {
            let _turn = queued.session.queue.lock().await;
            gateway.counters.turns.fetch_add(1, Ordering::Relaxed);
            let answer = gateway.take_turn(&queued, turn, &Listener(stream)).await?;
            gateway.conclude(&queued.renewed(), answer).await
        });
        Ok(async { task.await.unwrap_or(Err(GatewayError::Aborted)) })
    }

    async fn take_turn(self: &Arc<Self>, queued: &Branch, mut turn: Turn, listener: &Listener) -> Result<Answer> {
        drop(queued.session.lock_or_create().await?);
        if let Input::Message(message) = &mut turn.input
            && message.origin() == Origin::Person
            && let Some(command) = Command::parse(&message.text(), &self.config().session)
        {
            match self.obey(&queued.renewed(), command).await? {
                Then::Send(text) => **message = Message::user(text),
                Then::Reply(text) => {
                    listener.tell(TurnEvent::Text { text: text.clone() });
                    return Ok(Answer { reply: Some(text), ..Answer::default() });
                }
            }
        }

        let branch = queued.renewed();
        let earlier = match turn.idempotency_key.clone() {
            Some(key) => branch.read(move |tree| tree.last_of_request(&key)).await?,
            None => None,
        };
        if let Some(reply) = earlier.as_ref().and_then(|entry| entry.message()).filter(|m| m.role == Role::Assistant) {
            let answer = Answer::of(reply);
            answer.reply.iter().for_each(|text| listener.tell(TurnEvent::Text { text: text.clone() }));
            return Ok(answer);
        }
        self.begin(branch, turn, earlier.is_some(), listener).await?.finish().await
    }

    /// Stores the turn's input, unless an earlier try did.
    async fn begin<'a>(
        self: &'a Arc<Self>,
        branch: Branch,
        turn: Turn,
        is_stored: bool,
        listener: &'a Listener,
    ) -> Result<Running<'a>> {
        let (key, live, row) = (&branch.session.key, branch.live().await?, branch.row().await?);
        let mut setup = Setup::of(&live);
        let mut entries: Vec<_> = setup.update(turn.system, turn.tools).into_iter().collect();
        let tools = setup.tools()?;
        let is_person = matches!(&turn.input, Input::Message(message) if message.origin() == Origin::Person);
        let is_interaction = is_person || matches!(turn.input, Input::ToolResults(_));
        let messages = match turn.input {
            _ if is_stored => Vec::new(),
            Input::Message(message) => vec![*message],
            Input::ToolResults(results) => input::new_results(&live, results)?,
        };
        entries.extend(
            messages.into_iter().map(|m| Entry::new(Message { idempotency_key: turn.idempotency_key.clone(), ..m })),
        );
        let (is_start, thinking) = (
            live.leaf.is_none(),
            row.thinking_level.as_deref().or(live.thinking_level()).and_then(|level| level.parse().ok()),
        );
        drop(live);
        let now = self.now();
        let added = branch
            .commit(entries, |row| row.last_interaction_at = is_person.then_some(now).or(row.last_interaction_at))
            .await?;

        let agent = self.config().agent(key.agent()).clone();
        let running = Running {
            gateway: self,
            listener,
            model: self.model_of(key, &row, turn.model.as_deref())?.ok_or(GatewayError::NoModel)?,
            recall: RecallTools::beside(&tools, agent.recall),
            thinking: thinking.or(agent.thinking_default),
            max_tokens: turn.max_tokens,
            idempotency_key: turn.idempotency_key,
            flushes_memory: is_interaction,
            is_interaction,
            branch,
            agent,
            setup,
            tools,
        };
        let setting = running.setting(running.model.clone()).await?;
        running.branch.abortable(self.notify_added(&running.branch, &setting, &added, is_start)).await?;
        Ok(running)
    }

    /// Adds the session's figures, and a notice of any compaction since the last turn.
    async fn conclude(&self, branch: &Branch, answer: Answer) -> Result<TurnResult> {
        let mut locked = branch.lock().await?;
        let (count, config) = (locked.row.compaction_count, self.config());
        let is_verbose = locked.row.verbose_level.as_deref().map(|level| level != "off");
        let wants_notice = is_verbose.unwrap_or(config.agent(branch.session.key.agent()).compaction.notify_user);
        let is_news = std::mem::take(&mut locked.unannounced_compaction) && wants_notice;
        let call = |call: ToolCall| TurnCall { id: call.id, name: call.name, arguments: call.arguments };
        Ok(TurnResult {
            reply: answer.reply,
            tool_calls: answer.calls.into_iter().map(call).collect(),
            session_id: locked.row.session_id.clone(),
            context_tokens: locked.row.context_tokens,
            context_window: locked.row.context_window,
            compaction_count: count,
            notices: is_news.then(|| format!("🧹 Auto-compaction complete (count {count})")).into_iter().collect(),
        })
    }
}

impl Running<'_> {
    /// Asks the model until it answers, or calls a tool that only the caller can run.
    async fn finish(self) -> Result<Answer> {
        let (gateway, branch) = (self.gateway, &self.branch);
        let (mut reply, mut setting) = (None, None);
        for round in 0.. {
            let live = branch.live().await?;
            let (own, callers): (Vec<_>, Vec<_>) =
                input::awaited(&live).into_iter().partition(|call| self.recall.owns(call));
            let recall = Recall::new(branch.clone(), live.leaf.clone());
            let mut entries = Vec::new();
            for call in &own {
                entries.push(Entry::new(
                    self.recall
                        .answer(call, &recall, setting.as_ref().and_then(|s: &crate::setting::Setting| s.window))
                        .await,
                ));
            }
            let is_answered = round > 0 && own.is_empty();
            if own.is_empty() && callers.is_empty() && !is_answered {
                entries.extend(input::nudge(&live));
            }
            drop(live);
            if !entries.is_empty() {
                branch.commit(entries, |_| ()).await?;
            }
            if is_answered || !callers.is_empty() || round > MAX_RECALL_ROUNDS {
                if let Some(setting) = &setting {
                    gateway.anticipate(branch, setting, &Prepared::as_it_is(branch, setting).await?).await?;
                }
                return Ok(Answer { reply, calls: callers });
            }
            let (entry, used) = self.ask(round < MAX_RECALL_ROUNDS).await?;
            reply = entry.message().and_then(|message| silent::deliverable(&message.text()));
            gateway.notify_added(branch, &used, &[entry], false).await?;
            setting = Some(used);
        }
        Err(GatewayError::Aborted)
    }
}
