//! A branch's context as one request would send it.

use std::sync::Arc;

use tersely_compaction::Budget;
use tersely_compaction::trimming::Trims;
use tersely_store::Row;
use tersely_transcript::{Block, Calibration, Entry, Live, Marker, View};

use crate::compact::CompactionResult;
use crate::error::Result;
use crate::request::ResolvedRequest;
use crate::session::Branch;
use crate::usage::calibration_for;

/// A snapshot: what others add to the branch meanwhile is not in it.
pub struct Prepared {
    pub live: Arc<Live>,
    pub view: View,
    pub budget: Budget,
    /// The last compaction that the request had to wait for.
    pub waited_for: Option<CompactionResult>,
}

impl Prepared {
    /// Compacts nothing, and stores nothing.
    pub async fn as_it_is(branch: &Branch, request: &ResolvedRequest) -> Result<Self> {
        let mut locked = branch.lock().await?;
        let (live, calibration) = (branch.live_in(&mut locked).await?, calibration_for(branch, request, locked.row()));
        drop(locked);
        Ok(Self::new(request, live, calibration))
    }

    /// As [`Prepared::as_it_is`], from a snapshot of the branch.
    pub fn of(branch: &Branch, request: &ResolvedRequest, row: &Row, live: Arc<Live>) -> Self {
        Self::new(request, live, calibration_for(branch, request, row))
    }

    fn new(request: &ResolvedRequest, live: Arc<Live>, calibration: Calibration) -> Self {
        let (budget, live) = (request.budget(calibration, live.compaction.is_some()), as_sent(live, request));
        Self { view: View::of(&live), live, budget, waited_for: None }
    }

    /// Stores that requests change from here on, and returns the changed one.
    pub(crate) async fn rewrite(self, branch: &Branch, trims: Trims) -> Result<Self> {
        self.rewrite_for(branch, None, trims).await
    }

    /// With a model, only the requests to that one change.
    pub(crate) async fn rewrite_for(mut self, branch: &Branch, model: Option<&str>, trims: Trims) -> Result<Self> {
        let compaction_id = self.live.compaction.as_ref().map(|entry| entry.id.clone());
        let marker = Marker::Rewrite { compaction_id, trims, model: model.map(Into::into) };
        let stored = branch.add(vec![Entry::new(marker)], Vec::new()).await?;
        Arc::make_mut(&mut self.live).tail.extend(stored);
        Ok(Self { view: View::of(&self.live), ..self })
    }

    pub fn tokens(&self) -> u32 {
        self.budget.count(self.view.tokens())
    }

    /// The whole request, before calibration.
    pub fn estimate(&self) -> u32 {
        self.budget.fixed.saturating_add(self.view.tokens())
    }

    pub fn fits(&self) -> bool {
        self.tokens() <= self.budget.limits.fits
    }

    pub(crate) fn has_thinking(&self) -> bool {
        self.blocks().any(|block| matches!(block, Block::Thinking { .. }))
    }

    pub(crate) fn media_bytes(&self) -> usize {
        let bytes = |block: &Block| if let Block::Image { data, .. } = block { data.len() } else { 0 };
        self.blocks().map(bytes).sum()
    }

    /// About what the messages take in a request.
    pub(crate) fn bytes(&self) -> u64 {
        let of_block = |block: &Block| match block {
            Block::Text { text, .. } | Block::Thinking { thinking: text, .. } | Block::Image { data: text, .. } => {
                text.len()
            }
            Block::ToolCall(call) => call.strings().iter().map(|text| text.len()).sum(),
            Block::Opaque(_) => 0,
        };
        self.blocks().map(|block| of_block(block) as u64).sum()
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.view.parts.iter().flat_map(|part| part.message.content.iter())
    }
}

/// The live context without the rewrites that other models' refusals brought about.
pub(crate) fn as_sent(mut live: Arc<Live>, request: &ResolvedRequest) -> Arc<Live> {
    let is_anothers = |entry: &Arc<Entry>| matches!(entry.marker(), Some(Marker::Rewrite { model: Some(model), .. }) if Some(&*model) != request.model_name());
    if live.tail.iter().any(is_anothers) {
        Arc::make_mut(&mut live).tail.retain(|entry| !is_anothers(entry));
    }
    live
}
