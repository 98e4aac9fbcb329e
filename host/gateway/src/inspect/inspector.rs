//! Answers what people ask about sessions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_engine::compact::CompactionResult;
use tersely_engine::context::Prepared;
use tersely_engine::history::History;
use tersely_engine::intake::Preamble;
use tersely_engine::request::{Demand, RequestSpec, ResolvedRequest};
use tersely_engine::runtime::Clock;
use tersely_engine::session::{Branch, Sessions};
use tersely_engine::settings::CurrentSettings;
use tersely_engine::{Result, SessionKey, SessionSummary};
use tersely_models::WindowSource;
use tersely_store::Row;
use tersely_transcript::{EntryId, Live};

use super::list::{SessionList, SessionQuery, list_sessions};
use super::losses::{LossQuery, Losses};
use super::timeline::Timeline;
use super::window::{Window, WindowQuery};

/// A session as its next request would find it.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionDetail {
    pub session: SessionSummary,
    pub model: Option<String>,
    pub tokens: u32,
    pub window: Option<u32>,
    /// `config`, `server`, `learned`, `catalogue` or `unknown`.
    pub window_source: String,
    pub threshold: Option<u32>,
    pub leaf_id: Option<EntryId>,
    /// The compaction in force.
    pub compaction_id: Option<EntryId>,
    pub pins: Vec<EntryId>,
    pub compacting: bool,
    /// The last automatic compaction, if it failed or was cancelled.
    pub last_failure: Option<CompactionResult>,
}

#[derive(Clone)]
pub struct Inspector {
    sessions: Sessions,
    history: History,
    settings: CurrentSettings,
    clock: Clock,
}

impl Inspector {
    pub(crate) fn new(sessions: Sessions, history: History, settings: CurrentSettings, clock: Clock) -> Self {
        Self { sessions, history, settings, clock }
    }

    pub async fn list(&self, query: SessionQuery) -> Result<SessionList> {
        list_sessions(self.sessions.stores(), query, self.clock.now()).await
    }

    pub async fn describe(&self, key: &SessionKey) -> Result<SessionDetail> {
        let (branch, row, live) = self.snapshot(key).await?;
        let settings = self.settings.get();
        let spec = RequestSpec {
            fixed: Preamble::of(&live).tokens(settings.agent(key.agent())),
            demand: Demand { client_threshold: row.client.client_threshold, ..Demand::default() },
            ..RequestSpec::default()
        };
        let request = ResolvedRequest::lenient(settings, key, &row, spec).await?;
        let tokens = Prepared::of(&branch, &request, &row, live.clone()).tokens();
        // The list reads the store, and is never to lag behind a row that has been shown.
        branch.session().store().settled().await;
        let jobs = branch.session().jobs();
        Ok(SessionDetail {
            // A client's system prompt and tools are not stored, so its last count is the better one.
            tokens: row.usage.context_tokens.filter(|_| branch.owner().dictates_requests()).unwrap_or(tokens),
            session: SessionSummary::new(key.to_string(), row),
            model: request.model_name().map(Into::into),
            window: request.window.size,
            window_source: source_name(request.window.source),
            threshold: request.limits.map(|limits| limits.threshold),
            leaf_id: live.leaf.clone(),
            compaction_id: live.compaction.as_ref().map(|entry| entry.id.clone()),
            pins: live.pins(),
            compacting: jobs.are_running(),
            last_failure: jobs.last_failure(),
        })
    }

    /// The session's next request as it stands, with the stored system prompt and tools.
    pub async fn window(&self, key: &SessionKey, query: WindowQuery) -> Result<Window> {
        let (branch, row, live) = self.snapshot(key).await?;
        Window::of(self.settings.get(), &branch, &row, live, query).await
    }

    /// Charts the newest entries of the present branch.
    pub async fn timeline(&self, key: &SessionKey) -> Result<Timeline> {
        let (store, transcript) = self.history.transcript(key, None).await?;
        let (mut timeline, is_counted) = Timeline::of(&*store, &transcript).await?;
        if !is_counted {
            timeline.end_at(self.describe(key).await?.tokens);
        }
        Ok(timeline)
    }

    /// Compares a summary with the newest of the originals that it stands for.
    pub async fn losses(&self, key: &SessionKey, query: LossQuery) -> Result<Losses> {
        let (store, transcript) = self.history.transcript(key, query.session_id()).await?;
        Losses::find(&*store, &transcript, query).await
    }

    async fn snapshot(&self, key: &SessionKey) -> Result<(Branch, Row, Arc<Live>)> {
        let mut locked = self.sessions.lock(key).await?;
        let branch = Branch::current(&locked);
        let live = branch.live_in(&mut locked).await?;
        Ok((branch, locked.row().clone(), live))
    }
}

pub(crate) fn source_name(source: WindowSource) -> String {
    serde_json::json!(source).as_str().unwrap_or_default().to_owned()
}
