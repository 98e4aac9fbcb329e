//! The memory flush: once before each compaction, a silent call saves what should outlast the session.
//!
//! It works on a copy of the context and runs beside the conversation, so its prompt is never
//! stored, its answer is never delivered, and its failure harms no turn.

use std::sync::Arc;

use tersely_compaction::{Model, Prompt, recount};
use tersely_models::Purpose;
use tersely_transcript::{Live, fence};
use tokio::task::JoinHandle;

use super::model::SummaryModel;
use crate::error::Result;
use crate::request::{Flush, ResolvedRequest};
use crate::runtime::{Clock, Tasks};
use crate::session::{Branch, Change, RowEdit};
use crate::settings::WorkspaceAccess;
use crate::silent::deliverable;
use crate::tuning::{FLUSH_INPUT_EIGHTHS, INSERT_FRACTION, MAX_FLUSH_NOTES};
use crate::workspace::Workspace;

const SYSTEM: &str = include_str!("../../prompts/flush-system.md");
const PROMPT: &str = include_str!("../../prompts/flush.md");

#[derive(Clone)]
pub(crate) struct Flusher {
    pub tasks: Tasks,
    pub clock: Clock,
}

impl Flusher {
    /// Starts this cycle's flush, unless it has been done.
    pub async fn start(
        &self,
        branch: &Branch,
        request: &Arc<ResolvedRequest>,
        live: &Arc<Live>,
    ) -> Result<Option<JoinHandle<()>>> {
        if request.flush == Flush::Never || !request.compaction.memory_flush.enabled {
            return Ok(None);
        }
        let mut locked = branch.lock().await?;
        let cycle = locked.row().compactions.compaction_count;
        if locked.row().compactions.memory_flush_compaction_count == Some(cycle) {
            return Ok(None);
        }
        if let Some(reason) = reason_to_skip(request) {
            let noted = locked.row().compactions.memory_flush.as_ref();
            if !noted.is_some_and(|noted| noted["compactionCount"] == cycle && noted["reason"] == reason) {
                locked.commit(Change::edit(RowEdit::FlushSkipped { reason }))?;
            }
            return Ok(None);
        }
        locked.commit(Change::edit(RowEdit::FlushStarted))?;
        let (clock, branch, request, live) = (self.clock.clone(), branch.clone(), request.clone(), live.clone());
        Ok(Some(self.tasks.spawn(async move {
            let flushed = branch.abortable(async { Ok(flush(&branch, &request, &live, &clock).await) }).await;
            let failure = flushed.unwrap_or_else(|aborted| Err(aborted.to_string())).err();
            // If the session has been reset meanwhile, there is no cycle to note this in.
            let _ = branch.add(Vec::new(), vec![RowEdit::FlushEnded { cycle, failure }]).await;
        })))
    }
}

fn reason_to_skip(request: &ResolvedRequest) -> Option<&'static str> {
    if request.flush == Flush::Heartbeat {
        return Some("the turn is a heartbeat");
    }
    (request.agent.workspace_access != WorkspaceAccess::Rw).then_some("the workspace is not writable")
}

async fn flush(
    branch: &Branch,
    request: &ResolvedRequest,
    live: &Live,
    clock: &Clock,
) -> std::result::Result<(), String> {
    let settings = &request.compaction.memory_flush;
    let target = match &settings.model {
        Some(name) => Some(request.settings.models.target(name).map_err(|error| error.to_string())?),
        None => request.model.clone(),
    };
    let model = SummaryModel::new(branch, request, target.as_slice(), Purpose::Flush).await;
    let model = model.map_err(|error| error.to_string())?.ok_or("there is no model")?;
    let max_tokens = MAX_FLUSH_NOTES.min(model.window() / INSERT_FRACTION);
    let material = fence("conversation", &recount(&live.tail, model.window() / 8 * FLUSH_INPUT_EIGHTHS));
    let prompt = Prompt {
        system: [SYSTEM, settings.system_prompt.as_deref().unwrap_or_default()].concat(),
        user: format!("{material}\n\n{}", settings.prompt.as_deref().unwrap_or(PROMPT)),
        max_tokens,
    };
    let answer = model.complete(prompt).await.map_err(|failure| failure.to_string())?;
    let Some(notes) = deliverable(&answer.text) else { return Ok(()) };
    Workspace::of(request, branch.key()).add_notes(branch.key(), &notes, clock.now()).map_err(|error| error.to_string())
}
