//! Works out what applies to one request: its model, its limits, and who writes its summaries.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tersely_compaction::{Budget, CompactionSettings, Limits};
use tersely_formats::wire::Api;
use tersely_models::{Models, Target, WindowSource};
use tersely_store::Row;

use crate::config::AgentSettings;
use crate::flush::Flush;
use crate::{Gateway, Result, SessionKey};

/// Sizes the summary where no window is known. Nothing is refused for being larger.
const ASSUMED_WINDOW: u32 = 32_000;
const MIN_WINDOW: u32 = 256;

#[derive(Clone)]
pub(crate) struct Setting {
    pub agent: Arc<AgentSettings>,
    pub compaction: Arc<CompactionSettings>,
    pub models: Arc<Models>,
    /// The conversation's model.
    pub model: Option<Target>,
    pub window: Option<u32>,
    pub window_source: WindowSource,
    /// None while the window is unknown: the request is sent, and compacted if it is refused.
    pub limits: Option<Limits>,
    /// The estimate of the system prompt and the tools.
    pub fixed: u32,
    /// That of the tools which join them after the first compaction.
    pub fixed_once_compacted: u32,
    pub max_output: Option<u32>,
    /// The summary model and its fallbacks, in order. Empty if there is none.
    pub summarisers: Vec<Target>,
    pub flush: Flush,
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
            window: None,
            window_source: WindowSource::Unknown,
            limits: None,
            fixed,
            fixed_once_compacted: 0,
            max_output,
            summarisers,
            flush: Flush::Never,
            spent: Arc::default(),
        };
        setting.find_window().await;
        Ok(setting)
    }
}

impl Setting {
    pub async fn find_window(&mut self) {
        if let Some(model) = &self.model {
            let found = self.models.limits(model).await;
            (self.window, self.window_source) = (found.window, found.source);
        }
        if let Some(cap) =
            self.agent.context_tokens.map(u32::from).filter(|&cap| self.window.is_none_or(|window| cap < window))
        {
            (self.window, self.window_source) = (Some(cap), WindowSource::Config);
        }
        self.limits =
            self.window.map(|window| Limits::of_window(window.max(MIN_WINDOW), self.max_output, &self.compaction));
    }

    /// The output limit to ask for, which the limits leave room for.
    pub fn reply_room(&self) -> Option<u32> {
        let room = self.window.map(|window| Limits::output(window, self.max_output));
        // Only Anthropic needs a figure; elsewhere a reply may take whatever the window has left.
        let is_needed = self.model.as_ref().is_some_and(|model| model.api() == Api::AnthropicMessages);
        room.filter(|_| is_needed || self.max_output.is_some()).or(self.max_output)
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
    pub fn calibration(&self, row: &Row) -> tersely_transcript::Calibration {
        let is_same = |model: &Target| {
            row.model.as_deref() == Some(model.id()) && row.model_provider.as_deref() == Some(model.provider())
        };
        row.calibration.filter(|_| self.model.as_ref().is_some_and(is_same)).unwrap_or_default()
    }

    /// Records the provider's count for a request that had this estimate.
    pub fn observe(&self, row: &mut Row, estimate: u32, reported: u32) {
        let mut calibration = self.calibration(row);
        calibration.observe(estimate, reported);
        row.calibration = Some(calibration);
        row.model = self.model.as_ref().map(|model| model.id().to_owned());
        row.model_provider = self.model.as_ref().map(|model| model.provider().to_owned());
        row.context_window = self.window;
    }
}
