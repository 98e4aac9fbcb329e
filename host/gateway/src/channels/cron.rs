//! Gives each run of a scheduled job a session of its own, and logs the runs. The schedule is the caller's.
//!
//! A job's preferences are set on the session `cron:<job>`; a run's key is `cron:<job>:run:<id>`.

use serde::{Deserialize, Serialize};
use tersely_engine::key::{agent_id, key_part};
use tersely_engine::runtime::Clock;
use tersely_engine::session::{Change, Sessions, row_for_run};
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_store::{LoggedRun, RunEnd};

use crate::config::LiveConfig;

const MAX_SUMMARY_BYTES: usize = 2000;

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CronRun {
    pub run_id: String,
    /// The run's session. Send its turns here.
    pub key: String,
    /// `running`, `ok`, `error`, `skipped`, or `lost` if nobody ended it within a day.
    pub status: String,
    pub started_at: i64,
    pub ended_at: Option<i64>,
    pub summary: Option<String>,
}

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunEnding {
    pub status: RunOutcome,
    /// What came of it, or what went wrong. The log keeps its first 2,000 bytes.
    pub summary: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RunOutcome {
    Ok,
    Error,
    Skipped,
}

/// One agent's scheduled job.
#[derive(Debug, Clone)]
pub struct CronJob(SessionKey);

impl CronJob {
    pub fn new(agent: &str, id: &str) -> Result<Self> {
        SessionKey::parse(&format!("agent:{}:cron:{}", agent_id(agent), key_part(id))).map(Self)
    }

    fn run_key(&self, id: &str) -> String {
        format!("{}:run:{id}", self.0)
    }

    fn describe(&self, LoggedRun { id, status, started_at, ended_at, summary }: LoggedRun) -> CronRun {
        CronRun { key: self.run_key(&id), run_id: id, status, started_at, ended_at, summary }
    }
}

impl RunOutcome {
    fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Clone)]
pub struct Cron {
    sessions: Sessions,
    config: LiveConfig,
    clock: Clock,
}

impl Cron {
    pub(crate) fn new(sessions: Sessions, config: LiveConfig, clock: Clock) -> Self {
        Self { sessions, config, clock }
    }

    pub async fn start_run(&self, job: &CronJob) -> Result<CronRun> {
        let (id, now) = (uuid::Uuid::new_v4().to_string(), self.clock.now());
        let run = self.sessions.slot(&SessionKey::parse(&job.run_key(&id))?).await?;
        // Writing the job's row keeps maintenance from removing it while the job is in use.
        let jobs_own = self.sessions.slot(&job.0).await?.lock_or_new().await?;
        let mut row = row_for_run(&jobs_own.finish(Change::edits(Vec::new())).await?.row);
        row.lineage.parent_session_key = Some(job.0.to_string());
        run.lock_or_new().await?.finish(Change::Create { row: row.into(), parent: None, entries: Vec::new() }).await?;
        Ok(job.describe(run.store().start_run(job.0.as_str(), &id, now).await?))
    }

    pub async fn end_run(&self, job: &CronJob, id: String, ending: RunEnding) -> Result<CronRun> {
        let missing = EngineError::NoSession(job.run_key(&id));
        let store = self.sessions.stores().existing(job.0.agent()).await?.ok_or(missing.clone())?;
        let summary = ending.summary.map(|text| text[..text.floor_char_boundary(MAX_SUMMARY_BYTES)].to_owned());
        let end = RunEnd { id, status: ending.status.as_str(), summary, now: self.clock.now() };
        let ended = store.end_run(job.0.as_str(), end, self.config.get().cron.run_log.keep_lines).await?;
        Ok(job.describe(ended.ok_or(missing)?))
    }

    /// Newest first.
    pub async fn runs(&self, job: &CronJob, limit: u32) -> Result<Vec<CronRun>> {
        let Some(store) = self.sessions.stores().existing(job.0.agent()).await? else { return Ok(Vec::new()) };
        Ok(store.runs(job.0.as_str(), limit).await?.into_iter().map(|run| job.describe(run)).collect())
    }
}
