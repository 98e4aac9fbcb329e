//! Gives each run of a scheduled job a session of its own, and logs the runs. The schedule is the caller's.
//!
//! A job's preferences are set on the session `cron:<job>`; a run's key is `cron:<job>:run:<id>`.

use serde::{Deserialize, Serialize};
use tersely_store::{LoggedRun, Row};

use crate::key::agent_id;
use crate::patch::preferences;
use crate::route::flat;
use crate::{Gateway, GatewayError, Result, SessionKey};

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
        SessionKey::parse(&format!("agent:{}:cron:{}", agent_id(agent), flat(id))).map(Self)
    }

    fn run_key(&self, id: &str) -> String {
        format!("{}:run:{id}", self.0)
    }

    fn describe(&self, LoggedRun { id, status, started_at, ended_at, summary }: LoggedRun) -> CronRun {
        CronRun { key: self.run_key(&id), run_id: id, status, started_at, ended_at, summary }
    }
}

/// What a new run keeps of its job's row: nothing that routes a message or raises its rights.
pub(crate) fn carried_over(job: &Row) -> Row {
    Row { label: job.label.clone(), display_name: job.display_name.clone(), ..preferences(job) }
}

impl Gateway {
    pub async fn start_run(&self, job: &CronJob) -> Result<CronRun> {
        let (id, name, now) = (uuid::Uuid::new_v4().to_string(), job.0.to_string(), self.now());
        let (base, run) = (self.session_slot(&job.0)?, self.session_slot(&SessionKey::parse(&job.run_key(&id))?)?);
        // Writing the job's row keeps maintenance from removing it while the job is in use.
        let kept = carried_over(&base.lock_or_create().await?.finish().await?.row);
        run.create(Row { parent_session_key: Some(name.clone()), ..kept }, None, Vec::new()).await?;
        Ok(job.describe(run.store.write(move |writer| writer.start_run(&name, &id, now)).await?))
    }

    pub async fn end_run(&self, job: &CronJob, id: String, ending: RunEnding) -> Result<CronRun> {
        let missing = GatewayError::NoSession(job.run_key(&id));
        let store = self.existing_store(job.0.agent())?.ok_or(missing.clone())?;
        let (name, now, keep) = (job.0.to_string(), self.now(), self.config().cron.run_log.keep_lines);
        let ended = store.write(move |writer| {
            let summary = ending.summary.as_ref().map(|text| &text[..text.floor_char_boundary(MAX_SUMMARY_BYTES)]);
            let run = writer.end_run(&name, &id, &format!("{:?}", ending.status).to_lowercase(), summary, now)?;
            writer.trim_runs(&name, keep).map(|()| run)
        });
        Ok(job.describe(ended.await?.ok_or(missing)?))
    }

    /// Newest first.
    pub async fn runs(&self, job: &CronJob, limit: u32) -> Result<Vec<CronRun>> {
        let Some(store) = self.existing_store(job.0.agent())? else { return Ok(Vec::new()) };
        let name = job.0.to_string();
        let runs = store.read(move |reader| reader.runs(&name, limit)).await?;
        Ok(runs.into_iter().map(|run| job.describe(run)).collect())
    }
}
