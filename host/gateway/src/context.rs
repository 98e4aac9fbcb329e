//! Prepares a context that fits. Files, the session API, turns and the proxy all come through here.
//!
//! Whatever changes a request is stored first and replayed after, so that between compactions
//! each request extends the last and the provider's prompt cache stays warm.

use std::sync::Arc;

use tersely_compaction::Budget;
use tersely_compaction::trimming::{self, Trims};
use tersely_formats::wire::Tool;
use tersely_transcript::{Block, Entry, Live, Marker, Message, Part, Reason, Role, View, tokens};

use crate::branch::Branch;
use crate::config::PruningMode;
use crate::flush::Flush;
use crate::setting::Setting;
use crate::{CompactionResult, Gateway, GatewayError, Result, SessionKey};

/// Images are budgeted apart from tokens: providers refuse bodies of 20 to 32 MB.
const MAX_MEDIA_BYTES: usize = 18 << 20;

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

pub(crate) struct Prepared {
    pub live: Arc<Live>,
    pub view: View,
    pub budget: Budget,
    pub waited_for: Option<CompactionResult>,
}

impl Prepared {
    pub fn tokens(&self) -> u32 {
        self.budget.count(self.view.tokens())
    }

    /// The whole request, before calibration.
    pub fn estimate(&self) -> u32 {
        self.budget.fixed.saturating_add(self.view.tokens())
    }

    pub async fn as_it_is(branch: &Branch, setting: &Setting) -> Result<Self> {
        let mut locked = branch.lock().await?;
        let live = branch.live_in(&mut locked).await?;
        let budget = setting.budget(&locked.row, live.compaction.is_some());
        drop(locked);
        Ok(Self { view: View::of(&live), live, budget, waited_for: None })
    }

    /// Stores that requests change from here on, and returns the changed one.
    pub async fn rewrite(self, branch: &Branch, setting: &Setting, trims: Trims) -> Result<Self> {
        let compaction_id = self.live.compaction.as_ref().map(|entry| entry.id.clone());
        branch.commit(vec![Entry::new(Marker::Rewrite { compaction_id, trims })], |_| ()).await?;
        Ok(Self { waited_for: self.waited_for, ..Self::as_it_is(branch, setting).await? })
    }

    pub fn fits(&self) -> bool {
        self.tokens() <= self.budget.limits.fits
    }

    pub fn has_thinking(&self) -> bool {
        self.view
            .parts
            .iter()
            .flat_map(|part| part.message.content.iter())
            .any(|block| matches!(block, Block::Thinking { .. }))
    }

    fn media_bytes(&self) -> usize {
        let bytes = |block: &Block| if let Block::Image { data, .. } = block { data.len() } else { 0 };
        self.view.parts.iter().flat_map(|part| part.message.content.iter()).map(bytes).sum()
    }
}

/// The estimate of a request's system prompt and tools.
pub(crate) fn fixed_tokens(system: Option<&str>, tools: &[Tool]) -> u32 {
    let system = system.map_or(0, |text| tokens::of_text(text) + tokens::PER_MESSAGE + 1);
    tools.iter().map(Tool::tokens).fold(system, u32::saturating_add)
}

impl Gateway {
    /// The messages for a caller's own request to a model, compacted first if they must be.
    pub async fn context(self: &Arc<Self>, key: &SessionKey, options: ContextOptions) -> Result<Context> {
        let branch = Branch::current(self.session(key).await?).await?;
        let model = self.model_of(key, &branch.row().await?, options.model.as_deref())?;
        let system = options.system.filter(|text| !text.trim().is_empty());
        let mut setting = self.setting(key, model, fixed_tokens(system.as_deref(), &options.tools), None).await?;
        if let Some(budget) = options.budget {
            setting.within(budget);
        }
        let prepared = if options.peek {
            Prepared::as_it_is(&branch, &setting).await?
        } else {
            let prepared = branch.abortable(self.prepare(&branch, &setting)).await?;
            if setting.limits.is_some() && !prepared.fits() {
                return Err(switched_off(&prepared));
            }
            let mut locked = branch.lock().await?;
            if locked.row.context_tokens.replace(prepared.tokens()) != Some(prepared.tokens()) {
                locked.row.context_window = options.budget.or(setting.window);
                drop(locked.save(Vec::new()));
            }
            prepared
        };
        let system = system.map(|text| Part::made_up(Message::new(Role::System, text)));
        Ok(Context {
            tokens: prepared.tokens(),
            window: setting.window,
            threshold: setting.limits.map(|limits| limits.threshold),
            parts: system.into_iter().chain(prepared.view.parts).collect(),
            compaction: prepared.waited_for,
        })
    }

    /// The branch's context, within the setting's limits unless compaction is switched off.
    /// It waits only if it would not fit otherwise; short of that, compaction runs beside it.
    pub(crate) async fn prepare(self: &Arc<Self>, branch: &Branch, setting: &Setting) -> Result<Prepared> {
        let mut prepared = self.pruned(branch, setting).await?;
        // A proxy's client chose what to send, so its images go only if the provider refuses them.
        while branch.follows_leaf() && prepared.media_bytes() > MAX_MEDIA_BYTES {
            let trims = trimming::old_media(&prepared.live, &prepared.view);
            if trims.is_empty() {
                break;
            }
            prepared = prepared.rewrite(branch, setting, trims).await?;
        }
        let threshold_room = setting.limits.map_or(u32::MAX, |_| prepared.budget.threshold_room());
        if let Some(trims) = trimming::unclip(&prepared.view, threshold_room) {
            prepared = prepared.rewrite(branch, setting, trims).await?;
        }
        if setting.compaction.enabled && setting.limits.is_some() && !prepared.fits() {
            prepared = self.make_room(branch, setting, prepared).await?;
        }
        if prepared.view.has_stale_thinking {
            prepared = prepared.rewrite(branch, setting, Trims::new()).await?;
        }
        self.anticipate(branch, setting, &prepared).await?;
        Ok(prepared)
    }

    /// Starts what the context will soon need, and does not wait for it.
    pub(crate) async fn anticipate(self: &Arc<Self>, branch: &Branch, setting: &Setting, now: &Prepared) -> Result<()> {
        if !setting.compaction.enabled || !self.is_daemon() {
            return Ok(());
        }
        let settings = &setting.compaction;
        let counts_bytes = settings.max_active_transcript_bytes.0 > 0 || setting.flush != Flush::Never;
        let bytes = if counts_bytes { bytes(&now.view) } else { 0 };
        let threshold = setting.limits.map_or(u32::MAX, |limits| limits.threshold);
        let reason = match () {
            () if now.live.undone => None,
            () if now.tokens() > threshold => Some(Reason::Threshold),
            () => settings.max_active_transcript_bytes.is_reached_by(bytes).then_some(Reason::Bytes),
        };
        let flush_at = threshold - settings.memory_flush.soft_threshold_tokens.min(threshold / 4);
        match reason {
            Some(reason) => self.start_job(branch, setting, reason).await?,
            None if now.tokens() >= flush_at
                || settings.memory_flush.force_flush_transcript_bytes.is_reached_by(bytes) =>
            {
                drop(self.start_flush(branch, setting, &now.live).await?);
            }
            None => {}
        }
        Ok(())
    }

    /// Once the prompt cache has gone cold, trimming old tool results costs nothing.
    async fn pruned(&self, branch: &Branch, setting: &Setting) -> Result<Prepared> {
        let (prepared, pruning) = (Prepared::as_it_is(branch, setting).await?, &setting.agent.context_pruning);
        let Some(window) = setting.window.filter(|_| pruning.mode == PruningMode::CacheTtl) else {
            return Ok(prepared);
        };
        let last_request = branch.lock().await?.row.last_request_at.replace(self.now());
        if last_request.is_none_or(|at| self.now() - at < pruning.ttl.0) {
            return Ok(prepared);
        }
        let placeholder = pruning.hard_clear.enabled.then_some(pruning.hard_clear.placeholder.as_str());
        let trims = trimming::prune(&prepared.live, &prepared.view, window, &pruning.tools, placeholder);
        if trims.is_empty() { Ok(prepared) } else { prepared.rewrite(branch, setting, trims).await }
    }
}

/// About what the messages take in a request.
fn bytes(view: &View) -> u64 {
    let of_block = |block: &Block| match block {
        Block::Text { text, .. } | Block::Thinking { thinking: text, .. } | Block::Image { data: text, .. } => {
            text.len()
        }
        Block::ToolCall(call) => call.strings().iter().map(|text| text.len()).sum(),
        Block::Opaque(_) => 0,
    };
    view.parts.iter().flat_map(|part| part.message.content.iter()).map(|block| of_block(block) as u64).sum()
}

fn switched_off(now: &Prepared) -> GatewayError {
    GatewayError::Overflow {
        cause: format!(
            "it takes {} tokens, {} fit, and automatic compaction is off",
            now.tokens(),
            now.budget.limits.fits
        ),
        hint: "compact the session by hand, or set `agents.defaults.compaction.enabled` to true".into(),
        by_hook: false,
    }
}
