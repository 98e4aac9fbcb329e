//! Runs of scheduled jobs.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tersely_gateway::channels::{Cron, CronJob, CronRun, RunEnding};
use utoipa::{IntoParams, ToSchema};

use crate::error::Result;
use crate::extract::{Body, Params, Query};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct JobParam {
    agent: String,
    job: String,
}

impl JobParam {
    fn job(&self) -> Result<CronJob> {
        Ok(CronJob::new(&self.agent, &self.job)?)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct RunParam {
    run: String,
}

/// Start a run, in a new session that has only the job's preferences.
#[utoipa::path(post, path = "/v1/agents/{agent}/cron/{job}/runs", params(JobParam), responses((status = OK, body = CronRun)))]
pub(super) async fn start_run(State(cron): State<Cron>, Params(path): Params<JobParam>) -> Result<Json<CronRun>> {
    Ok(Json(cron.start_run(&path.job()?).await?))
}

/// Log how a run ended.
#[utoipa::path(patch, path = "/v1/agents/{agent}/cron/{job}/runs/{run}", params(JobParam, RunParam), request_body = RunEnding, responses((status = OK, body = CronRun)))]
pub(super) async fn end_run(
    State(cron): State<Cron>,
    Params(path): Params<JobParam>,
    Params(RunParam { run }): Params<RunParam>,
    Body(ending): Body<RunEnding>,
) -> Result<Json<CronRun>> {
    Ok(Json(cron.end_run(&path.job()?, run, ending).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RunsQuery {
    /// 50 if unset.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct CronRuns {
    runs: Vec<CronRun>,
}

/// List a job's runs, newest first.
#[utoipa::path(get, path = "/v1/agents/{agent}/cron/{job}/runs", params(JobParam, RunsQuery), responses((status = OK, body = CronRuns)))]
pub(super) async fn runs(
    State(cron): State<Cron>,
    Params(path): Params<JobParam>,
    Query(query): Query<RunsQuery>,
) -> Result<Json<CronRuns>> {
    Ok(Json(CronRuns { runs: cron.runs(&path.job()?, query.limit.unwrap_or(50)).await? }))
}
