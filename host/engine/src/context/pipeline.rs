//! Prepares a context that fits. Files, the session API, turns and the proxy all come through here.
//!
//! Whatever changes a request is stored first and replayed after, so that between compactions
//! each request extends the last and the provider's prompt cache stays warm.

use std::sync::Arc;

use tersely_compaction::trimming::{self, Trims};
use tersely_formats::wire::Tool;
use tersely_transcript::{Message, Part, Role};

use super::prepared::Prepared;
use super::room::make_room;
use crate::compact::{AutoCompactor, CompactionResult};
use crate::error::{EngineError, Result};
use crate::key::SessionKey;
use crate::request::{RequestSpec, ResolvedRequest, SizeBound, fixed_tokens};
use crate::runtime::Clock;
use crate::session::{Branch, Change, RowEdit, Sessions};
use crate::settings::{CurrentSettings, PruningMode};
use crate::tuning::MAX_MEDIA_BYTES;

#[derive(Debug, Clone, Default)]
pub struct ContextOptions {
    pub model: Option<String>,
    /// Bounds the whole context, system prompt and tools included, instead of the model's window.
    pub budget: Option<u32>,
    pub system: Option<String>,
    pub tools: Vec<Tool>,
    /// Show the context as it is: compact nothing and store nothing.
    pub peek: bool,
}

#[derive(Debug, Clone)]
pub struct Context {
    /// With the system prompt first, if one was given.
    pub parts: Vec<Part>,
    pub tokens: u32,
    pub window: Option<u32>,
    pub threshold: Option<u32>,
    /// The last compaction that the request had to wait for.
    pub compaction: Option<CompactionResult>,
}

impl Context {
    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.parts.iter().map(|part| part.message.clone()).collect()
    }
}

#[derive(Clone)]
pub struct Pipeline {
    sessions: Sessions,
    settings: CurrentSettings,
    compactor: AutoCompactor,
    clock: Clock,
}

impl Pipeline {
    pub(crate) fn new(sessions: Sessions, settings: CurrentSettings, compactor: AutoCompactor, clock: Clock) -> Self {
        Self { sessions, settings, compactor, clock }
    }

    /// The messages for a caller's own request to a model, compacted first if they must be.
    pub async fn context(&self, key: &SessionKey, options: ContextOptions) -> Result<Context> {
        let (settings, locked) = (self.settings.get(), self.sessions.lock(key).await?);
        let (branch, system) = (Branch::current(&locked), options.system.filter(|text| !text.trim().is_empty()));
        let spec = RequestSpec {
            model: settings.model_for(key, locked.row(), options.model.as_deref())?,
            fixed: fixed_tokens(system.as_deref(), &options.tools),
            bound: options.budget.map_or(SizeBound::ModelsWindow, SizeBound::Budget),
            ..RequestSpec::default()
        };
        drop(locked);
        let request = ResolvedRequest::new(settings, key, spec).await?;
        let prepared = if options.peek {
            Prepared::as_it_is(&branch, &request).await?
        } else {
            let prepared = branch.abortable(self.prepare(&branch, &request)).await?;
            if request.limits.is_some() && !prepared.fits() {
                return Err(switched_off(&prepared));
            }
            let (mut locked, tokens) = (branch.lock().await?, prepared.tokens());
            if locked.row().usage.context_tokens != Some(tokens) {
                let window = options.budget.or(request.window.size);
                locked.commit(Change::edit(RowEdit::ContextCounted { tokens, window }))?;
            }
            prepared
        };
        let system = system.map(|text| Part::made_up(Message::new(Role::System, text)));
        Ok(Context {
            tokens: prepared.tokens(),
            window: request.window.size,
            threshold: request.limits.map(|limits| limits.threshold),
            parts: system.into_iter().chain(prepared.view.parts).collect(),
            compaction: prepared.waited_for,
        })
    }

    /// The branch's context, within the request's limits unless compaction is switched off.
    /// It waits only if it would not fit otherwise; short of that, compaction runs beside it.
    pub async fn prepare(&self, branch: &Branch, request: &Arc<ResolvedRequest>) -> Result<Prepared> {
        let mut prepared = self.prune(branch, request, Prepared::as_it_is(branch, request).await?).await?;
        while branch.owner().lets_images_go() && prepared.media_bytes() > MAX_MEDIA_BYTES {
            let trims = trimming::old_media(&prepared.live, &prepared.view);
            if trims.is_empty() {
                break;
            }
            prepared = prepared.rewrite(branch, trims).await?;
        }
        let threshold_room = request.limits.map_or(u32::MAX, |_| prepared.budget.threshold_room());
        if let Some(trims) = trimming::unclip(&prepared.view, threshold_room) {
            prepared = prepared.rewrite(branch, trims).await?;
        }
        if request.compaction.enabled && request.limits.is_some() && !prepared.fits() {
            // Boxed, so that the many requests which fit do not carry its large future.
            prepared = Box::pin(make_room(&self.compactor, branch, request, prepared)).await?;
        }
        if prepared.view.has_stale_thinking {
            prepared = prepared.rewrite(branch, Trims::new()).await?;
        }
        self.compactor.anticipate(branch, request, &prepared).await?;
        Ok(prepared)
    }

    /// Once the prompt cache has gone cold, trimming old tool results costs nothing.
    async fn prune(&self, branch: &Branch, request: &ResolvedRequest, prepared: Prepared) -> Result<Prepared> {
        let pruning = &request.agent.context_pruning;
        let Some(window) = request.window.size.filter(|_| pruning.mode == PruningMode::CacheTtl) else {
            return Ok(prepared);
        };
        let mut locked = branch.lock().await?;
        let is_warm = locked.row().usage.last_request_at.is_none_or(|at| self.clock.now() - at < pruning.ttl.0);
        locked.commit(Change::edit(RowEdit::RequestSent))?;
        drop(locked);
        if is_warm {
            return Ok(prepared);
        }
        let placeholder = pruning.hard_clear.enabled.then_some(pruning.hard_clear.placeholder.as_str());
        let trims = trimming::prune(&prepared.live, &prepared.view, window, &pruning.tools, placeholder);
        if trims.is_empty() { Ok(prepared) } else { prepared.rewrite(branch, trims).await }
    }
}

fn switched_off(now: &Prepared) -> EngineError {
    EngineError::Overflow {
        cause: format!(
            "it takes {} tokens, {} fit, and automatic compaction is off",
            now.tokens(),
            now.budget.limits.fits
        ),
        hint: "compact the session by hand, or set `agents.defaults.compaction.enabled` to true".into(),
        by_hook: false,
    }
}
