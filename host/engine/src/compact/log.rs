//! Logs, counts and announces compactions.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tersely_transcript::{AttemptOutcome, Reason};

use super::result::CompactionResult;
use crate::events::{Event, Events};
use crate::key::SessionKey;

/// Since the start of the process.
#[derive(Debug, Clone, Copy, Default)]
pub struct CompactionCounts {
    pub stored: u64,
    pub failed: u64,
    pub stand_ins: u64,
    /// Times that a request had to wait for one.
    pub waits: u64,
}

#[derive(Clone)]
pub(crate) struct CompactionLog {
    events: Events,
    counts: Arc<Mutex<CompactionCounts>>,
}

impl CompactionLog {
    pub fn new(events: Events) -> Self {
        Self { events, counts: Arc::default() }
    }

    pub fn counts(&self) -> CompactionCounts {
        *self.counts.lock()
    }

    pub fn count_wait(&self) {
        self.counts.lock().waits += 1;
    }

    pub fn start(&self, key: &SessionKey, reason: Reason, tokens_before: u32) -> LogEntry {
        tracing::info!(%key, ?reason, tokens_before, "compaction start");
        self.events.send(Event::CompactionStart { key: key.to_string(), reason, tokens_before });
        let result = CompactionResult { reason: Some("aborted".into()), ..CompactionResult::not_needed(tokens_before) };
        LogEntry { log: self.clone(), key: key.to_string(), started: Instant::now(), result }
    }
}

/// Writes the last line of a compaction, even one that is dropped halfway.
pub(crate) struct LogEntry {
    log: CompactionLog,
    key: String,
    started: Instant,
    result: CompactionResult,
}

impl LogEntry {
    pub fn complete(&mut self, result: &CompactionResult) {
        self.result = result.clone();
    }
}

impl Drop for LogEntry {
    fn drop(&mut self) {
        let CompactionResult { compacted, provider, tokens_before, tokens_after, attempts, .. } = self.result.clone();
        // A plugin's own words may quote the conversation, so the log names only who failed.
        let failed: Vec<_> =
            attempts.iter().filter(|a| a.outcome != AttemptOutcome::Ok).map(|a| &*a.provider).collect();
        let (key, ms) = (std::mem::take(&mut self.key), self.started.elapsed().as_millis() as u64);
        let failed = (!failed.is_empty()).then(|| failed.join(","));
        tracing::info!(%key, compacted, provider, tokens_before, tokens_after, ms, failed, "compaction complete");
        let mut counts = self.log.counts.lock();
        counts.stored += u64::from(compacted);
        counts.failed += u64::from(self.result.failed());
        counts.stand_ins += u64::from(self.result.stand_in);
        self.log.events.send(Event::CompactionComplete { key, compacted, provider, tokens_before, tokens_after });
    }
}
