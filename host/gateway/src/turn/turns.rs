//! Queues a turn, stores its input, and hands back the answer.
//!
//! A session's turns run one at a time, in order. Each runs in a task of its own, so a client that
//! goes away loses nothing, and its input is on disk before any model is called.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tersely_engine::compact::AutoCompactor;
use tersely_engine::context::Pipeline;
use tersely_engine::intake::{Freshness, Intake, Preamble, check_idempotency_key};
use tersely_engine::plugins::PluginRequest;
use tersely_engine::request::{Demand, thinking_level};
use tersely_engine::runtime::Tasks;
use tersely_engine::session::{Branch, Locked, RowEdit, Session, Sessions, TurnGuard};
use tersely_engine::{Engine, EngineError, Result, SessionKey};
use tersely_store::SendPolicy;
use tersely_transcript::{Block, Message, ToolCall};
use tokio::sync::mpsc;

use super::commands::{AfterCommand, Command, Commands, QueuedCommand, UrgentCommand};
use super::input::Arrival;
use super::resend::{AnsweredCommands, EarlierTry, earlier_try};
use super::running::Running;
use super::types::{Answer, Input, Listener, Turn, TurnCall, TurnEvent, TurnResult};
use crate::channels::send_policy;
use crate::config::LiveConfig;
use crate::recall_tools::RecallTools;

#[derive(Clone)]
pub struct Turns(Arc<Parts>);

struct Parts {
    sessions: Sessions,
    tasks: Tasks,
    config: LiveConfig,
    commands: Commands,
    intake: Intake,
    pipeline: Pipeline,
    compactor: AutoCompactor,
    taken: AtomicU64,
    answered: AnsweredCommands,
}

impl Turns {
    pub(crate) fn new(engine: &Engine, config: LiveConfig, commands: Commands) -> Self {
        Self(Arc::new(Parts {
            sessions: engine.sessions.clone(),
            tasks: engine.tasks.clone(),
            intake: engine.intake.clone(),
            pipeline: engine.pipeline.clone(),
            compactor: engine.auto_compactor.clone(),
            taken: AtomicU64::default(),
            answered: AnsweredCommands::default(),
            config,
            commands,
        }))
    }

    pub(crate) fn taken(&self) -> u64 {
        self.0.taken.load(Relaxed)
    }

    /// Queues the turn, which then runs whether or not its result is awaited.
    pub async fn queue(
        &self,
        key: &SessionKey,
        turn: Turn,
        stream: Stream,
    ) -> Result<impl Future<Output = Result<TurnResult>> + use<>> {
        key.history_owner().check_writable()?;
        check_idempotency_key(turn.idempotency_key.as_deref())?;
        turn.model.as_deref().map(|name| self.0.config.engine_settings().models.target(name)).transpose()?;
        if matches!(&turn.input, Input::Message(message) if message.content.iter().all(Block::is_blank)) {
            return Err(EngineError::invalid("the message is empty", "send some text, or an image"));
        }
        let command =
            turn.input.persons_message().and_then(|said| Command::parse(&said.text(), &self.0.config.get().session));
        let (parts, session) = (self.0.clone(), self.0.sessions.slot(key).await?);
        let task = match command {
            Some(Command::Urgent(command)) => {
                self.0.tasks.spawn(async move { parts.run_urgent(&session, command, stream).await })
            }
            command => {
                let (queued, command) = (session.queue_turn(), command.and_then(Command::queued));
                self.0
                    .tasks
                    .spawn(async move { parts.run(&session, queued.start().await, turn, command, stream).await })
            }
        };
        Ok(async { task.await.unwrap_or(Err(EngineError::Aborted)) })
    }
}

type Stream = Option<mpsc::UnboundedSender<TurnEvent>>;

impl Parts {
    async fn run_urgent(&self, session: &Arc<Session>, command: UrgentCommand, stream: Stream) -> Result<TurnResult> {
        let delivers = self.begin(&session.lock_or_new().await?);
        let reply = Some(self.commands.run_urgent(session, command).await?);
        let answer = Answer { reply, ..Answer::default() }.told(&Listener(stream.filter(|_| delivers)));
        self.conclude(session, answer, delivers).await
    }

    async fn run(
        &self,
        session: &Arc<Session>,
        guard: TurnGuard,
        mut turn: Turn,
        command: Option<QueuedCommand>,
        stream: Stream,
    ) -> Result<TurnResult> {
        let mut locked = session.lock_or_new().await?;
        // A turn that was aborted while it waited leaves its message in the session, and does nothing else.
        if guard.is_aborted() && (command.is_some() || !locked.exists()) {
            return Err(EngineError::Aborted);
        }
        if matches!(turn.input, Input::ToolResults(_)) && !locked.exists() {
            return Err(EngineError::NoSession(session.key().to_string()));
        }
        let delivers = self.begin(&locked);
        let listener = Listener(stream.filter(|_| delivers));
        if let reply @ Some(_) = self.answered.reply_to(session.key(), &turn)?.filter(|_| locked.exists()) {
            drop(locked);
            return self.conclude(session, Answer { reply, ..Answer::default() }.told(&listener), delivers).await;
        }
        let mut arrival = Arrival::default();
        match (earlier_try(&mut locked, &turn).await?, command) {
            (EarlierTry::Answered(reply), _) => {
                drop(locked);
                return self.conclude(session, Answer::of(&reply).told(&listener), delivers).await;
            }
            (EarlierTry::Stored, _) => arrival.is_stored = true,
            (EarlierTry::None, Some(command)) => {
                drop(locked);
                match self.commands.run(session, &guard, command).await? {
                    AfterCommand::Reply(text) => {
                        self.answered.note(session.key(), &turn, &text);
                        let answer = Answer { reply: Some(text), ..Answer::default() }.told(&listener);
                        return self.conclude(session, answer, delivers).await;
                    }
                    AfterCommand::Send(text) => {
                        arrival.sent_as = turn.input.persons_message().map(|sent| sent.text().to_string());
                        turn.input = Input::Message(Box::new(Message::user(text)));
                    }
                }
                locked = session.lock().await?;
            }
            (EarlierTry::None, None) if turn.input.persons_message().is_some() => {
                match self.intake.freshness(&locked, turn.resumes.as_deref()) {
                    Freshness::Fresh => {}
                    Freshness::Resumed => arrival.is_resumed = true,
                    Freshness::Stale => {
                        drop(locked);
                        self.intake.start_afresh(session, &guard).await?;
                        locked = session.lock().await?;
                    }
                }
            }
            (EarlierTry::None, None) => {}
        }
        let running = self.store_input(locked, &guard, turn, arrival, &listener).await?;
        self.conclude(session, running.finish().await?, delivers).await
    }

    /// Counts the turn, and says whether its reply may be delivered.
    fn begin(&self, locked: &Locked) -> bool {
        self.taken.fetch_add(1, Relaxed);
        send_policy(&self.config.get().session, locked.session().key(), locked.row()) == SendPolicy::Allow
    }

    async fn store_input<'a>(
        &'a self,
        mut locked: Locked,
        guard: &TurnGuard,
        turn: Turn,
        arrival: Arrival,
        listener: &'a Listener,
    ) -> Result<Running<'a>> {
        let (branch, settings) = (Branch::of_turn(&locked, guard), self.config.engine_settings());
        let (live, agent) = (branch.live_in(&mut locked).await?, settings.agent(branch.key().agent()).clone());
        let mut preamble = Preamble::of(&live);
        let mut entries = Vec::from_iter(preamble.update(turn.system, turn.tools));
        let tools = preamble.tools()?;
        let is_interaction = turn.input.persons_message().is_some() || matches!(turn.input, Input::ToolResults(_));
        let (input, mut edits) = arrival.entries(turn.input, &turn.idempotency_key, locked.row(), &live)?;
        entries.extend(input);
        edits.push(RowEdit::HasSetup(preamble != Preamble::default()));
        let thinking = thinking_level(locked.row(), &live, &agent);
        drop(live);

        // The input is stored even if no model can answer it.
        let model = settings.model_for(branch.key(), locked.row(), turn.model.as_deref());
        self.intake
            .add(locked, &branch, entries, edits, PluginRequest::Session(model.clone().unwrap_or_default()))
            .await?;
        Ok(Running {
            intake: &self.intake,
            pipeline: &self.pipeline,
            compactor: &self.compactor,
            model: model?.ok_or(EngineError::NoModel)?,
            recall: RecallTools::beside(&tools, agent.recall),
            demand: Demand { max_output: turn.max_tokens, thinking, client_threshold: None },
            system: preamble.system(&agent).map(str::to_owned),
            idempotency_key: turn.idempotency_key,
            is_interaction,
            settings,
            listener,
            branch,
            tools,
        })
    }

    /// Adds the session's figures, and a notice of any compaction since the last turn.
    async fn conclude(&self, session: &Arc<Session>, answer: Answer, delivers: bool) -> Result<TurnResult> {
        let locked = session.lock().await?;
        let (row, config) = (locked.row(), self.config.get());
        let is_verbose = row.preferences.verbose_level.as_deref().map(|level| level != "off");
        let wants_notice = is_verbose.unwrap_or(config.agent(session.key().agent()).compaction.notify_user);
        let (is_news, count) =
            (session.jobs().take_notice() && wants_notice && delivers, row.compactions.compaction_count);
        let call = |call: ToolCall| TurnCall { arguments: call.raw_arguments(), id: call.id, name: call.name };
        Ok(TurnResult {
            reply: answer.reply.filter(|_| delivers),
            tool_calls: answer.calls.into_iter().map(call).collect(),
            cut_off: answer.cut_off,
            session_id: row.session_id.clone(),
            context_tokens: row.usage.context_tokens,
            context_window: row.usage.context_window,
            compaction_count: count,
            notices: is_news.then(|| format!("🧹 Auto-compaction complete (count {count})")).into_iter().collect(),
        })
    }
}
