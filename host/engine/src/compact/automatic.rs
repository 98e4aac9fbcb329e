//! Automatic compaction: one shared job for each prefix, beside the conversation.
//!
//! A job outlives the request that started it. Only an abort, a reset or a shutdown ends it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tersely_compaction::{Halt, Plan, Skip};
use tersely_transcript::{Live, Reason};
use tokio::time::{Instant, timeout_at};

use super::flush::Flusher;
use super::jobs::Job;
use super::log::CompactionCounts;
use super::options::CompactOptions;
use super::result::{CompactionResult, Ending};
use super::run::{Authors, Runner, skipped};
use crate::context::{Prepared, as_sent};
use crate::error::{EngineError, Result};
use crate::request::{Flush, ResolvedRequest};
use crate::runtime::{Lifetime, Tasks};
use crate::session::Branch;
use crate::tuning::{FLUSH_LEAD, FLUSH_LEAD_FRACTION};

pub enum JobStart {
    Started(Job),
    /// One was running already, for this reason.
    Joined(Job, Reason),
    Skipped(Skip),
}

#[derive(Clone)]
pub struct AutoCompactor {
    runner: Runner,
    flusher: Flusher,
    tasks: Tasks,
    lifetime: Lifetime,
}

impl AutoCompactor {
    pub(crate) fn new(runner: Runner, flusher: Flusher, tasks: Tasks, lifetime: Lifetime) -> Self {
        Self { runner, flusher, tasks, lifetime }
    }

    pub fn counts(&self) -> CompactionCounts {
        self.runner.log().counts()
    }

    /// Starts what the context will soon need, a compaction or the flush before it, and does not wait for it.
    pub async fn anticipate(&self, branch: &Branch, request: &Arc<ResolvedRequest>, now: &Prepared) -> Result<()> {
        let settings = &request.compaction;
        if !settings.enabled || self.lifetime != Lifetime::Daemon {
            return Ok(());
        }
        let counts_bytes = settings.max_active_transcript_bytes.0 > 0 || request.flush != Flush::Never;
        let bytes = if counts_bytes { now.bytes() } else { 0 };
        let threshold = request.limits.map_or(u32::MAX, |limits| limits.threshold);
        let reason = match () {
            () if now.live.undone => None,
            () if now.tokens() > threshold => Some(Reason::Threshold),
            () => settings.max_active_transcript_bytes.is_reached_by(bytes).then_some(Reason::Bytes),
        };
        let flush = &settings.memory_flush;
        let flush_at = threshold - flush.soft_threshold_tokens.min(threshold / FLUSH_LEAD_FRACTION);
        match reason {
            Some(_) if branch.session().jobs().are_resting() => {}
            Some(reason) => drop(self.job(branch, request, reason, false).await?),
            None if now.tokens() >= flush_at || flush.force_flush_transcript_bytes.is_reached_by(bytes) => {
                drop(self.flusher.start(branch, request, &now.live).await?);
            }
            None => {}
        }
        Ok(())
    }

    /// Compacts for a request that does not fit, by `deadline` or with a stand-in just after it.
    pub(crate) async fn compact_now(
        &self,
        branch: &Branch,
        request: &Arc<ResolvedRequest>,
        restart: bool,
        deadline: Instant,
    ) -> Result<CompactionResult> {
        self.runner.log().count_wait();
        let attempts = loop {
            let (job, is_own, reason) = match self.job(branch, request, Reason::Overflow, restart).await? {
                JobStart::Started(job) => (job, true, Reason::Overflow),
                JobStart::Joined(job, reason) => (job, false, reason),
                JobStart::Skipped(skip) => return skipped(branch, request, skip).await,
            };
            // With no daemon there is no conversation to hold up, so a slow provider gets its time.
            let done = if self.lifetime == Lifetime::Daemon { timeout_at(deadline, job).await } else { Ok(job.await) };
            let done = match done {
                Err(_late) => break Vec::new(),
                // It began before an abort that this request came after.
                Ok(Err(EngineError::Aborted)) if !is_own => continue,
                Ok(done) => done?,
            };
            match &done.ending {
                Ending::Halted(Halt::Failed) => break done.attempts,
                // A hook may put off a job begun at the threshold, and yield to an overflow.
                Ending::Halted(_) if reason != Reason::Overflow => {}
                _ => return Ok(done),
            }
        };
        let wanted = self.runner.plan_request(branch, request, Reason::Overflow, restart).await?;
        match Plan::new(as_sent(branch.live().await?, request), wanted) {
            Ok(plan) => self.runner.run(branch, request, plan, Authors::StandIn(attempts)).await,
            Err(skip) => skipped(branch, request, skip).await,
        }
    }

    /// The job that serves this branch, started now if none is running.
    pub async fn job(
        &self,
        branch: &Branch,
        request: &Arc<ResolvedRequest>,
        reason: Reason,
        restart: bool,
    ) -> Result<JobStart> {
        let jobs = branch.session().jobs();
        let join = |live: &Live| jobs.serving(live).map(|running| JobStart::Joined(running.job, running.reason));
        if let Some(joined) = join(&*branch.live().await?) {
            return Ok(joined);
        }
        let wanted = self.runner.plan_request(branch, request, reason, restart).await?;
        // No job can commit while this is held, so none is missed between the look and the start.
        let mut locked = branch.lock().await?;
        let live = branch.live_in(&mut locked).await?;
        if let Some(joined) = join(&live) {
            return Ok(joined);
        }
        let plan = match Plan::new(as_sent(live, request), wanted) {
            Ok(plan) => plan,
            Err(skip) => return Ok(JobStart::Skipped(skip)),
        };
        Ok(JobStart::Started(jobs.start(plan.anchor(), reason, || {
            let task = self.tasks.spawn(self.clone().work(branch.clone(), request.clone(), plan));
            task.map(|done| done.unwrap_or(Err(EngineError::Aborted))).boxed().shared()
        })))
    }

    async fn work(self, branch: Branch, request: Arc<ResolvedRequest>, plan: Plan) -> Result<CompactionResult> {
        let anchor = plan.anchor();
        let work = async {
            if let Some(flush) = self.flusher.start(&branch, &request, plan.live()).await? {
                let _ = tokio::time::timeout(FLUSH_LEAD, flush).await;
            }
            self.runner.run(&branch, &request, plan, Authors::Usual(&CompactOptions::default())).await
        };
        let caught = AssertUnwindSafe(branch.abortable(work)).catch_unwind().await;
        let result = caught.unwrap_or(Err(EngineError::Aborted));
        branch.session().jobs().finish(&anchor, &result);
        result
    }
}
