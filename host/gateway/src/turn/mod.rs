//! Runs a turn: stores the input, asks the model, and hands back its answer or its tool calls.
//!
//! A session's turns run one at a time, in order. Each runs in a task of its own, so a client that
//! goes away loses nothing, and its input is on disk before any model is called.

mod ask;
mod commands;
mod input;
pub(crate) mod resend;
pub mod silent;
mod tools;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, maybe_done};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tersely_formats::harness;
use tersely_formats::wire::{ThinkingLevel, Tool};
use tersely_models::Target;
use tersely_transcript::{Block, Entry, Message, Origin, ToolCall};
use tokio::sync::mpsc;

use commands::{Command, Then};
pub(crate) use input::Setup;
use resend::Progress;
use tools::RecallTools;

use crate::branch::Branch;
use crate::config::AgentSettings;
use crate::context::Prepared;
use crate::history::refuse_proxy;
use crate::recall::Recall;
use crate::reset::Arrival;
use crate::setting::{Setting, thinking_level};
use crate::{Gateway, GatewayError, Result, SessionKey};

/// After this many rounds of `search` and `expand` in a row, the model has to answer without them.
const MAX_RECALL_ROUNDS: usize = 8;
/// Between what the model says before and after such a round.
const ROUND_BREAK: &str = "\n\n";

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
}

/// What a turn hands back.
#[derive(Default)]
struct Answer {
    reply: Option<String>,
    calls: Vec<ToolCall>,
    cut_off: bool,
}

impl Answer {
    /// The calls of a reply that was cut off may be torn, and are not to be run.
    fn of(reply: &Message) -> Self {
        let calls = reply.calls().filter(|_| !reply.was_cut_off()).cloned().collect();
        Self { reply: silent::deliverable(&reply.text()), calls, cut_off: reply.was_cut_off() }
    }

    /// For an answer that no model is streaming.
    fn told(self, listener: &Listener) -> Self {
        self.reply.iter().for_each(|text| listener.tell(TurnEvent::Text { text: text.clone() }));
        self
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
        resend::check_key(turn.idempotency_key.as_deref())?;
        turn.model.as_deref().map(|name| self.models().target(name)).transpose()?;
        let command = match &turn.input {
            Input::Message(message) if message.content.iter().all(Block::is_blank) => {
                return Err(GatewayError::invalid("the message is empty", "send some text, or an image"));
            }
            Input::Message(message) if harness::origin(message) == Origin::Person => {
                Command::parse(&message.text(), &self.config().session)
            }
            _ => None,
        };
        let (gateway, session) = (self.clone(), self.session_slot(key)?);
        // Polling takes the place in the queue now, since tasks may start in any order.
        let mut place = (!command.as_ref().is_some_and(Command::is_urgent))
            .then(|| Box::pin(maybe_done(session.queue.clone().lock_owned())));
        place.iter_mut().for_each(|place| _ = place.as_mut().now_or_never());
        // Taken now too, so that an abort also ends the turns that are still waiting.
        let queued = Branch::at_leaf(session);
        let task = self.tasks.spawn(async move {
            OptionFuture::from(place.as_mut()).await;
            gateway.counters.turns.fetch_add(1, Ordering::Relaxed);
            let (session, may_create) = (&queued.session, matches!(turn.input, Input::Message(_)));
            let locked = if may_create { session.lock_or_create().await } else { session.lock().await };
            let delivers = gateway.may_send(&session.key, &locked?.row);
            let answer = gateway.take_turn(&queued, turn, command, &Listener(stream.filter(|_| delivers))).await?;
            let result = gateway.conclude(&queued.renewed(), answer).await?;
            Ok(if delivers { result } else { TurnResult { reply: None, notices: Vec::new(), ..result } })
        });
        Ok(async { task.await.unwrap_or(Err(GatewayError::Aborted)) })
    }

    async fn take_turn(
        self: &Arc<Self>,
        queued: &Branch,
        mut turn: Turn,
        command: Option<Command>,
        listener: &Listener,
    ) -> Result<Answer> {
        match resend::progress(&queued.renewed(), &turn).await? {
            Progress::Answered(reply) => return Ok(Answer::of(&reply).told(listener)),
            Progress::Stored => return self.begin(queued.renewed(), turn, true, listener).await?.finish().await,
            Progress::New => {}
        }
        if let Some(command) = command {
            match self.obey(&queued.renewed(), command).await? {
                Then::Send(text) => turn.input = Input::Message(Box::new(Message::user(text))),
                Then::Reply(text) => return Ok(Answer { reply: Some(text), ..Answer::default() }.told(listener)),
            }
        }
        if matches!(&turn.input, Input::Message(message) if harness::origin(message) == Origin::Person) {
            let arrival =
                Arrival { idempotency_key: turn.idempotency_key.as_deref(), resumes: turn.resumes.as_deref() };
            self.greet(&queued.session, arrival).await?;
        }
        self.begin(queued.renewed(), turn, false, listener).await?.finish().await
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
        let is_person = matches!(&turn.input, Input::Message(message) if harness::origin(message) == Origin::Person);
        let is_interaction = is_person || matches!(turn.input, Input::ToolResults(_));
        let messages = match turn.input {
            _ if is_stored => Vec::new(),
            Input::Message(message) => {
                entries.extend(crate::system_events::take(&mut branch.lock().await?.row));
                vec![*message]
            }
            Input::ToolResults(results) => input::new_results(&live, results)?,
        };
        entries.extend(
            messages
                .into_iter()
                .map(|m| Entry::unnumbered(Message { idempotency_key: turn.idempotency_key.clone(), ..m })),
        );
        let is_start = live.compaction.is_none() && live.tail.iter().all(|entry| entry.outgoing().is_none());
        let agent = self.config().agent(key.agent()).clone();
        let thinking = thinking_level(&row, &live, &agent);
        drop(live);
        let now = self.now();
        let added = branch.commit(entries, |row| {
            row.last_interaction_at = is_person.then_some(now).or(row.last_interaction_at);
            row.has_setup = (setup != Setup::default()).then_some(true);
        });
        let added = added.await?;

        let running = Running {
            gateway: self,
            listener,
            model: self.model_of(key, &row, turn.model.as_deref())?.ok_or(GatewayError::NoModel)?,
            recall: RecallTools::beside(&tools, agent.recall),
            thinking,
            max_tokens: turn.max_tokens,
            idempotency_key: turn.idempotency_key,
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
        let call = |call: ToolCall| TurnCall { arguments: call.raw_arguments(), id: call.id, name: call.name };
        Ok(TurnResult {
            reply: answer.reply,
            tool_calls: answer.calls.into_iter().map(call).collect(),
            cut_off: answer.cut_off,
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
        let mut setting = self.setting(self.model.clone()).await?;
        let mut answer = Answer { calls: self.answer_own_calls(&setting).await?, ..Answer::default() };
        if !answer.calls.is_empty() {
            return Ok(answer);
        }
        if let Some(nudge) = input::nudge(&*branch.live().await?) {
            branch.commit(vec![nudge], |_| ()).await?;
        }
        for round in 0..=MAX_RECALL_ROUNDS {
            let entry;
            (entry, setting) = self.ask(round < MAX_RECALL_ROUNDS, answer.reply.is_some()).await?;
            let said = entry.message().map(|reply| Answer::of(reply)).unwrap_or_default();
            gateway.notify_added(branch, &setting, &[entry], false).await?;
            answer.reply =
                answer.reply.into_iter().chain(said.reply).reduce(|before, more| before + ROUND_BREAK + &more);
            answer.cut_off = said.cut_off;
            if said.calls.is_empty() {
                break;
            }
            answer.calls = self.answer_own_calls(&setting).await?;
            if !answer.calls.is_empty() {
                break;
            }
        }
        gateway.anticipate(branch, &setting, &Prepared::as_it_is(branch, &setting).await?).await?;
        Ok(answer)
    }

    /// Answers the open `search` and `expand` calls, and returns those that are the caller's.
    async fn answer_own_calls(&self, setting: &Setting) -> Result<Vec<ToolCall>> {
        let (awaited, leaf) = self.branch.live().await.map(|live| (input::awaited(&live), live.leaf.clone()))?;
        let (own, callers): (Vec<_>, Vec<_>) = awaited.into_iter().partition(|call| self.recall.owns(call));
        let recall = Recall::new(self.branch.clone(), leaf);
        for call in &own {
            let result = self.recall.answer(call, &recall, setting.window).await;
            self.branch.commit(vec![Entry::unnumbered(result)], |_| ()).await?;
        }
        Ok(callers)
    }
}
