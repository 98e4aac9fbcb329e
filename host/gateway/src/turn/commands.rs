//! Chat commands. They are neither stored nor sent to the model.

use std::sync::Arc;

use tersely_engine::compact::{CompactOptions, CompactionResult, ManualCompactor};
use tersely_engine::intake::{Intake, Preamble};
use tersely_engine::request::{RequestSpec, ResolvedRequest};
use tersely_engine::session::{Branch, Change, Locked, RowEdit, Session, SessionPatch, TurnGuard};
use tersely_engine::settings::CurrentSettings;
use tersely_engine::{Result, SessionSummary};

use crate::config::SessionSettings;
use crate::inspect::{Inspector, SessionDetail};

pub(super) enum Command {
    Urgent(UrgentCommand),
    Queued(QueuedCommand),
}

/// These run at once, even while a turn hangs.
pub(super) enum UrgentCommand {
    Status,
    Stop,
}

/// These wait for the session's turn, like any message.
pub(super) enum QueuedCommand {
    /// With its focus text.
    Compact(String),
    Verbose(bool),
    /// With a model's name, or the first message of the new session.
    Reset(String),
}

impl Command {
    pub fn parse(text: &str, settings: &SessionSettings) -> Option<Self> {
        let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        let rest = || rest.trim().to_owned();
        if settings.reset_triggers.iter().any(|trigger| trigger.eq_ignore_ascii_case(word)) {
            return Some(Self::Queued(QueuedCommand::Reset(rest())));
        }
        match word.to_ascii_lowercase().as_str() {
            "/status" => Some(Self::Urgent(UrgentCommand::Status)),
            "/stop" => Some(Self::Urgent(UrgentCommand::Stop)),
            "/compact" => Some(Self::Queued(QueuedCommand::Compact(rest()))),
            "/verbose" => Some(Self::Queued(QueuedCommand::Verbose(!rest().eq_ignore_ascii_case("off")))),
            _ => None,
        }
    }

    pub fn queued(self) -> Option<QueuedCommand> {
        if let Self::Queued(command) = self { Some(command) } else { None }
    }
}

/// What is left of the turn after a command.
pub(super) enum AfterCommand {
    Reply(String),
    Send(String),
}

pub(crate) struct Commands {
    intake: Intake,
    compactor: ManualCompactor,
    inspector: Inspector,
    settings: CurrentSettings,
}

impl Commands {
    pub fn new(intake: Intake, compactor: ManualCompactor, inspector: Inspector, settings: CurrentSettings) -> Self {
        Self { intake, compactor, inspector, settings }
    }

    pub(super) async fn run_urgent(&self, session: &Arc<Session>, command: UrgentCommand) -> Result<String> {
        drop(created(session).await?);
        Ok(match command {
            UrgentCommand::Status => status_text(&self.inspector.describe(session.key()).await?),
            UrgentCommand::Stop => {
                session.abort();
                "Stopped.".into()
            }
        })
    }

    pub(super) async fn run(
        &self,
        session: &Arc<Session>,
        turn: &TurnGuard,
        command: QueuedCommand,
    ) -> Result<AfterCommand> {
        let reply = match command {
            QueuedCommand::Compact(focus) => {
                let branch = Branch::of_turn(&created(session).await?, turn);
                let ((row, live), settings) = (branch.snapshot().await?, self.settings.get());
                let fixed = Preamble::of(&live).tokens(settings.agent(session.key().agent()));
                let spec = RequestSpec { fixed, ..RequestSpec::default() };
                let request = ResolvedRequest::for_session(settings, session.key(), &row, spec).await?;
                let options = CompactOptions { instructions: Some(focus), ..CompactOptions::default() };
                compaction_text(&self.compactor.compact_branch(&branch, &request, options).await?)
            }
            QueuedCommand::Verbose(on) => {
                let level = if on { "on" } else { "off" };
                let patch = SessionPatch { verbose_level: Some(Some(level.into())), ..SessionPatch::default() };
                session.lock_or_new().await?.finish(Change::edit(RowEdit::Patch(patch.into()))).await?;
                format!("Verbose notices are {level}.")
            }
            QueuedCommand::Reset(rest) => {
                self.intake.start_afresh(session, turn).await?;
                match self.settings.get().models.target(&rest).ok().filter(|_| !rest.contains(char::is_whitespace)) {
                    None if rest.is_empty() => "Started a new session.".into(),
                    None => return Ok(AfterCommand::Send(rest)),
                    Some(model) => {
                        session.lock().await?.finish(Change::edit(RowEdit::ChooseModel(Some((&model).into())))).await?;
                        format!("Started a new session with {}.", model.name())
                    }
                }
            }
        };
        Ok(AfterCommand::Reply(reply))
    }
}

/// A command can be a session's first message.
async fn created(session: &Arc<Session>) -> Result<Locked> {
    let mut locked = session.lock_or_new().await?;
    if !locked.exists() {
        locked.commit(Change::edits(Vec::new()))?;
    }
    Ok(locked)
}

fn status_text(now: &SessionDetail) -> String {
    let window = now.window.map_or("an unknown window".into(), |window| {
        let percent = u64::from(now.tokens) * 100 / u64::from(window.max(1));
        format!("{window} ({percent}%; window from {})", now.window_source)
    });
    let (model, SessionSummary { key, row, .. }) = (now.model.as_deref().unwrap_or("none"), &now.session);
    format!(
        "Session: {key} ({})\nModel: {model}\nContext: {} tokens of {window}\nCompactions: {}",
        row.session_id, now.tokens, row.compactions.compaction_count
    )
}

fn compaction_text(done: &CompactionResult) -> String {
    let outcome = match (&done.provider, &done.reason) {
        (Some(by), _) => format!("Compacted by {by}: {} → {} tokens.", done.tokens_before, done.tokens_after),
        (_, reason) => format!("Not compacted: {}.", reason.as_deref().unwrap_or_default()),
    };
    let failures =
        done.attempts.iter().filter_map(|attempt| Some(format!("\n{}: {}", attempt.provider, attempt.error.as_ref()?)));
    outcome + &failures.collect::<String>()
}
