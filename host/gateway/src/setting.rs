//! Works out what applies to one request: its model, its limits, and who writes its summaries.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use tersely_compaction::{Budget, CompactionSettings, Limits};
use tersely_formats::wire::{Api, ThinkingLevel};
use tersely_models::{Models, OutputRoom, Target, WindowSource};
use tersely_store::Row;
use tersely_transcript::{Calibration, Live};

use crate::config::AgentSettings;
use crate::flush::Flush;
use crate::{Gateway, Result, SessionKey};

/// Sizes the summary where no window is known. Nothing is refused for being larger.
const ASSUMED_WINDOW: u32 = 32_000;
const MIN_WINDOW: u32 = 256;
/// About how far below the window an agent compacts.
const CLIENT_RESERVE: u32 = 32_000;
/// Every Claude model from 4.5 on gives this much.
const CLAUDE_MAX_OUTPUT: u32 = 64_000;

#[derive(Clone)]
pub(crate) struct Setting {
    pub agent: Arc<AgentSettings>,
    pub compaction: Arc<CompactionSettings>,
    pub models: Arc<Models>,
    /// The conversation's model.
    pub model: Option<Target>,
    model_limits: tersely_models::Limits,
    /// The model's window, within `contextTokens`.
    pub window: Option<u32>,
    pub window_source: WindowSource,
    /// None while the window is unknown: the request is sent, and compacted if it is refused.
    pub limits: Option<Limits>,
    /// The estimate of the system prompt and the tools.
    pub fixed: u32,
    /// That of the tools which join them after the first compaction.
    pub fixed_once_compacted: u32,
    pub max_output: Option<u32>,
    /// The level of the request at hand, if there is one and it has one.
    pub thinking: Option<ThinkingLevel>,
    /// The summary model and its fallbacks, in order. Empty if there is none.
    pub summarisers: Vec<Target>,
    pub flush: Flush,
    /// The size at which a proxy's client would compact if it were left alone.
    client_threshold: Option<u32>,
    /// Stands in for the row's, in a request that is not of the session's main conversation.
    pub own_calibration: Option<Arc<Mutex<Calibration>>>,
    pub spent: Arc<Spent>,
}

/// The tokens that summary models have reported under one setting.
#[derive(Default)]
pub(crate) struct Spent {
    pub input: AtomicU64,
    pub output: AtomicU64,
}

impl Gateway {
    /// The model that a session talks to: the one asked for, else its own choice, else its agent's.
    pub(crate) fn model_of(&self, key: &SessionKey, row: &Row, asked: Option<&str>) -> Result<Option<Target>> {
        let config = self.config();
        let agents = config.agent(key.agent()).model.as_ref().map(|model| model.primary());
        let chosen = match (&row.provider_override, &row.model_override) {
            (Some(provider), Some(id)) => Some(format!("{provider}/{id}")),
            (_, name) => name.clone(),
        };
        let proxied = row.model_provider.as_ref().zip(row.model.as_ref()).filter(|_| key.is_proxy());
        let chosen = chosen.or(proxied.map(|(provider, id)| format!("{provider}/{id}")));
        Ok(asked.or(chosen.as_deref()).or(agents).map(|name| self.models().target(name)).transpose()?)
    }

    pub(crate) async fn setting(
        &self,
        key: &SessionKey,
        model: Option<Target>,
        fixed: u32,
        max_output: Option<u32>,
    ) -> Result<Setting> {
        let (agent, models) = (self.config().agent(key.agent()).clone(), self.models());
        let compaction = agent.compaction_for(model.as_ref().map(Target::name));
        let mut summarisers = match &compaction.model {
            Some(name) => vec![models.target(name)?],
            None => model.iter().filter(|model| model.has_credentials()).cloned().collect(),
        };
        // A proxy's client chose its provider, and its text goes to no other unasked.
        if !key.is_proxy() {
            let fallbacks = agent.model.iter().flat_map(|model| model.fallbacks());
            summarisers.extend(fallbacks.filter_map(|name| models.target(name).ok()).filter(Target::has_credentials));
        }
        let mut setting = Setting {
            agent,
            compaction,
            models,
            model,
            model_limits: Default::default(),
            window: None,
            window_source: WindowSource::Unknown,
            limits: None,
            fixed,
            fixed_once_compacted: 0,
            max_output,
            thinking: None,
            summarisers,
            flush: Flush::Never,
            client_threshold: None,
            own_calibration: None,
            spent: Arc::default(),
        };
        setting.find_window().await;
        Ok(setting)
    }
}

/// The level that a session thinks at: its own choice, else its transcript's, else its agent's.
pub(crate) fn thinking_level(row: &Row, live: &Live, agent: &AgentSettings) -> Option<ThinkingLevel> {
    let chosen = row.thinking_level.as_deref().or(live.thinking_level());
    chosen.and_then(|level| level.parse().ok()).or(agent.thinking_default)
}

impl Setting {
    pub async fn find_window(&mut self) {
        if let Some(model) = &self.model {
            self.model_limits = self.models.limits(model).await;
            (self.window, self.window_source) = (self.model_limits.window, self.model_limits.source);
        }
        if let Some(cap) =
            self.agent.context_tokens.map(u32::from).filter(|&cap| self.window.is_none_or(|window| cap < window))
        {
            (self.window, self.window_source) = (Some(cap), WindowSource::Config);
        }
        self.set_limits();
    }

    /// Thinking is part of the reply, so the level can change the limits.
    pub fn think_at(&mut self, level: Option<ThinkingLevel>) {
        self.thinking = level;
        self.set_limits();
    }

    /// Compacts a little before a proxy's client would, so that no request costs more than it would have.
    pub fn compact_before(&mut self, client_threshold: Option<u32>) {
        self.client_threshold = client_threshold.map(|tokens| tokens.max(MIN_WINDOW));
        self.set_limits();
    }

    fn set_limits(&mut self) {
        let limits = |window| Limits::of_window(window, Some(self.reply_share(window)), &self.compaction);
        self.limits = self.window.map(|window| limits(window.max(MIN_WINDOW)));
        if let Some(theirs) = self.client_threshold.filter(|_| self.compaction.threshold.is_none()) {
            // Where the window is unknown, the client's idea of it is the best guess.
            let ours = self.limits.unwrap_or(Limits { fits: theirs.saturating_add(CLIENT_RESERVE), threshold: theirs });
            self.limits = Some(Limits { threshold: ours.threshold.min(theirs - theirs / 16), ..ours });
        }
    }

    /// How much of `window` the context must leave to the reply.
    fn reply_share(&self, window: u32) -> u32 {
        let asked = self.reply_room();
        // With only `contextTokens` to go by, the model's window may be that or far more. A refusal would tell.
        let Some(whole) = self.model_limits.whole_window else { return Limits::likely_output(window, asked) };
        let share = match self.model_limits.output_room {
            OutputRoom::Reserved => Limits::output(whole, asked),
            OutputRoom::Remaining => Limits::likely_output(whole, asked),
            OutputRoom::Separate => 0,
        };
        // The reply first takes what lies above `contextTokens`.
        share.saturating_sub(whole.saturating_sub(window))
    }

    /// The output limit to ask for, which the limits leave room for.
    pub fn reply_room(&self) -> Option<u32> {
        let window = self.model_limits.whole_window.or(self.window);
        let asked = self.max_output.or_else(|| self.default_reply_room(window))?;
        let shares_window = self.model_limits.output_room != OutputRoom::Separate;
        Some(window.filter(|_| shares_window).map_or(asked, |window| Limits::output(window, Some(asked))))
    }

    /// The output that was asked for, if the provider counts it against the window before it answers.
    pub fn reserved_output(&self) -> Option<u32> {
        self.max_output.max(self.reply_room()).filter(|_| self.model_limits.output_room == OutputRoom::Reserved)
    }

    /// Only Anthropic needs a figure; elsewhere a reply may take whatever the window has left.
    fn default_reply_room(&self, window: Option<u32>) -> Option<u32> {
        self.model.as_ref().filter(|model| model.api() == Api::AnthropicMessages)?;
        let most = self.model_limits.max_output;
        if self.model_limits.output_room == OutputRoom::Remaining {
            return Some(most.unwrap_or(CLAUDE_MAX_OUTPUT));
        }
        let wanted = Limits::output(window?, None) + self.thinking.map_or(0, ThinkingLevel::budget);
        Some(wanted.min(window? / 3).min(most.unwrap_or(u32::MAX)))
    }

    /// Bounds the request by the caller's own figure instead of the window.
    pub fn within(&mut self, budget: u32) {
        self.limits = Some(Limits::of_budget(budget, &self.compaction));
    }

    pub fn budget(&self, row: &Row, is_compacted: bool) -> Budget {
        let fixed = self.fixed + if is_compacted { self.fixed_once_compacted } else { 0 };
        let assumed = || Limits::of_window(ASSUMED_WINDOW, None, &self.compaction);
        Budget { limits: self.limits.unwrap_or_else(assumed), fixed, calibration: self.calibration(row) }
    }

    /// Another model has another tokenizer, so what was learnt of it does not apply.
    pub fn calibration(&self, row: &Row) -> Calibration {
        if let Some(own) = &self.own_calibration {
            return *own.lock();
        }
        let is_same = |model: &Target| {
            row.model.as_deref() == Some(model.id()) && row.model_provider.as_deref() == Some(model.provider())
        };
        row.calibration.filter(|_| self.model.as_ref().is_some_and(is_same)).unwrap_or_default()
    }

    /// Whether there was anything to forget.
    pub fn forget_calibration(&self, row: &mut Row) -> bool {
        match &self.own_calibration {
            Some(own) => std::mem::take(&mut *own.lock()) != Calibration::default(),
            None => row.calibration.take().is_some(),
        }
    }

    /// Records the provider's count for a request that had this estimate.
    pub fn observe(&self, row: &mut Row, estimate: u32, reported: u32) {
        if let Some(own) = &self.own_calibration {
            return own.lock().observe(estimate, reported);
        }
        let mut calibration = self.calibration(row);
        calibration.observe(estimate, reported);
        row.calibration = Some(calibration);
        row.model = self.model.as_ref().map(|model| model.id().to_owned());
        row.model_provider = self.model.as_ref().map(|model| model.provider().to_owned());
        row.context_window = self.window;
    }
}
