//! Turns Tersely's estimate of a request into the count that its provider will report.

use serde::{Deserialize, Serialize};

use crate::tuning::{MEMORY, PRIOR, RATIOS, TRUNCATED_RATIO, TRUNCATION_FLOOR};

/// The last request's estimate and reported size, and how the two have grown.
///
/// It maps any estimate to a count, so usage from before a compaction cannot go stale:
/// a smaller context just has a smaller estimate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Calibration {
    estimated: u32,
    reported: u32,
    estimated_growth: f64,
    reported_growth: f64,
}

impl Calibration {
    /// Whether a server that reports this usage has probably dropped part of the request unasked.
    pub fn looks_truncated(estimated: u32, reported: u32) -> bool {
        reported > 0 && estimated > TRUNCATION_FLOOR && f64::from(reported) < f64::from(estimated) * TRUNCATED_RATIO
    }

    /// Learns from one call. Absent or implausibly low usage teaches nothing.
    pub fn observe(&mut self, estimated: u32, reported: u32) {
        if reported == 0 || estimated == 0 || Self::looks_truncated(estimated, reported) {
            return;
        }
        if self.estimated > 0 && estimated > self.estimated && reported > self.reported {
            self.estimated_growth = self.estimated_growth * MEMORY + f64::from(estimated - self.estimated);
            self.reported_growth = self.reported_growth * MEMORY + f64::from(reported - self.reported);
        }
        (self.estimated, self.reported) = (estimated, reported);
    }

    /// The provider's likely count for a request with this estimate.
    pub fn count(&self, estimate: u32) -> u32 {
        match estimate.checked_sub(self.estimated) {
            Some(newer) => self.reported.saturating_add((f64::from(newer) * self.slope()).ceil() as u32),
            None => (f64::from(estimate) * self.ratio()).ceil() as u32,
        }
    }

    /// The largest estimate whose [`count`](Self::count) is within `tokens`.
    pub fn estimate_within(&self, tokens: u32) -> u32 {
        match tokens.checked_sub(self.reported) {
            Some(spare) => self.estimated.saturating_add((f64::from(spare) / self.slope()) as u32),
            None => ((f64::from(tokens) / self.ratio()) as u32).min(self.estimated.saturating_sub(1)),
        }
    }

    fn ratio(&self) -> f64 {
        (f64::from(self.reported) / f64::from(self.estimated)).min(RATIOS.1)
    }

    fn slope(&self) -> f64 {
        ((self.reported_growth + PRIOR) / (self.estimated_growth + PRIOR)).clamp(RATIOS.0, RATIOS.1)
    }
}
