//! Compaction by hand, and what else an operator can say about one: undo it, or pin an entry for the next.

use std::sync::Arc;

use serde::Deserialize;
use tersely_compaction::{CompactionSettings, Plan};
use tersely_store::StoreError;
use tersely_transcript::{Entry, EntryId, Marker, Message, Reason, Role};

use super::authors::check_provider;
use super::entries::{opens_transcript, undo_of};
use super::options::CompactOptions;
use super::result::{CompactionResult, Ending};
use super::run::{Authors, Runner, skipped};
use crate::context::as_sent;
use crate::error::{EngineError, Result};
use crate::key::{DEFAULT_AGENT, SessionKey, agent_id};
use crate::request::{RequestSpec, ResolvedRequest, SizeBound};
use crate::session::{Branch, Change, RowEdit, Sessions};
use crate::settings::CurrentSettings;
use crate::tuning::STANDALONE_SUMMARY_BUDGET;

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SummaryRequest {
    /// As pi and OpenClaw store them, oldest first.
    #[schema(value_type = Vec<Object>)]
    pub messages: Vec<Message>,
    /// The summary of what came before them.
    pub previous_summary: Option<String>,
    /// What the summary should dwell on.
    pub instructions: Option<String>,
    /// In place of the configured one.
    pub provider: Option<String>,
    /// Whose settings apply; the default agent's if unset.
    pub agent: Option<String>,
}

#[derive(Clone)]
pub struct ManualCompactor {
    sessions: Sessions,
    settings: CurrentSettings,
    runner: Runner,
}

impl ManualCompactor {
    pub(crate) fn new(sessions: Sessions, settings: CurrentSettings, runner: Runner) -> Self {
        Self { sessions, settings, runner }
    }

    /// Compacts now. Unless `keepRecentTokens` is set, the context restarts from the summary alone.
    /// Dropping the future aborts it.
    pub async fn compact(&self, key: &SessionKey, options: CompactOptions) -> Result<CompactionResult> {
        let (branch, row) = self.sessions.current_branch(key).await?;
        let request = ResolvedRequest::for_session(self.settings.get(), key, &row, RequestSpec::default()).await?;
        self.compact_branch(&branch, &request, options).await
    }

    pub async fn compact_branch(
        &self,
        branch: &Branch,
        request: &Arc<ResolvedRequest>,
        options: CompactOptions,
    ) -> Result<CompactionResult> {
        if let Some(name) = &options.provider {
            check_provider(self.runner.registry(), name, !request.summary_models.is_empty()).await?;
        }
        let restart = request.compaction.keep_recent_tokens.is_none();
        // An automatic compaction may commit first, and this one then has to build on it.
        for _ in 0..2 {
            let mut wanted = self.runner.plan_request(branch, request, Reason::Manual, restart).await?;
            wanted.focus.clone_from(&options.instructions);
            let plan = match Plan::new(as_sent(branch.live().await?, request), wanted) {
                Ok(plan) => options.apply_to(plan)?,
                Err(skip) => return skipped(branch, request, skip).await,
            };
            let result = branch.abortable(self.runner.run(branch, request, plan, Authors::Usual(&options))).await?;
            if result.ending != Ending::Superseded || options.summary.is_some() {
                return Ok(result);
            }
        }
        Err(EngineError::conflict("the session kept changing during the compaction", "try again"))
    }

    /// Summarises messages for a program that keeps its own sessions, as OpenClaw does. Nothing is stored, and
    /// the result is that of a preview. Dropping the future aborts it.
    pub async fn summarize(&self, asked: SummaryRequest) -> Result<CompactionResult> {
        let SummaryRequest { messages, previous_summary, instructions, provider, agent } = asked;
        let key =
            SessionKey::parse(&format!("agent:{}:summarize", agent_id(agent.as_deref().unwrap_or(DEFAULT_AGENT))))?;
        let previous = previous_summary.filter(|text| !text.trim().is_empty()).map(|text| Message {
            role: Role::CompactionSummary,
            extra: [("summary".to_owned(), text.into())].into_iter().collect(),
            ..Message::default()
        });
        let locked = self.sessions.temporary(key.clone())?.lock_or_new().await?;
        let (branch, entries) =
            (Branch::current(&locked), previous.into_iter().chain(messages).map(Entry::new).collect());
        let row = locked.finish(Change::Append { entries, edits: Vec::new() }).await?.row;

        // The caller keeps a tail of its own, and has its own threshold.
        let settings = self.settings.get();
        let agents = CompactionSettings::clone(&settings.agent(key.agent()).compaction);
        let compaction = Some(Arc::new(CompactionSettings { keep_recent_tokens: None, threshold: None, ..agents }));
        let spec =
            RequestSpec { compaction, bound: SizeBound::Budget(STANDALONE_SUMMARY_BUDGET), ..RequestSpec::default() };
        let request = ResolvedRequest::for_session(settings, &key, &row, spec).await?;
        let options = CompactOptions { instructions, provider, preview: true, ..CompactOptions::default() };
        self.compact_branch(&branch, &request, options).await
    }

    /// Revokes the compaction in force. Returns its id.
    pub async fn undo(&self, key: &SessionKey) -> Result<EntryId> {
        let mut locked = self.sessions.lock(key).await?;
        let branch = Branch::current(&locked);
        let nothing = || EngineError::conflict("no compaction is in force", "the model already sees the originals");
        let compaction = branch.live_in(&mut locked).await?.compaction.clone().ok_or_else(nothing)?;
        if opens_transcript(&compaction) {
            let problem = "this transcript starts from that summary, and its originals are in the one before";
            return Err(EngineError::conflict(problem, "restore the checkpoint instead"));
        }
        let freed = compaction.compaction().and_then(|made| made.tokens_before.checked_sub(made.tokens_after?));
        let edits = Vec::from_iter(freed.map(RowEdit::ContextGrew));
        locked.finish(branch.addition(vec![undo_of(&compaction)], edits)).await?;
        Ok(compaction.id.clone())
    }

    /// Has every later summary quote an entry of the present branch, or stops that. Returns the pins.
    pub async fn pin(&self, key: &SessionKey, entry_id: EntryId, pinned: bool) -> Result<Vec<EntryId>> {
        let locked = self.sessions.lock(key).await?;
        let (branch, session_id, ids) = (Branch::current(&locked), &locked.row().session_id, [entry_id.clone()]);
        let (store, tips) = (locked.settled_store().await, Vec::from_iter(branch.tip(&locked)));
        // A summary can quote only what this transcript has.
        let is_said = store.entries(session_id, &ids).await?.pop().is_some_and(|entry| entry.outgoing().is_some());
        if !is_said || store.originals(session_id, &tips, &ids).await?.is_empty() {
            return Err(StoreError::NoEntry(entry_id).into());
        }
        locked.finish(branch.addition(vec![Entry::new(Marker::Pin { entry_id, pinned })], Vec::new())).await?;
        Ok(branch.live().await?.pins())
    }
}
