//! Compacts a branch: gathers what the plan needs, runs the engine, and commits its draft.

mod jobs;
mod model;
mod redo;
mod result;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_compaction::{Draft, Hook, Participants, Plan, Provider, Request, SessionInfo, Skip};
use tersely_models::Purpose;
use tersely_transcript::{Attempt, Entry, EntryId, Live, Marker, Reason, Tree, tokens};

pub(crate) use jobs::{Jobs, MAX_WAIT, Start};
pub(crate) use model::SummaryModel;
pub use result::CompactionResult;
pub(crate) use result::Ending;

use crate::branch::Branch;
use crate::context::Prepared;
use crate::plugins::{Author, Changes};
use crate::setting::Setting;
use crate::{Event, Gateway, GatewayError, Result, SessionKey};

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CompactOptions {
    /// What the summary should dwell on.
    pub instructions: Option<String>,
    /// In place of the configured one: a plugin's id, a `.wasm` file or `summarizeInStages`.
    pub provider: Option<String>,
    /// The caller's own text, in place of any provider's. To commit a preview, give its `account` here
    /// and its `provider`, which is then named as the author and not called again.
    pub summary: Option<String>,
    /// Work it out, and store nothing.
    pub preview: bool,
    /// The last entry to cover. Give a preview's, so that its summary covers nothing that came since.
    #[serde(rename = "anchorId")]
    pub anchor_id: Option<EntryId>,
}

impl CompactOptions {
    /// The plan with the caller's cut. The caller's own text has no fallback, so it is checked first.
    fn apply_to(&self, mut plan: Plan) -> Result<Plan> {
        if let Some(anchor) = &self.anchor_id {
            let moved = || {
                GatewayError::conflict(format!("the context can no longer be cut after {anchor:?}"), "preview it again")
            };
            plan = plan.covering(anchor).ok_or_else(moved)?;
        }
        let (size, most) = (self.summary.as_ref().map(|text| tokens::of_text(text.trim())), plan.account_tokens());
        match size.filter(|size| !(1..=most).contains(size)) {
            Some(size) => {
                Err(GatewayError::invalid(format!("the summary takes {size} tokens"), format!("give 1 to {most}")))
            }
            None => Ok(plan),
        }
    }
}

/// How one compaction differs from the usual.
#[derive(Debug, Clone, Default)]
pub(crate) struct Run {
    pub options: CompactOptions,
    /// Set to go straight to the stand-ins, after these attempts.
    pub after: Option<Vec<Attempt>>,
}

impl Gateway {
    /// Compacts now. Unless `keepRecentTokens` is set, the context restarts from the summary alone.
    /// Dropping the future aborts it.
    pub async fn compact(self: &Arc<Self>, key: &SessionKey, options: CompactOptions) -> Result<CompactionResult> {
        let branch = Branch::current(self.session(key).await?).await?;
        let model = self.model_of(key, &branch.row().await?, None)?;
        let setting = self.setting(key, model, 0, None).await?;
        self.compact_by_hand(&branch, &setting, options).await
    }

    pub(crate) async fn compact_by_hand(
        self: &Arc<Self>,
        branch: &Branch,
        setting: &Setting,
        options: CompactOptions,
    ) -> Result<CompactionResult> {
        if let Some(name) = &options.provider {
            self.check_named(name, !setting.summarisers.is_empty()).await?;
        }
        let restart = setting.compaction.keep_recent_tokens.is_none();
        // An automatic compaction may commit first, and this one then has to build on it.
        for _ in 0..2 {
            let request = self.request(branch, setting, Reason::Manual, restart).await?;
            let plan = match Plan::new(branch.live().await?, Request { focus: options.instructions.clone(), ..request })
            {
                Ok(plan) => options.apply_to(plan)?,
                Err(skip) => return self.skipped(branch, setting, skip).await,
            };
            let result = branch
                .abortable(self.run(branch, setting, plan, Run { options: options.clone(), after: None }))
                .await?;
            if result.ending != Ending::Superseded || options.summary.is_some() {
                return Ok(result);
            }
        }
        Err(GatewayError::conflict("the session kept changing during the compaction", "try again"))
    }

    /// Revokes the compaction in force. Returns its id.
    pub async fn undo(&self, key: &SessionKey) -> Result<String> {
        let branch = Branch::current(self.session(key).await?).await?;
        let compaction = branch.live().await?.compaction.clone();
        let nothing = || GatewayError::conflict("no compaction is in force", "the model already sees the originals");
        let compaction = compaction.ok_or_else(nothing)?;
        if compaction.anchor_id.as_ref() == Some(&compaction.id) {
            let problem = "this transcript starts from that summary, and its originals are in the one before";
            return Err(GatewayError::conflict(problem, "restore the checkpoint instead"));
        }
        let mut undo = Entry::new(Marker::Undo { compaction_id: compaction.id.clone() });
        undo.anchor_id = compaction.anchor_id.clone();
        let freed = compaction.compaction().and_then(|made| made.tokens_before.checked_sub(made.tokens_after?));
        branch
            .commit(vec![undo], |row| row.context_tokens = row.context_tokens.map(|now| now + freed.unwrap_or(0)))
            .await?;
        Ok(compaction.id.clone())
    }

    /// Gathers what planning needs from the store and the workspace.
    pub(crate) async fn request(
        &self,
        branch: &Branch,
        setting: &Setting,
        reason: Reason,
        restart: bool,
    ) -> Result<Request> {
        let (row, pins) = (branch.row().await?, branch.live().await?.pins());
        let mut pinned = Vec::new();
        if !pins.is_empty() {
            pinned = branch.read(move |tree| pins.iter().filter_map(|id| tree.entry(id).transpose()).collect()).await?;
        }
        let key = &branch.session.key;
        Ok(Request {
            reason,
            budget: setting.budget(&row, true),
            settings: setting.compaction.clone(),
            session: session_info(key, &row.session_id, setting),
            focus: None,
            rules: self.workspace_rules(key, &setting.agent).await,
            pinned,
            restart,
        })
    }

    async fn skipped(&self, branch: &Branch, setting: &Setting, skip: Skip) -> Result<CompactionResult> {
        Ok(CompactionResult::unchanged(Prepared::as_it_is(branch, setting).await?.tokens(), Ending::Skipped(skip)))
    }

    /// The one function that compacts.
    pub(crate) async fn run(
        self: &Arc<Self>,
        branch: &Branch,
        setting: &Setting,
        mut plan: Plan,
        run: Run,
    ) -> Result<CompactionResult> {
        let (key, reason, tokens_before) = (&branch.session.key, plan.request().reason, plan.tokens_before());
        let mut log = (!run.options.preview).then(|| result::Log::start(self, key, reason, tokens_before));
        let is_foreign = plan.live().summary().is_some_and(|last| last.provenance.is_none());
        if (run.after.is_none() || is_foreign)
            && let Some(redo) = redo::originals(branch, &plan).await?
        {
            plan.redo(redo);
        }
        let model = SummaryModel::new(branch, setting, &setting.summarisers, Purpose::Summary).await?;
        let plugins_model = SummaryModel::new(branch, setting, &setting.summarisers, Purpose::Plugin).await?;
        // A summary serves every branch through its anchor, so its author may read no further.
        let horizon = if branch.follows_leaf() { plan.live().leaf.clone() } else { Some(plan.anchor()) };
        let scopes = self.scopes(branch, setting, Live::clone(plan.live()), horizon, plugins_model);

        let hooks: Vec<_> =
            self.plugins.hooks().iter().filter(|_| run.after.is_none()).map(|hook| scopes.bind(hook)).collect();
        let configured = setting.compaction.provider.as_ref().map(|name| self.provider_name(name));
        let author = match run.options.summary {
            Some(text) => Some(Author::Given(text, run.options.provider)),
            None => Author::named(self, run.options.provider.or(configured), &scopes).await,
        };
        let digest = Author::Digest(self, &scopes);
        let participants = Participants {
            hooks: hooks.iter().map(|hook| &**hook as &dyn Hook).collect(),
            provider: author.as_ref().map(|author| author as &dyn Provider),
            model: model.as_deref().map(|model| model as _),
            digest: &digest,
            after: run.after,
        };
        let (session, base) = (plan.request().session.clone(), plan.live().clone());
        let mut outcome = tersely_compaction::compact(plan, &participants).await;
        if let Some(draft) = outcome.draft.as_mut().ok().filter(|_| !branch.follows_leaf()) {
            scopes.confine(&mut draft.entry);
        }
        let mut result = CompactionResult::of(&outcome, tokens_before, run.options.preview);
        if run.options.preview {
            return Ok(result);
        }

        let mut changes = Changes::default();
        changes
            .entries
            .extend(outcome.pins.into_iter().map(|entry_id| Entry::new(Marker::Pin { entry_id, pinned: true })));
        if outcome.draft.is_ok() {
            scopes.tell(&self.plugins.extensions(), &session, &result.as_event(), &mut changes).await;
        }
        scopes.collect(&mut changes, &result.attempts);
        if !self.commit_compaction(branch, &base, outcome.draft.ok(), changes).await? && result.compacted {
            result = CompactionResult {
                attempts: result.attempts,
                ..CompactionResult::unchanged(tokens_before, Ending::Superseded)
            };
        }
        // A stand-in keeps its originals at hand, for the next compaction to redo.
        if result.compacted && !result.stand_in && setting.compaction.truncate_after_compaction {
            self.start_successor(branch).await?;
        }
        log.iter_mut().for_each(|log| log.complete(&result));
        Ok(result)
    }

    /// Stores the draft and what plugins wrote in one transaction. A draft is dropped if what it was
    /// built on has changed: the branch, the compaction in force or the pins.
    async fn commit_compaction(
        &self,
        branch: &Branch,
        base: &Live,
        draft: Option<Draft>,
        mut changes: Changes,
    ) -> Result<bool> {
        let mut locked = branch.lock().await?;
        let live = branch.live_in(&mut locked).await?;
        let compacts = draft.is_some();
        if let Some(Draft { entry, .. }) = draft {
            if !still_applies(&entry, base, &live) {
                return Ok(false);
            }
            let provenance = entry.compaction().and_then(|made| made.provenance.as_ref());
            locked.unannounced_compaction = provenance.is_some_and(|made| made.reason != Reason::Manual);
            if !branch.is_subagents {
                locked.row.compaction_count += 1;
                locked.row.context_tokens = entry.compaction().and_then(|made| made.tokens_after);
            }
            changes.entries.insert(0, entry);
        }
        if !changes.entries.is_empty() {
            let (_, pending) = branch.add(&mut locked, std::mem::take(&mut changes.entries));
            drop(locked);
            pending.await?;
        }
        self.write_files(changes).await;
        Ok(compacts)
    }

    pub(crate) fn emit(&self, event: Event) {
        // An error only means that no one is listening.
        let _ = self.events.send(event);
    }
}

fn still_applies(draft: &Entry, base: &Live, now: &Live) -> bool {
    let in_force = |live: &Live| live.compaction.as_ref().map(|entry| entry.id.clone());
    let has_anchor = now.tail.iter().any(|entry| Some(&entry.id) == draft.anchor_id.as_ref())
        || now.compaction.as_ref().is_some_and(|current| current.anchor_id == draft.anchor_id);
    has_anchor && in_force(base) == in_force(now) && base.pins() == now.pins()
}

pub(crate) fn session_info(key: &SessionKey, session_id: &str, setting: &Setting) -> SessionInfo {
    SessionInfo {
        key: key.to_string(),
        id: session_id.into(),
        model: setting.model.as_ref().map(|model| model.name().into()),
    }
}
