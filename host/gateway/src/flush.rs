//! The memory flush: once before each compaction, a silent call saves what should outlast the session.
//!
//! It works on a copy of the context and runs beside the conversation, so its prompt is never
//! stored, its answer is never delivered, and its failure harms no turn.

use std::sync::Arc;

use serde_json::json;
use tersely_compaction::{Model, Prompt, recount};
use tersely_models::Purpose;
use tersely_store::Row;
use tersely_transcript::{Live, fence};
use tokio::task::JoinHandle;

use crate::branch::Branch;
use crate::compact::SummaryModel;
use crate::config::WorkspaceAccess;
use crate::setting::Setting;
use crate::turn::silent;
use crate::{Gateway, Result};

const SYSTEM: &str = include_str!("../prompts/flush-system.md");
const PROMPT: &str = include_str!("../prompts/flush.md");
const MAX_NOTES: u32 = 2000;
/// After this many failures, the cycle goes without a flush.
const MAX_FAILURES: u64 = 3;

/// Whether a request may start the flush.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flush {
    /// It is not a turn, and another program's agent has a memory of its own.
    Never,
    Heartbeat,
    Due,
}

impl Gateway {
    /// Starts this cycle's flush, unless it has been done.
    pub(crate) async fn start_flush(
        self: &Arc<Self>,
        branch: &Branch,
        setting: &Setting,
        live: &Arc<Live>,
    ) -> Result<Option<JoinHandle<()>>> {
        if setting.flush == Flush::Never || !setting.compaction.memory_flush.enabled {
            return Ok(None);
        }
        let mut locked = branch.lock().await?;
        let cycle = locked.row.compaction_count;
        if locked.row.memory_flush_compaction_count == Some(cycle) {
            return Ok(None);
        }
        let is_writable = setting.agent.workspace_access == WorkspaceAccess::Rw;
        if setting.flush == Flush::Heartbeat || !is_writable {
            let reason = if setting.flush == Flush::Heartbeat {
                "the turn is a heartbeat"
            } else {
                "the workspace is not writable"
            };
            // The turn's own write stores it.
            locked.row.memory_flush = Some(json!({ "kind": "skipped", "compactionCount": cycle, "reason": reason }));
            return Ok(None);
        }
        locked.row.memory_flush_compaction_count = Some(cycle);
        let (gateway, branch, setting, live) = (self.clone(), branch.clone(), setting.clone(), live.clone());
        Ok(Some(self.tasks.spawn(async move {
            let flushed = branch.abortable(async { Ok(gateway.flush(&branch, &setting, &live).await) }).await;
            let outcome = flushed.unwrap_or_else(|aborted| Err(aborted.to_string()));
            // If the session has been reset meanwhile, there is no cycle to note this in.
            let _ = branch.commit(Vec::new(), |row| note(row, cycle, outcome, gateway.now())).await;
        })))
    }

    async fn flush(&self, branch: &Branch, setting: &Setting, live: &Live) -> std::result::Result<(), String> {
        let settings = &setting.compaction.memory_flush;
        let target = match &settings.model {
            Some(name) => Some(setting.models.target(name).map_err(|error| error.to_string())?),
            None => setting.model.clone(),
        };
        let model = SummaryModel::new(branch, setting, target.as_slice(), Purpose::Flush).await;
        let model = model.map_err(|error| error.to_string())?.ok_or("there is no model")?;
        let max_tokens = MAX_NOTES.min(model.window() / 8);
        let material = fence("conversation", &recount(&live.tail, model.window() / 8 * 5));
        let prompt = Prompt {
            system: [SYSTEM, settings.system_prompt.as_deref().unwrap_or_default()].concat(),
            user: format!("{material}\n\n{}", settings.prompt.as_deref().unwrap_or(PROMPT)),
            max_tokens,
        };
        let answer = model.complete(prompt).await.map_err(|failure| failure.to_string())?;
        let Some(notes) = silent::deliverable(&answer.text) else { return Ok(()) };
        self.add_notes(&branch.session.key, &setting.agent, &notes).map_err(|error| error.to_string())
    }
}

fn note(row: &mut Row, cycle: u32, outcome: std::result::Result<(), String>, now: i64) {
    let Err(reason) = outcome else {
        row.memory_flush_at = Some(now);
        row.memory_flush = Some(json!({ "kind": "succeeded", "compactionCount": cycle }));
        return;
    };
    let last = row.memory_flush.as_ref().filter(|last| last["compactionCount"] == cycle);
    let failures = last.and_then(|last| last["failureCount"].as_u64()).unwrap_or(0) + 1;
    row.memory_flush =
        Some(json!({ "kind": "failed", "compactionCount": cycle, "failureCount": failures, "reason": reason }));
    if failures < MAX_FAILURES && row.memory_flush_compaction_count == Some(cycle) {
        row.memory_flush_compaction_count = None;
    }
}
