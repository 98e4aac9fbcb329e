//! What people are shown about a plugin.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tersely_compaction::Failure;
use tersely_transcript::AttemptOutcome;

use crate::imports::Trace;
use crate::{Export, Grant, LogLine, PluginSettings, Source};

const RECENT_ERRORS: usize = 10;
const RECENT_LOG_LINES: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginReport {
    /// For a file that never loaded, its name.
    pub id: String,
    pub label: String,
    pub version: String,
    /// `None` for a bundled plugin.
    pub path: Option<PathBuf>,
    pub enabled: bool,
    /// Empty until it has loaded.
    pub exports: Vec<Export>,
    /// The grants that the configuration gives.
    pub allow: Vec<Grant>,
    /// The grants that the plugin asks for.
    pub needs: Vec<Grant>,
    #[serde(flatten)]
    pub activity: Activity,
    /// Why the file, as it is now, did not load. With exports too, an older version is still running.
    pub fault: Option<Problem>,
}

impl PluginReport {
    pub(crate) fn new(id: String, source: &Source, settings: &PluginSettings) -> Self {
        let path = source.path().map(PathBuf::from);
        Self { id, path, enabled: settings.enabled, allow: settings.allow.clone(), ..Self::default() }
    }

    /// The grants that the plugin asks for and does not have.
    pub fn missing(&self) -> Vec<Grant> {
        self.needs.iter().filter(|grant| !self.allow.contains(grant)).cloned().collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    pub hint: Option<String>,
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self { message: failure.message, hint: failure.hint }
    }
}

/// Since this version of the plugin was loaded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub calls: u64,
    /// Calls that failed or crashed. Declining is neither.
    pub failures: u64,
    pub total_ms: f64,
    pub max_ms: f64,
    pub model_tokens: u64,
    /// Oldest first, as are the logs.
    pub errors: VecDeque<Problem>,
    pub logs: VecDeque<LogLine>,
}

impl Activity {
    pub(crate) fn record(&mut self, took: Duration, trace: &Trace, failure: Option<&Failure>) {
        let ms = took.as_secs_f64() * 1000.0;
        self.calls += 1;
        self.total_ms += ms;
        self.max_ms = self.max_ms.max(ms);
        self.model_tokens += trace.model_tokens.load(Ordering::Relaxed);
        push_recent(&mut self.logs, trace.log.take(), RECENT_LOG_LINES);
        if let Some(failure) = failure.filter(|failure| failure.outcome != AttemptOutcome::Declined) {
            self.failures += 1;
            push_recent(&mut self.errors, [failure.clone().into()], RECENT_ERRORS);
        }
    }
}

fn push_recent<T>(recent: &mut VecDeque<T>, new: impl IntoIterator<Item = T>, capacity: usize) {
    for item in new {
        if recent.len() == capacity {
            recent.pop_front();
        }
        recent.push_back(item);
    }
}
