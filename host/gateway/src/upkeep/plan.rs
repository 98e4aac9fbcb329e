//! Chooses the sessions that the limits of age and count take. Pure.

use std::collections::HashSet;

use tersely_engine::settings::Span;
use tersely_engine::{SessionKey, SessionKind};
use tersely_store::ListPosition;

use super::report::Limit;
use crate::config::Config;

/// A session as it was when it was chosen. It is spared if it has changed by the time its turn comes.
#[derive(Debug, Clone)]
pub(super) struct Chosen {
    pub key: SessionKey,
    pub updated_at: i64,
    pub is_pinned: bool,
    pub limit: Limit,
}

impl Chosen {
    pub fn new(position: &ListPosition, limit: Limit) -> Option<Self> {
        let (updated_at, is_pinned) = (position.updated_at, position.pinned_at != 0);
        Some(Self { key: SessionKey::parse(&position.key).ok()?, updated_at, is_pinned, limit })
    }
}

/// `sessions` are those that are not archived, oldest first. Protected ones count, but are never chosen.
/// With `batched`, the count may run a little over, so that not every new session costs an old one,
/// and half of the limit is kept for the last day's sessions. Otherwise protected ones, which pile up,
/// would push a subagent out between two of its turns.
pub(super) fn choose(
    sessions: &[ListPosition],
    config: &Config,
    now: i64,
    batched: bool,
    is_protected: impl Fn(&Chosen) -> bool,
) -> Vec<Chosen> {
    let (settings, max) = (&config.session.maintenance, config.session.maintenance.max_entries);
    let tolerated = if batched && max >= 50 { max.saturating_add(max.div_ceil(10).max(25) - 1) } else { max };
    let (mut chosen, mut left) = (Vec::new(), sessions.iter().collect::<Vec<_>>());
    let recent = sessions.iter().rev().filter(|session| !Span::DAY.has_passed(session.updated_at, now));
    let is_open =
        |session: &&ListPosition| Chosen::new(session, Limit::ActiveSessionCap).is_some_and(|one| !is_protected(&one));
    let room = if batched && sessions.len() > tolerated { max.div_ceil(2) } else { 0 };
    let spared: HashSet<_> = recent.filter(is_open).take(room).map(|session| &session.key).collect();
    for limit in [Limit::CronRetention, Limit::ModelProbe, Limit::AgeRetention, Limit::ActiveSessionCap] {
        let is_crowded = max > 0 && left.len() > tolerated;
        left.retain(|session| {
            let is_past = |span: Span| span.has_passed(session.updated_at, now);
            let is_due = match limit {
                Limit::CronRetention => is_past(config.cron.session_retention),
                Limit::ModelProbe => is_crowded && is_past(Span::DAY),
                Limit::AgeRetention => is_past(settings.prune_after),
                _ => is_crowded && sessions.len() - chosen.len() > max && !spared.contains(&session.key),
            };
            let applies = |session: &Chosen| match limit {
                Limit::CronRetention => session.key.is_cron_run(),
                Limit::ModelProbe => session.key.kind() == SessionKind::Probe,
                _ => true,
            };
            let due = is_due.then(|| Chosen::new(session, limit)).flatten();
            due.filter(|due| applies(due) && !is_protected(due)).map(|due| chosen.push(due)).is_none()
        });
    }
    chosen
}
