//! Gives a key a new transcript: by command, daily, or after a silence. The old one stays searchable.
//!
//! Only a person's message sets off a daily or idle reset, and only a person's message puts one off.

use std::sync::Arc;

use tersely_sandbox::Event;
use tersely_store::Row;

use crate::branch::Branch;
use crate::config::{AgentSettings, ResetMode, ResetRule, SessionSettings};
use crate::history::refuse_proxy;
use crate::route::channel_of;
use crate::session::Session;
use crate::turn::Setup;
use crate::{Gateway, Result, SessionKey, SessionKind, SessionSummary};

const DEFAULT_HOUR: i8 = 4;
const DEFAULT_IDLE_MINUTES: u32 = 60;
/// Fields of a row from OpenClaw that would be wrong for its next transcript.
const OF_ONE_TRANSCRIPT: [&str; 6] =
    ["sessionFile", "compactionCheckpoints", "cacheRead", "cacheWrite", "estimatedCostUsd", "cliSessionIds"];

/// What comes with a person's message that can put off a reset.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Arrival<'a> {
    pub idempotency_key: Option<&'a str>,
    /// The transcript that the sender has on screen.
    pub resumes: Option<&'a str>,
}

impl Gateway {
    /// Ends whatever the session is doing, and starts it afresh.
    pub async fn reset(&self, key: &SessionKey) -> Result<SessionSummary> {
        refuse_proxy(key)?;
        let session = self.session(key).await?;
        session.abort();
        let _turn = self.between_turns(&session).await?;
        self.roll_over(&session).await
    }

    /// Ends the session's turns and compactions, running or waiting. What they stored stays.
    pub async fn abort(&self, key: &SessionKey) -> Result<()> {
        self.session(key).await.map(|session| session.abort())
    }

    /// Readies the session for a person's message. The caller holds its queue.
    pub(crate) async fn greet(&self, session: &Arc<Session>, arrival: Arrival<'_>) -> Result<()> {
        if self.is_due(session, arrival).await? {
            self.roll_over(session).await?;
        }
        Ok(())
    }

    /// As [`Gateway::greet`], for a caller that should wait for the queue only if there is a reset.
    pub(crate) async fn greet_between_turns(&self, session: &Arc<Session>, arrival: Arrival<'_>) -> Result<()> {
        if self.is_due(session, arrival).await? {
            let _turn = self.between_turns(session).await?;
            self.greet(session, arrival).await?;
        }
        Ok(())
    }

    /// What this changes in the row is written with the message.
    async fn is_due(&self, session: &Arc<Session>, arrival: Arrival<'_>) -> Result<bool> {
        let (config, key) = (self.config(), &session.key);
        let mut locked = session.lock_or_create().await?;
        let row = &mut locked.row;
        (row.archived_at, row.archive_reason) = (None, None);
        let is_stale = is_stale(rule(&config.session, key, row), config.agent(key.agent()), row, self.now());
        let is_resumed = is_stale && arrival.resumes == Some(&row.session_id) && row.resumed.is_none();
        if !is_stale || is_resumed {
            row.resumed = is_resumed.then_some(true);
            return Ok(false);
        }
        drop(locked);
        // A message that is sent again belongs where it was first stored.
        let Some(request) = arrival.idempotency_key.map(str::to_owned) else { return Ok(true) };
        Ok(Branch::at_leaf(session.clone()).read(move |tree| tree.of_request(&request)).await?.is_empty())
    }

    /// The caller holds the session's queue.
    pub(crate) async fn roll_over(&self, session: &Arc<Session>) -> Result<SessionSummary> {
        let (branch, key) = (Branch::at_leaf(session.clone()), &session.key);
        let row = branch.row().await?;
        if !self.plugins.extensions().is_empty() {
            let model = self.model_of(key, &row, None).unwrap_or_default();
            let event = Event::BeforeReset(branch.live().await?.tail.clone());
            self.notify(&branch, &self.setting(key, model, 0, None).await?, &[event]).await?;
        }
        // The caller gave its system prompt and tools once, and cannot know when a reset comes.
        let Setup { system, tools } = match row.has_setup {
            Some(_) => Setup::of(&*branch.live().await?),
            None => Setup::default(),
        };
        let setup = Setup::default().update(system, Some(tools)).map(Arc::new);

        let mut locked = session.lock().await?;
        session.end_era();
        session.jobs.lock().last_failure = None;
        locked.unannounced_compaction = false;
        locked.row = fresh(key, std::mem::take(&mut locked.row));
        let (pending, summary) = (locked.start_transcript(None, setup.into_iter().collect()), locked.summary());
        drop(locked);
        pending.await?;
        Ok(summary)
    }
}

/// A channel's rule stands alone; a type's is laid over the general one.
fn rule(settings: &SessionSettings, key: &SessionKey, row: &Row) -> ResetRule {
    let by_type = match key.kind() {
        kind if kind.is_synthetic() => return ResetRule::default(),
        SessionKind::Thread => settings.reset_by_type.thread,
        _ if key.is_shared(row) => settings.reset_by_type.group,
        _ => settings.reset_by_type.direct,
    };
    let by_channel = settings.reset_by_channel.iter().find(|(name, _)| name.eq_ignore_ascii_case(channel_of(key, row)));
    let layers = by_channel.map_or([by_type, settings.reset], |(_, &rule)| [Some(rule), None]);
    let layers = || layers.iter().flatten();
    let implied = layers().next().map(|_| ResetMode::Daily).or(settings.idle_minutes.map(|_| ResetMode::Idle));
    ResetRule {
        mode: layers().find_map(|rule| rule.mode).or(implied),
        at_hour: layers().find_map(|rule| rule.at_hour),
        idle_minutes: layers().find_map(|rule| rule.idle_minutes).or(settings.idle_minutes),
    }
}

fn is_stale(rule: ResetRule, agent: &AgentSettings, row: &Row, now: i64) -> bool {
    let started = row.session_started_at.unwrap_or(row.updated_at);
    let idle_minutes = match rule.mode {
        None | Some(ResetMode::None) => return false,
        Some(ResetMode::Idle) => rule.idle_minutes.unwrap_or(DEFAULT_IDLE_MINUTES),
        Some(ResetMode::Daily) if Some(started) < last_boundary(agent, rule.at_hour, now) => return true,
        Some(ResetMode::Daily) => rule.idle_minutes.unwrap_or(0),
    };
    idle_minutes > 0 && now - row.last_interaction_at.unwrap_or(started) > i64::from(idle_minutes) * 60_000
}

/// When the user's clock last showed this hour.
fn last_boundary(agent: &AgentSettings, hour: Option<i8>, now: i64) -> Option<i64> {
    let local = agent.local_time(now);
    let on = |date: jiff::civil::Date| {
        let at = local.time_zone().to_timestamp(date.at(hour.unwrap_or(DEFAULT_HOUR), 0, 0, 0));
        Some(at.ok()?.as_millisecond())
    };
    on(local.date()).filter(|&today| today <= now).or_else(|| on(local.date().yesterday().ok()?))
}

/// Keeps what a person chose, and clears what was counted or queued.
fn fresh(key: &SessionKey, mut row: Row) -> Row {
    row.extra.retain(|name, _| !OF_ONE_TRANSCRIPT.contains(&name.as_str()));
    let previous_session_id = Some(row.session_id.clone());
    if key.kind() == SessionKind::Cron {
        return Row {
            previous_session_id,
            pinned_at: row.pinned_at,
            has_setup: row.has_setup,
            ..crate::cron::carried_over(&row)
        };
    }
    Row {
        previous_session_id,
        session_started_at: None,
        last_interaction_at: None,
        input_tokens: None,
        output_tokens: None,
        total_tokens: None,
        context_tokens: None,
        compaction_count: 0,
        memory_flush: None,
        memory_flush_at: None,
        memory_flush_compaction_count: None,
        forked_from_parent: None,
        resumed: None,
        system_events: Vec::new(),
        ..row
    }
}
