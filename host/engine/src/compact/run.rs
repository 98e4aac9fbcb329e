//! The one function that compacts: it gathers what a plan needs, runs the chain, and commits the draft.

use std::sync::Arc;

use tersely_compaction::{Draft, Hook, Outcome, Participants, Plan, Provider, Skip};
use tersely_models::Purpose;
use tersely_sandbox::Registry;
use tersely_transcript::{Attempt, Entry, Live, Marker, Reason};

use super::authors::Author;
use super::jobs::can_anchor;
use super::log::CompactionLog;
use super::model::SummaryModel;
use super::options::CompactOptions;
use super::redo::originals_to_redo;
use super::result::{CompactionResult, Ending};
use crate::context::Prepared;
use crate::error::Result;
use crate::lineage::start_successor;
use crate::plugins::{BoundPlugins, Delivery, Extensions, News, PluginRequest, PluginWrites};
use crate::request::ResolvedRequest;
use crate::runtime::{Clock, Lifetime};
use crate::session::{Branch, Locked, RowEdit, SideLine};
use crate::usage::calibration_for;
use crate::workspace::Workspace;

/// Who writes the summary. Whoever it is, the hooks are asked first.
pub(crate) enum Authors<'a> {
    Usual(&'a CompactOptions),
    /// The stand-ins, after these attempts.
    StandIn(Vec<Attempt>),
}

#[derive(Clone)]
pub(crate) struct Runner {
    registry: Arc<Registry>,
    extensions: Extensions,
    log: CompactionLog,
    clock: Clock,
    lifetime: Lifetime,
}

impl Runner {
    pub fn new(
        registry: Arc<Registry>,
        extensions: Extensions,
        log: CompactionLog,
        clock: Clock,
        lifetime: Lifetime,
    ) -> Self {
        Self { registry, extensions, log, clock, lifetime }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn log(&self) -> &CompactionLog {
        &self.log
    }

    /// Gathers what planning needs from the store and the workspace.
    pub async fn plan_request(
        &self,
        branch: &Branch,
        request: &ResolvedRequest,
        reason: Reason,
        restart: bool,
    ) -> Result<tersely_compaction::Request> {
        let (row, pins) = branch.snapshot().await.map(|(row, live)| (row, live.pins()))?;
        let mut pinned = Vec::new();
        if !pins.is_empty() {
            let (store, session_id) = branch.transcript().await?;
            pinned = store.entries(&session_id, &pins).await?;
        }
        Ok(tersely_compaction::Request {
            reason,
            budget: request.budget(calibration_for(branch, request, &row), true),
            settings: request.compaction.clone(),
            session: request.session_info(branch.key(), &row.session_id),
            focus: None,
            rules: Workspace::of(request, branch.key()).rules(self.clock.now()).await,
            pinned,
            restart,
        })
    }

    pub async fn run(
        &self,
        branch: &Branch,
        request: &Arc<ResolvedRequest>,
        mut plan: Plan,
        authors: Authors<'_>,
    ) -> Result<CompactionResult> {
        let (options, after) = match authors {
            Authors::Usual(options) => (options.clone(), None),
            Authors::StandIn(after) => (CompactOptions::default(), Some(after)),
        };
        let (reason, tokens_before, base) = (plan.request().reason, plan.tokens_before(), plan.live().clone());
        let log = (!options.preview).then(|| self.log.start(branch.key(), reason, tokens_before));
        let is_foreign = base.summary().is_some_and(|last| last.provenance.is_none());
        if (after.is_none() || is_foreign)
            && let Some(redo) = originals_to_redo(branch, &plan).await?
        {
            plan.redo(redo);
        }
        // A summary serves every branch through its anchor, so its author may read no further.
        let is_shared = branch.owner().has_parallel_branches();
        let horizon = if is_shared { Some(plan.anchor()) } else { base.leaf.clone() };
        let plugins = BoundPlugins::new(branch, request, base.clone(), horizon).await?;

        let mut outcome = self.draft(branch, request, &plugins, plan, options, after).await?;
        if let Some(draft) = outcome.draft.as_mut().ok().filter(|_| is_shared) {
            plugins.confine(&mut draft.entry);
        }
        let mut result = CompactionResult::of(&outcome, tokens_before, log.is_none());
        let Some(mut log) = log else { return Ok(result) };

        if !self.commit(branch, request, &base, &plugins, outcome, &result).await? {
            result = CompactionResult {
                attempts: result.attempts,
                ..CompactionResult::unchanged(tokens_before, Ending::Superseded)
            };
        }
        // A stand-in keeps its originals at hand, for the next compaction to redo.
        let truncates = request.compaction.truncate_after_compaction && result.compacted && !result.stand_in;
        if truncates && !is_shared && self.lifetime != Lifetime::Scratch {
            start_successor(branch).await?;
        }
        log.complete(&result);
        Ok(result)
    }

    async fn draft(
        &self,
        branch: &Branch,
        request: &ResolvedRequest,
        plugins: &BoundPlugins,
        plan: Plan,
        options: CompactOptions,
        after: Option<Vec<Attempt>>,
    ) -> Result<Outcome> {
        let model = SummaryModel::new(branch, request, &request.summary_models, Purpose::Summary).await?;
        let hooks: Vec<_> = self.registry.hooks().iter().map(|hook| plugins.bind(hook)).collect();
        let configured = request.compaction.provider.as_ref().map(|name| request.settings.provider_name(name));
        let author = match options.summary {
            Some(text) => Some(Author::Given(text, options.provider)),
            None => Author::named(&self.registry, options.provider.or(configured), plugins).await,
        };
        let participants = Participants {
            hooks: hooks.iter().map(|hook| &**hook as &dyn Hook).collect(),
            provider: author.as_ref().map(|author| author as &dyn Provider),
            model: model.as_deref().map(|model| model as _),
            digest: &Author::Digest(&self.registry, plugins),
            after,
        };
        Ok(tersely_compaction::compact(plan, &participants).await)
    }

    /// Stores the draft and what plugins wrote in one transaction, and then tells the extensions.
    /// False if the draft was dropped, since what it was built on has changed.
    async fn commit(
        &self,
        branch: &Branch,
        request: &Arc<ResolvedRequest>,
        base: &Live,
        plugins: &BoundPlugins,
        outcome: Outcome,
        result: &CompactionResult,
    ) -> Result<bool> {
        // Plugins' state is written only between two events.
        let between_events = branch.delivery_ticket().wait().await;
        let mut locked = branch.lock().await?;
        let (mut entries, mut edits) = (Vec::new(), Vec::new());
        if let Ok(Draft { entry, .. }) = outcome.draft {
            if !still_applies(&entry, base, &*branch.live_in(&mut locked).await?) {
                return Ok(false);
            }
            if let Some(made) = entry.compaction().and_then(|made| made.provenance.as_ref()) {
                branch.session().jobs().note_compaction(made.reason);
            }
            if !branch.side().is_some_and(SideLine::is_subagent) {
                edits.push(RowEdit::Compacted { tokens_after: result.tokens_after });
            }
            entries.push(entry);
        }
        let newest = if self.extensions.are_installed() {
            newest_descendant(branch, &mut locked).await?
        } else {
            branch.clone()
        };
        let PluginWrites { states, files } =
            plugins.take_writes(&*newest.live_in(&mut locked).await?, &result.attempts);
        entries.extend(outcome.pins.into_iter().map(|entry_id| Entry::new(Marker::Pin { entry_id, pinned: true })));
        entries.extend(states);

        let stored =
            if entries.is_empty() { None } else { Some(locked.commit(branch.addition(entries, edits))?.stored) };
        let delivery = if result.compacted {
            let (plugin_request, news) = (PluginRequest::Request(request.clone()), News::Compacted(result.as_event()));
            self.extensions.announce(&locked, &newest, plugin_request, news, stored)
        } else {
            Delivery::NotNeeded(stored)
        };
        drop((locked, between_events));
        delivery.wait().await?;
        files.write(self.lifetime).await;
        Ok(true)
    }
}

/// The result for a context that no plan could be made for.
pub(super) async fn skipped(branch: &Branch, request: &ResolvedRequest, skip: Skip) -> Result<CompactionResult> {
    Ok(CompactionResult::unchanged(Prepared::as_it_is(branch, request).await?.tokens(), Ending::Skipped(skip)))
}

/// Whether the branch, the compaction in force and the pins are as the draft found them.
fn still_applies(draft: &Entry, base: &Live, now: &Live) -> bool {
    let in_force = |live: &Live| live.compaction.as_ref().map(|entry| entry.id.clone());
    let has_anchor = draft.anchor_id.as_ref().is_some_and(|anchor| can_anchor(now, anchor));
    has_anchor && in_force(base) == in_force(now) && base.pins() == now.pins()
}

/// Where a client's conversation has got to since the request that the branch was taken for.
async fn newest_descendant(branch: &Branch, locked: &mut Locked) -> Result<Branch> {
    let Some(tip) = branch.tip(locked).filter(|_| branch.owner().has_parallel_branches()) else {
        return Ok(branch.clone());
    };
    let main = locked.live(locked.leaf().cloned()).await?;
    let newest = match main.leaf.clone().filter(|_| can_anchor(&main, &tip)) {
        Some(leaf) => leaf,
        None => locked.settled_store().await.newest_below(&locked.row().session_id, &tip).await?,
    };
    Ok(branch.clone().at(newest))
}
