//! Automatic compaction: one shared job for each prefix, beside the conversation.
//!
//! A job outlives the request that started it. Only an abort, a reset or a shutdown ends it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use tersely_compaction::{Halt, Plan, Skip};
use tersely_transcript::{EntryId, Live, Reason};
use tokio::time::{Instant, timeout_at};

use super::{CompactionResult, Ending, Run};
use crate::branch::Branch;
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result};

/// How long a request that does not fit waits for a provider, before a stand-in serves.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(60);
/// The head start that the memory flush gets. It has its own copy of the context in any case.
const FLUSH_LEAD: Duration = Duration::from_secs(2);
const BACKOFF: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));

type Job = Shared<BoxFuture<'static, Result<CompactionResult>>>;

pub(crate) enum Start {
    Started(Job),
    Joined(Job),
    Skipped(Skip),
}

#[derive(Default)]
pub(crate) struct Jobs {
    /// By the last entry that each covers.
    running: Vec<(EntryId, Job)>,
    /// After a job that did not compact: when the next may start unasked, and the last pause.
    resting: Option<(Instant, Duration)>,
    /// The last job, if it did not compact or needed a stand-in.
    pub last_failure: Option<CompactionResult>,
}

impl Jobs {
    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Resolves once the jobs that are running now have ended.
    pub fn ended(&self) -> impl Future<Output = ()> + use<> {
        join_all(self.running.iter().map(|(_, job)| job.clone()).collect::<Vec<_>>()).map(drop)
    }

    fn serving(&self, live: &Live) -> Option<Job> {
        let current = live.compaction.as_ref().and_then(|entry| entry.anchor_id.as_ref());
        let serves = |anchor: &EntryId| current == Some(anchor) || live.tail.iter().any(|entry| entry.id == *anchor);
        self.running.iter().find(|(anchor, _)| serves(anchor)).map(|(_, job)| job.clone())
    }

    fn finish(&mut self, anchor: &EntryId, result: &Result<CompactionResult>) {
        self.running.retain(|(running, _)| running != anchor);
        if result.as_ref().is_ok_and(|result| !matches!(result.ending, Ending::Halted(_))) {
            (self.resting, self.last_failure) = (None, result.clone().ok().filter(|result| result.stand_in));
        } else {
            let pause = self.resting.map_or(BACKOFF.0, |(_, last)| (last * 2).min(BACKOFF.1));
            (self.resting, self.last_failure) = (Some((Instant::now() + pause, pause)), result.clone().ok());
        }
    }
}

impl Gateway {
    /// Starts a job for a context that still fits, unless one is running or the last just failed.
    pub(crate) async fn start_job(self: &Arc<Self>, branch: &Branch, setting: &Setting, reason: Reason) -> Result<()> {
        let is_resting = branch.session.jobs.lock().resting.is_some_and(|(until, _)| Instant::now() < until);
        if !is_resting {
            drop(self.job(branch, setting, reason, false).await?);
        }
        Ok(())
    }

    /// Compacts for a request that does not fit, by `deadline` or with a stand-in just after it.
    pub(crate) async fn wait_for_room(
        self: &Arc<Self>,
        branch: &Branch,
        setting: &Setting,
        restart: bool,
        deadline: Instant,
    ) -> Result<CompactionResult> {
        self.counters.count_wait();
        let mut attempts = Vec::new();
        // A job begun at the threshold may have been put off by a hook that yields to an overflow.
        for _ in 0..2 {
            let (is_own, job) = match self.job(branch, setting, Reason::Overflow, restart).await? {
                Start::Started(job) => (true, job),
                Start::Joined(job) => (false, job),
                Start::Skipped(skip) => return self.skipped(branch, setting, skip).await,
            };
            // With no daemon there is no conversation to hold up, so a slow provider gets its time.
            let Ok(done) = (if self.is_daemon() { timeout_at(deadline, job).await } else { Ok(job.await) }) else {
                break;
            };
            let done = done?;
            match &done.ending {
                Ending::Halted(Halt::Failed) => {
                    attempts = done.attempts;
                    break;
                }
                Ending::Halted(_) if !is_own => {}
                _ => return Ok(done),
            }
        }
        let request = self.request(branch, setting, Reason::Overflow, restart).await?;
        match Plan::new(branch.live().await?, request) {
            Ok(plan) => self.run(branch, setting, plan, Run { after: Some(attempts), ..Run::default() }).await,
            Err(skip) => self.skipped(branch, setting, skip).await,
        }
    }

    /// The job that serves this branch, started now if none is running.
    pub(crate) async fn job(
        self: &Arc<Self>,
        branch: &Branch,
        setting: &Setting,
        reason: Reason,
        restart: bool,
    ) -> Result<Start> {
        let running = |live: &Live| branch.session.jobs.lock().serving(live).map(Start::Joined);
        if let Some(job) = running(&*branch.live().await?) {
            return Ok(job);
        }
        let request = self.request(branch, setting, reason, restart).await?;
        // No job can commit while this is held, so none is missed between the look and the start.
        let mut locked = branch.lock().await?;
        let live = branch.live_in(&mut locked).await?;
        if let Some(job) = running(&live) {
            return Ok(job);
        }
        let plan = match Plan::new(live.clone(), request) {
            Ok(plan) => plan,
            Err(skip) => return Ok(Start::Skipped(skip)),
        };
        let anchor = plan.anchor();
        let mut jobs = branch.session.jobs.lock();
        let task = self.tasks.spawn(self.clone().work(branch.clone(), setting.clone(), plan, live));
        let job = task.map(|done| done.unwrap_or(Err(GatewayError::Aborted))).boxed().shared();
        jobs.running.push((anchor, job.clone()));
        Ok(Start::Started(job))
    }

    /// Boxed, since preparing a context starts jobs, and a job's type must not depend on itself.
    fn work(
        self: Arc<Self>,
        branch: Branch,
        setting: Setting,
        plan: Plan,
        live: Arc<Live>,
    ) -> BoxFuture<'static, Result<CompactionResult>> {
        Box::pin(async move {
            let anchor = plan.anchor();
            let work = async {
                if let Some(flush) = self.start_flush(&branch, &setting, &live).await? {
                    let _ = tokio::time::timeout(FLUSH_LEAD, flush).await;
                }
                self.run(&branch, &setting, plan, Run::default()).await
            };
            let caught = std::panic::AssertUnwindSafe(branch.abortable(work)).catch_unwind().await;
            let result = caught.unwrap_or(Err(GatewayError::Aborted));
            branch.session.jobs.lock().finish(&anchor, &result);
            result
        })
    }
}
