//! Says when a session is due to start afresh, and what it then keeps. Pure.
//!
//! Only a person's message sets off a daily or idle reset, and only a person's message puts one off.

use tersely_store::{CompactionCycle, Inbox, Lineage, Marks, ModelUsage, Row};

use crate::key::{SessionKey, SessionKind};
use crate::session::row_for_run;
use crate::settings::{AgentSettings, EngineSettings, ResetMode, ResetRule, ResetSettings};

const DEFAULT_HOUR: i8 = 4;
const DEFAULT_IDLE_MINUTES: u32 = 60;

/// Fields of a row from OpenClaw that would be wrong for its next transcript.
const OF_ONE_TRANSCRIPT: [&str; 6] =
    ["sessionFile", "compactionCheckpoints", "cacheRead", "cacheWrite", "estimatedCostUsd", "cliSessionIds"];

/// How a person's message finds its session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    Fresh,
    /// It is due for a reset, but the sender has it on screen, so it is kept for this one message.
    Resumed,
    Stale,
}

impl Freshness {
    /// `resumes` is the transcript that the sender has on screen.
    pub(super) fn of(settings: &EngineSettings, key: &SessionKey, row: &Row, resumes: Option<&str>, now: i64) -> Self {
        if !is_stale(rule(&settings.resets, key, row), settings.agent(key.agent()), row, now) {
            Self::Fresh
        } else if resumes == Some(&row.session_id) && row.inbox.resumed.is_none() {
            Self::Resumed
        } else {
            Self::Stale
        }
    }
}

/// A channel's rule stands alone; a type's is laid over the general one.
fn rule(settings: &ResetSettings, key: &SessionKey, row: &Row) -> ResetRule {
    let by_type = match key.kind() {
        kind if kind.is_synthetic() => return ResetRule::default(),
        SessionKind::Thread => settings.by_type.thread,
        _ if key.is_shared(row.labels.chat_type.as_deref()) => settings.by_type.group,
        _ => settings.by_type.direct,
    };
    let by_channel = settings.by_channel.iter().find(|(name, _)| name.eq_ignore_ascii_case(key.channel(row)));
    let layers = by_channel.map_or([by_type, settings.general], |(_, &rule)| [Some(rule), None]);
    let layers = || layers.iter().flatten();
    let implied = layers().next().map(|_| ResetMode::Daily).or(settings.idle_minutes.map(|_| ResetMode::Idle));
    ResetRule {
        mode: layers().find_map(|rule| rule.mode).or(implied),
        at_hour: layers().find_map(|rule| rule.at_hour),
        idle_minutes: layers().find_map(|rule| rule.idle_minutes).or(settings.idle_minutes),
    }
}

fn is_stale(rule: ResetRule, agent: &AgentSettings, row: &Row, now: i64) -> bool {
    let started = row.lineage.session_started_at.unwrap_or(row.updated_at);
    let idle_minutes = match rule.mode {
        None | Some(ResetMode::None) => return false,
        Some(ResetMode::Idle) => rule.idle_minutes.unwrap_or(DEFAULT_IDLE_MINUTES),
        Some(ResetMode::Daily) if Some(started) < last_boundary(agent, rule.at_hour, now) => return true,
        Some(ResetMode::Daily) => rule.idle_minutes.unwrap_or(0),
    };
    idle_minutes > 0 && now - row.inbox.last_interaction_at.unwrap_or(started) > i64::from(idle_minutes) * 60_000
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
pub(super) fn row_after_reset(key: &SessionKey, mut row: Row) -> Row {
    let previous_session_id = Some(row.session_id.clone()).filter(|id| !id.is_empty());
    let inbox = Inbox { has_setup: row.inbox.has_setup, ..Inbox::default() };
    if key.kind() == SessionKind::Cron {
        let lineage = Lineage { previous_session_id, ..Lineage::default() };
        let marks = Marks { pinned_at: row.marks.pinned_at, ..Marks::default() };
        return Row { lineage, marks, inbox, ..row_for_run(&row) };
    }
    row.extra.retain(|name, _| !OF_ONE_TRANSCRIPT.contains(&name.as_str()));
    let lineage =
        Lineage { previous_session_id, parent_session_key: row.lineage.parent_session_key, ..Lineage::default() };
    let usage =
        ModelUsage { input_tokens: None, output_tokens: None, total_tokens: None, context_tokens: None, ..row.usage };
    Row { lineage, inbox, usage, compactions: CompactionCycle::default(), ..row }
}
