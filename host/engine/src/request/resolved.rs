//! What applies to one request: its model, its limits, and who writes its summaries.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tersely_compaction::{Budget, CompactionSettings, Limits, SessionInfo};
use tersely_models::{Models, Target};
use tersely_store::Row;
use tersely_transcript::Calibration;

use super::choice::fallback_models;
use super::window::{ContextWindow, Demand};
use crate::error::Result;
use crate::key::SessionKey;
use crate::settings::{AgentSettings, EngineSettings};
use crate::tuning::ASSUMED_WINDOW;

/// What a caller knows of its request.
#[derive(Clone, Default)]
pub struct RequestSpec {
    pub model: Option<Target>,
    pub payer: Payer,
    pub demand: Demand,
    /// The estimate of the system prompt and the tools.
    pub fixed: u32,
    /// That of the tools which join them after the first compaction.
    pub fixed_once_compacted: u32,
    pub bound: SizeBound,
    /// In place of the agent's.
    pub compaction: Option<Arc<CompactionSettings>>,
    pub flush: Flush,
}

/// Whose credentials a request goes on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Payer {
    #[default]
    Configured,
    /// The caller's own API key, or none.
    Caller,
    /// A token from a Claude or ChatGPT plan is for that vendor's own client, so it is only forwarded.
    Subscription,
}

/// What the context has to fit.
#[derive(Debug, Clone, Copy, Default)]
pub enum SizeBound {
    #[default]
    ModelsWindow,
    /// A window of this size instead.
    Window(u32),
    /// This many tokens, from a caller that has set aside the room for its reply.
    Budget(u32),
}

/// Whether a request may start the memory flush.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Flush {
    /// It is not a turn, and another program's agent has a memory of its own.
    #[default]
    Never,
    Heartbeat,
    Due,
}

/// It is only ever handed out in an [`Arc`], so it does not change, whatever is reloaded or learnt meanwhile.
#[derive(Clone)]
#[non_exhaustive]
pub struct ResolvedRequest {
    pub settings: Arc<EngineSettings>,
    pub agent: Arc<AgentSettings>,
    pub compaction: Arc<CompactionSettings>,
    /// The conversation's model.
    pub model: Option<Target>,
    /// The summary model and its fallbacks, in order. Empty if there is none.
    pub summary_models: Vec<Target>,
    pub window: ContextWindow,
    /// None while the window is unknown: the request is sent, and compacted if it is refused.
    pub limits: Option<Limits>,
    pub fixed: u32,
    fixed_once_compacted: u32,
    pub flush: Flush,
    pub spent: Arc<Spent>,
}

/// The tokens that summary models have reported for a request.
#[derive(Default)]
pub struct Spent {
    pub input: AtomicU64,
    pub output: AtomicU64,
}

impl ResolvedRequest {
    pub async fn new(settings: Arc<EngineSettings>, key: &SessionKey, spec: RequestSpec) -> Result<Arc<Self>> {
        let agent = settings.agent(key.agent()).clone();
        let agents = || agent.compaction_for(spec.model.as_ref().map(Target::name));
        let compaction = spec.compaction.clone().unwrap_or_else(agents);
        let mut summary_models = Vec::from_iter(summary_model(&settings.models, &compaction, &spec)?);
        if key.history_owner().allows_fallback_models() {
            summary_models.extend(fallback_models(&settings.models, &agent).filter(Target::has_credentials));
        }
        let mut window = find_window(&settings.models, &agent, spec.model.as_ref(), spec.demand).await;
        let limits = match spec.bound {
            SizeBound::ModelsWindow => window.limits(&compaction),
            SizeBound::Budget(tokens) => Some(Limits::of_budget(tokens, &compaction)),
            SizeBound::Window(size) => Some(Limits::of_window(*window.size.insert(size), None, &compaction)),
        };
        let RequestSpec { model, fixed, fixed_once_compacted, flush, .. } = spec;
        let spent = Arc::default();
        Ok(Arc::new(Self {
            settings,
            agent,
            compaction,
            model,
            summary_models,
            window,
            limits,
            fixed,
            fixed_once_compacted,
            flush,
            spent,
        }))
    }

    /// For work on a session that has no request of its own, with the session's model.
    pub async fn for_session(
        settings: Arc<EngineSettings>,
        key: &SessionKey,
        row: &Row,
        spec: RequestSpec,
    ) -> Result<Arc<Self>> {
        let model = settings.model_for(key, row, None)?;
        Self::new(settings, key, RequestSpec { model, ..spec }).await
    }

    /// As [`ResolvedRequest::for_session`], for work that can go on where the session's model is no longer configured.
    pub async fn lenient(
        settings: Arc<EngineSettings>,
        key: &SessionKey,
        row: &Row,
        spec: RequestSpec,
    ) -> Result<Arc<Self>> {
        let model = spec.model.or_else(|| settings.model_for(key, row, None).unwrap_or_default());
        Self::new(settings, key, RequestSpec { model, ..spec }).await
    }

    /// The next try, with what a refusal has taught of the window.
    pub(crate) async fn with_learnt_window(&self) -> Arc<Self> {
        let window = find_window(&self.settings.models, &self.agent, self.model.as_ref(), self.window.demand).await;
        Arc::new(Self { window, limits: window.limits(&self.compaction), ..self.clone() })
    }

    /// The next try, within these limits.
    pub(crate) fn with_limits(&self, limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits: Some(limits), ..self.clone() })
    }

    pub fn model_name(&self) -> Option<&str> {
        self.model.as_ref().map(Target::name)
    }

    pub(crate) fn budget(&self, calibration: Calibration, is_compacted: bool) -> Budget {
        let fixed = self.fixed + if is_compacted { self.fixed_once_compacted } else { 0 };
        let assumed = || Limits::of_window(ASSUMED_WINDOW, None, &self.compaction);
        Budget { limits: self.limits.unwrap_or_else(assumed), fixed, calibration }
    }

    pub(crate) fn session_info(&self, key: &SessionKey, session_id: &str) -> SessionInfo {
        SessionInfo { key: key.to_string(), id: session_id.into(), model: self.model_name().map(Into::into) }
    }
}

async fn find_window(models: &Models, agent: &AgentSettings, model: Option<&Target>, demand: Demand) -> ContextWindow {
    let limits = match model {
        Some(model) => models.limits(model).await,
        None => Default::default(),
    };
    ContextWindow::new(limits, model.map(Target::api), agent.context_tokens.map(u32::from), demand)
}

/// The first choice for summaries, with the credentials that it may use.
fn summary_model(models: &Models, settings: &CompactionSettings, spec: &RequestSpec) -> Result<Option<Target>> {
    let Some(name) = &settings.model else {
        return Ok(spec.model.clone().filter(|model| spec.payer != Payer::Subscription && model.has_credentials()));
    };
    let own = models.target(name)?;
    let sibling = spec.model.as_ref().filter(|model| model.provider() == own.provider());
    Ok(match (spec.payer, sibling) {
        (Payer::Subscription, _) => Some(own).filter(Target::has_credentials),
        // A cheaper model of the same provider needs no second key.
        (Payer::Caller, Some(model)) if !own.has_credentials() => {
            Some(own.with_credentials_of(model).with_route_of(model))
        }
        (Payer::Configured, Some(model)) => Some(own.with_route_of(model)),
        _ => Some(own),
    })
}
