//! What a session remembers of its automatic compactions.

use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tersely_transcript::{EntryId, Live, Reason};
use tokio::time::Instant;

use super::result::{CompactionResult, Ending};
use crate::error::Result;
use crate::tuning::JOB_BACKOFF;

pub type Job = Shared<BoxFuture<'static, Result<CompactionResult>>>;

#[derive(Default)]
pub struct Jobs(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    running: Vec<RunningJob>,
    /// After a job that did not compact: when the next may start unasked, and the last pause.
    resting: Option<(Instant, Duration)>,
    last_failure: Option<CompactionResult>,
    has_notice: bool,
}

#[derive(Clone)]
pub(super) struct RunningJob {
    /// The last entry that it covers.
    pub anchor: EntryId,
    pub reason: Reason,
    pub job: Job,
}

impl Jobs {
    pub fn are_running(&self) -> bool {
        !self.0.lock().running.is_empty()
    }

    /// The last job, if it did not compact or needed a stand-in.
    pub fn last_failure(&self) -> Option<CompactionResult> {
        self.0.lock().last_failure.clone()
    }

    /// Whether the newest compaction was automatic, and no one has asked this since.
    pub fn take_notice(&self) -> bool {
        std::mem::take(&mut self.0.lock().has_notice)
    }

    pub(crate) fn all(&self) -> Vec<Job> {
        self.0.lock().running.iter().map(|running| running.job.clone()).collect()
    }

    /// For a session that starts afresh.
    pub(crate) fn forget_outcomes(&self) {
        let mut memory = self.0.lock();
        (memory.resting, memory.last_failure, memory.has_notice) = (None, None, false);
    }

    pub(super) fn note_compaction(&self, reason: Reason) {
        self.0.lock().has_notice = reason != Reason::Manual;
    }

    pub(super) fn are_resting(&self) -> bool {
        self.0.lock().resting.is_some_and(|(until, _)| Instant::now() < until)
    }

    pub(super) fn serving(&self, live: &Live) -> Option<RunningJob> {
        self.0.lock().running.iter().find(|running| can_anchor(live, &running.anchor)).cloned()
    }

    /// The job cannot finish before it is listed.
    pub(super) fn start(&self, anchor: EntryId, reason: Reason, spawn: impl FnOnce() -> Job) -> Job {
        let mut memory = self.0.lock();
        let job = spawn();
        memory.running.push(RunningJob { anchor, reason, job: job.clone() });
        job
    }

    pub(super) fn finish(&self, anchor: &EntryId, result: &Result<CompactionResult>) {
        let mut memory = self.0.lock();
        memory.running.retain(|running| running.anchor != *anchor);
        if result.as_ref().is_ok_and(|result| !matches!(result.ending, Ending::Halted(_))) {
            (memory.resting, memory.last_failure) = (None, result.clone().ok().filter(|result| result.stand_in));
        } else {
            let pause = memory.resting.map_or(JOB_BACKOFF.0, |(_, last)| (last * 2).min(JOB_BACKOFF.1));
            (memory.resting, memory.last_failure) = (Some((Instant::now() + pause, pause)), result.clone().ok());
        }
    }
}

/// Whether a compaction that is anchored at this entry would serve this context.
pub(super) fn can_anchor(live: &Live, anchor: &EntryId) -> bool {
    let current = live.compaction.as_ref().and_then(|entry| entry.anchor_id.as_ref());
    current == Some(anchor) || live.tail.iter().any(|entry| entry.id == *anchor)
}
