//! Scales every limit to the window, from 4k tokens to a million.

use tersely_transcript::Calibration;

use crate::CompactionSettings;
use crate::tuning::{
    BUDGET_HEADROOM_DIVISOR, HEADROOM_DIVISOR, LONG_REPLY, MARGIN_DIVISOR, MAX_RESERVE, REPLY_DIVISOR, RESERVE_DIVISOR,
};

/// How full a window may get, in the provider's tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// The largest request that leaves room for the reply.
    pub fits: u32,
    /// Past this, a compaction starts beside the conversation.
    pub threshold: u32,
}

impl Limits {
    /// `max_output` is what the request asks for, if it says.
    pub fn of_window(window: u32, max_output: Option<u32>, settings: &CompactionSettings) -> Self {
        let output = Self::output(window, max_output);
        let fits = window - output - window / MARGIN_DIVISOR;
        let reserve = settings.reserve_tokens.unwrap_or((window / RESERVE_DIVISOR).min(MAX_RESERVE));
        let reserve = reserve.max(settings.reserve_tokens_floor).min(window / 2);
        let by_default = (window - reserve).min(fits - fits / HEADROOM_DIVISOR);
        Self { fits, threshold: settings.threshold.map_or(by_default, |set| set.of(window).min(fits)) }
    }

    /// The room set aside for the reply. A client that asks for the whole window can still say hello.
    pub fn output(window: u32, asked: Option<u32>) -> u32 {
        asked.unwrap_or((window / REPLY_DIVISOR).min(MAX_RESERVE / 2)).min(window / 2)
    }

    /// The room set aside where the provider does not hold a request to its output limit, which is seldom used up.
    pub fn likely_output(window: u32, asked: Option<u32>) -> u32 {
        Self::output(window, asked).min(window / REPLY_DIVISOR).min(LONG_REPLY)
    }

    /// For a caller that has already set aside the room for its reply.
    pub fn of_budget(budget: u32, settings: &CompactionSettings) -> Self {
        let threshold =
            settings.threshold.map_or(budget - budget / BUDGET_HEADROOM_DIVISOR, |set| set.of(budget).min(budget));
        Self { fits: budget, threshold }
    }
}

/// What a request must fit in, and how its size is counted.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub limits: Limits,
    /// The estimate of what is sent beside the stored messages: a system prompt and tools.
    pub fixed: u32,
    pub calibration: Calibration,
}

impl Budget {
    /// The provider's likely count for a request whose messages have this estimate.
    pub fn count(&self, messages: u32) -> u32 {
        self.calibration.count(self.fixed.saturating_add(messages))
    }

    /// The largest estimate of the messages that still fits.
    pub fn room(&self) -> u32 {
        self.calibration.estimate_within(self.limits.fits).saturating_sub(self.fixed)
    }

    /// The estimate of the messages at the threshold.
    pub fn threshold_room(&self) -> u32 {
        self.calibration.estimate_within(self.limits.threshold).saturating_sub(self.fixed)
    }
}
