//! Divides a window between the context and the reply. Pure.

use tersely_compaction::{CompactionSettings, Limits};
use tersely_formats::wire::{Api, ThinkingLevel};
use tersely_models::{OutputRoom, WindowSource};

use crate::tuning::{CLAUDE_MAX_OUTPUT, CLIENT_LEAD_FRACTION, CLIENT_RESERVE, MAX_REPLY_FRACTION, MIN_WINDOW};

/// What a request asks of its model's window.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    /// The caller's own limit on the reply.
    pub max_output: Option<u32>,
    /// Thinking is part of the reply.
    pub thinking: Option<ThinkingLevel>,
    /// The size at which a client would compact if it were left alone. Tersely compacts a little before, so
    /// that no request costs more than it would have.
    pub client_threshold: Option<u32>,
}

/// A model's window, as one request can use it.
#[derive(Debug, Clone, Copy)]
pub struct ContextWindow {
    /// Within `contextTokens`.
    pub size: Option<u32>,
    pub source: WindowSource,
    pub demand: Demand,
    model: tersely_models::Limits,
    /// Only Anthropic needs a figure; elsewhere a reply may take whatever the window has left.
    needs_output_limit: bool,
}

impl ContextWindow {
    pub(super) fn new(model: tersely_models::Limits, api: Option<Api>, cap: Option<u32>, demand: Demand) -> Self {
        let (size, source) = match cap.filter(|&cap| model.window.is_none_or(|window| cap < window)) {
            Some(cap) => (Some(cap), WindowSource::Config),
            None => (model.window, model.source),
        };
        Self { size, source, demand, model, needs_output_limit: api == Some(Api::AnthropicMessages) }
    }

    pub(super) fn limits(&self, settings: &CompactionSettings) -> Option<Limits> {
        let of_size = |size| Limits::of_window(size, Some(self.reply_share(size)), settings);
        let limits = self.size.map(|size| of_size(size.max(MIN_WINDOW)));
        let Some(theirs) = self.demand.client_threshold.filter(|_| settings.threshold.is_none()) else { return limits };
        let theirs = theirs.max(MIN_WINDOW);
        // Where the window is unknown, the client's idea of it is the best guess.
        let ours = limits.unwrap_or(Limits { fits: theirs.saturating_add(CLIENT_RESERVE), threshold: theirs });
        Some(Limits { threshold: ours.threshold.min(theirs - theirs / CLIENT_LEAD_FRACTION), ..ours })
    }

    /// How much of `window` the context must leave to the reply.
    fn reply_share(&self, window: u32) -> u32 {
        let asked = self.reply_room();
        // With only `contextTokens` to go by, the model's window may be that or far more. A refusal would tell.
        let Some(whole) = self.model.whole_window else { return Limits::likely_output(window, asked) };
        let share = match self.model.output_room {
            OutputRoom::Reserved => Limits::output(whole, asked),
            OutputRoom::Remaining => Limits::likely_output(whole, asked),
            OutputRoom::Separate => 0,
        };
        // The reply first takes what lies above `contextTokens`.
        share.saturating_sub(whole.saturating_sub(window))
    }

    /// The output limit to ask for, which the limits leave room for.
    pub fn reply_room(&self) -> Option<u32> {
        let window = self.model.whole_window.or(self.size);
        let asked = self.demand.max_output.or_else(|| self.default_reply_room(window))?;
        let shares_window = self.model.output_room != OutputRoom::Separate;
        Some(window.filter(|_| shares_window).map_or(asked, |window| Limits::output(window, Some(asked))))
    }

    /// The output that was asked for, if the provider counts it against the window before it answers.
    pub fn reserved_output(&self) -> Option<u32> {
        self.demand.max_output.max(self.reply_room()).filter(|_| self.model.output_room == OutputRoom::Reserved)
    }

    fn default_reply_room(&self, window: Option<u32>) -> Option<u32> {
        if !self.needs_output_limit {
            return None;
        }
        let most = self.model.max_output;
        if self.model.output_room == OutputRoom::Remaining {
            return Some(most.unwrap_or(CLAUDE_MAX_OUTPUT));
        }
        let wanted = Limits::output(window?, None) + self.demand.thinking.map_or(0, ThinkingLevel::budget);
        Some(wanted.min(window? / MAX_REPLY_FRACTION).min(most.unwrap_or(u32::MAX)))
    }
}
