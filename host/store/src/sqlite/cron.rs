//! The log of scheduled jobs' runs. Times are milliseconds since the epoch.

use rusqlite::{OptionalExtension, params};

use super::connection::{Reader, Writer};
use crate::error::Result;
use crate::query::LoggedRun;

fn logged(row: &rusqlite::Row) -> rusqlite::Result<LoggedRun> {
    let (id, status, started_at, ended_at, summary) = row.try_into()?;
    Ok(LoggedRun { id, status, started_at, ended_at, summary })
}

impl Reader<'_> {
    /// Newest first.
    pub fn runs(&self, job: &str, limit: u32) -> Result<Vec<LoggedRun>> {
        let mut select = self.db.prepare_cached(
            "SELECT id, status, started_at, ended_at, summary FROM cron_runs WHERE job = ? ORDER BY rowid DESC LIMIT ?",
        )?;
        Ok(select.query_map(params![job, limit], logged)?.collect::<rusqlite::Result<_>>()?)
    }
}

impl Writer<'_> {
    pub fn start_run(&self, job: &str, id: &str, now: i64) -> Result<LoggedRun> {
        let mut insert = self.db.prepare_cached(
            "INSERT INTO cron_runs (job, id, status, started_at) VALUES (?, ?, 'running', ?)
             RETURNING id, status, started_at, ended_at, summary",
        )?;
        Ok(insert.query_row(params![job, id, now], logged)?)
    }

    /// `None` if the log has no such run.
    pub fn end_run(
        &self,
        job: &str,
        id: &str,
        status: &str,
        summary: Option<&str>,
        now: i64,
    ) -> Result<Option<LoggedRun>> {
        let mut update = self.db.prepare_cached(
            "UPDATE cron_runs SET status = ?, summary = ?, ended_at = ? WHERE job = ? AND id = ?
             RETURNING id, status, started_at, ended_at, summary",
        )?;
        Ok(update.query_row(params![status, summary, now, job, id], logged).optional()?)
    }

    /// Keeps the newest `keep` of a job's runs that have ended.
    pub fn trim_runs(&self, job: &str, keep: u32) -> Result<()> {
        let mut delete = self.db.prepare_cached(
            "DELETE FROM cron_runs WHERE rowid IN (
                 SELECT rowid FROM cron_runs WHERE job = ? AND status NOT IN ('running', 'lost')
                 ORDER BY rowid DESC LIMIT -1 OFFSET ?
             )",
        )?;
        Ok(delete.execute(params![job, keep]).map(drop)?)
    }

    /// A run that nobody has ended for `patience` is lost, and is forgotten after as long again.
    pub fn expire_runs(&self, now: i64, patience: i64) -> Result<()> {
        self.db.execute("DELETE FROM cron_runs WHERE status = 'lost' AND ended_at < ?", [now - patience])?;
        let lose = "UPDATE cron_runs SET status = 'lost', ended_at = ? WHERE status = 'running' AND started_at < ?";
        Ok(self.db.execute(lose, [now, now - patience]).map(drop)?)
    }
}
