//! One pass over one store: it applies the limits of age and count, and reports what it does.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tersely_engine::session::{Change, RowEdit, Sessions};
use tersely_engine::settings::Span;
use tersely_engine::{EngineError, Result, SessionKey, SessionKind};
use tersely_store::{Archive, Filing, Row, Store};

use super::delete::Deletions;
use super::plan::{Chosen, choose};
use super::report::{Action, Limit, Progress, StoreCleanup, Verb};
use crate::config::Config;
use crate::tuning::SESSIONS_AT_ONCE;

const MAX_ERRORS: usize = 20;

/// What applies to every store in one pass.
pub(super) struct Policy {
    pub config: Arc<Config>,
    pub now: i64,
    pub dry_run: bool,
    /// An operator asked, so nothing is put off.
    pub by_hand: bool,
    pub active: Option<SessionKey>,
}

pub(super) struct Pass<'a> {
    pub policy: &'a Policy,
    pub sessions: &'a Sessions,
    pub deletions: &'a Deletions,
    pub progress: &'a Mutex<Option<Progress>>,
    pub store: Arc<dyn Store>,
    pub report: &'a mut StoreCleanup,
}

impl Pass<'_> {
    pub async fn limit_sessions(&mut self) -> Result<()> {
        let Policy { config, now, dry_run, by_hand, .. } = self.policy;
        self.store.settled().await;
        let sessions = self.store.positions(false).await?;
        // Most passes find nothing due, and so need read no row.
        let mut chosen = choose(&sessions, config, *now, !by_hand, |chosen| self.is_protected_by_key(chosen));
        if !chosen.is_empty() {
            let filings = self.store.filings().await?;
            chosen = choose(&sessions, config, *now, !by_hand, |chosen| self.is_protected(&filings, chosen));
        }
        let verb = |chosen: &Chosen| if chosen.key.kind().is_synthetic() { Verb::Delete } else { Verb::Archive };
        for (at, batch) in chosen.chunks(SESSIONS_AT_ONCE).enumerate() {
            self.advance((at * SESSIONS_AT_ONCE) as u64, chosen.len() as u64);
            let outcomes = join_all(batch.iter().map(|chosen| self.apply(verb(chosen), chosen))).await;
            for (chosen, outcome) in batch.iter().zip(outcomes) {
                self.note(verb(chosen), chosen.limit, chosen.key.as_str(), outcome);
            }
        }
        let (count, max) = (sessions.len(), config.session.maintenance.max_entries);
        let left = count - self.report.actions.len();
        (self.report.before_count, self.report.after_count) = (count, left);
        if *by_hand && max > 0 && count - chosen.len() > max {
            self.report.warnings.push(format!("{left} sessions remain, over `maxEntries` ({max}): they are protected"));
        }
        if !dry_run {
            self.store.expire_runs(*now, Span::DAY.0).await?;
            self.store.purge().await?;
        }
        Ok(())
    }

    /// A session whose row cannot be read is protected too.
    pub fn is_protected(&self, filings: &HashMap<String, Filing>, chosen: &Chosen) -> bool {
        let is_kept = |filing: &Filing| filing.is_pinned || chosen.key.is_shared(filing.chat_type.as_deref());
        self.is_protected_by_key(chosen) || filings.get(chosen.key.as_str()).is_none_or(is_kept)
    }

    fn is_protected_by_key(&self, Chosen { key, updated_at, is_pinned, .. }: &Chosen) -> bool {
        let settings = &self.policy.config.session;
        let recent = settings.maintenance.preserve_recent;
        *is_pinned
            || matches!(key.kind(), SessionKind::Main | SessionKind::Group | SessionKind::Thread)
            || key.rest() == settings.main_key
            || self.policy.active.as_ref() == Some(key)
            || (recent.0 > 0 && !recent.has_passed(*updated_at, self.policy.now))
            || self.sessions.holders(key) > 0
    }

    /// None if the session has been used since it was chosen.
    pub async fn apply(&self, verb: Verb, chosen: &Chosen) -> Result<Option<Vec<Archive>>> {
        if self.policy.dry_run {
            return Ok(Some(Vec::new()));
        }
        let session = self.sessions.slot(&chosen.key).await?;
        let Some(turn) = session.try_turn() else { return Ok(None) };
        // This function and its lock are the only holders, unless a request has come.
        let is_idle = |row: &Row| row.updated_at == chosen.updated_at && self.sessions.holders(&chosen.key) <= 2;
        if verb == Verb::Delete {
            return self.deletions.delete_session(&session, &turn, is_idle).await;
        }
        let locked = session.lock().await?;
        if !is_idle(locked.row()) {
            return Ok(None);
        }
        locked.finish(Change::edit(RowEdit::Archive { reason: chosen.limit.name() })).await.map(|_| Some(Vec::new()))
    }

    /// Reports what became of a session or a transcript. Returns the size of its archives, if it went.
    pub fn note(
        &mut self,
        action: Verb,
        reason: Limit,
        key: &str,
        outcome: Result<Option<Vec<Archive>>>,
    ) -> Option<u64> {
        let archives = outcome.map_err(|error| self.fail(key, &error)).ok()??;
        let files = archives.iter().map(|archive| archive.path.clone()).collect();
        self.record(Action { action, reason, key: Some(key.into()), files });
        Some(archives.iter().map(|archive| archive.bytes).sum())
    }

    pub fn record(&mut self, done: Action) {
        if !self.policy.dry_run {
            let Action { action, reason, key, files } = &done;
            tracing::info!(?action, ?reason, key, ?files, "maintenance");
        }
        self.report.actions.push(done);
    }

    pub fn advance(&self, done: u64, total: u64) {
        *self.progress.lock() = self.policy.by_hand.then_some(Progress { done, total });
    }

    pub fn fail(&mut self, subject: &str, error: &EngineError) {
        if self.report.errors.len() < MAX_ERRORS {
            self.report.errors.push(format!("{subject} was kept: {}", explain(error)));
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        *self.progress.lock() = None;
    }
}

pub(super) fn explain(error: &EngineError) -> String {
    format!("{error}; {}", error.hint())
}
