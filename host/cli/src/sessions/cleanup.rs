//! `tersely sessions cleanup`.

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::Value;
use tersely_gateway::config::MaintenanceMode;
use tersely_gateway::upkeep::{Action, Cleanup, CleanupOptions, StoreCleanup, Verb};

use super::call::Call;
use crate::output::{count, hinted, print, print_table, warn};
use crate::transfer::with_bar;

/// Of one store's actions; `--json` has them all.
const SHOWN: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// Report what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Act even if `session.maintenance.mode` is `warn`
    #[arg(long, conflicts_with = "dry_run")]
    enforce: bool,
    /// Only this agent's store
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Leave this session alone
    #[arg(long, value_name = "KEY")]
    active_key: Option<String>,
}

impl Call {
    pub(super) async fn cleanup(&self, Args { dry_run, enforce, agent, active_key }: Args) -> Result<()> {
        let options = CleanupOptions { agent, dry_run, enforce, active_key };
        let answer: Value = with_bar(self.home.clone(), "Cleaning up", "/v1/cleanup", &options).await?;
        let done: Cleanup = serde_json::from_value(answer.clone())?;
        self.print(answer, |_: Value| {
            done.stores.iter().try_for_each(describe)?;
            match (done.dry_run, done.mode) {
                (true, MaintenanceMode::Warn) => print("Nothing was changed. The mode is `warn`; `--enforce` acts."),
                (true, MaintenanceMode::Enforce) => print("This was a dry run; nothing was changed."),
                (false, _) if done.stores.is_empty() => print("No sessions."),
                (false, _) => Ok(()),
            }
        })?;
        let mut errors = Vec::new();
        for StoreCleanup { agent_id, warnings, errors: own, .. } in &done.stores {
            warnings.iter().for_each(|warning| warn(format!("agent {agent_id}: {warning}")));
            errors.extend(own.iter().map(|error| format!("agent {agent_id}: {error}")));
        }
        if errors.is_empty() { Ok(()) } else { Err(hinted(errors.join("\n"), "mend the cause, and run it again")) }
    }
}

fn describe(store: &StoreCleanup) -> Result<()> {
    let line = |Action { action, reason, key, files }: &Action| {
        let verb = match action {
            Verb::Archive => "archive",
            Verb::Delete => "delete",
            Verb::DeleteTranscript => "delete an earlier transcript",
            Verb::RemoveFile => "remove",
        };
        let names: Vec<_> = files.iter().filter_map(|file| file.file_name()?.to_str()).collect();
        vec![verb.into(), key.clone().unwrap_or_default(), reason.name(), names.join("\n")]
    };
    if !store.actions.is_empty() {
        print_table(&["ACTION", "KEY", "LIMIT", "ARCHIVE FILE"], store.actions.iter().take(SHOWN).map(line))?;
    }
    if store.actions.len() > SHOWN {
        print(format!("and {} more; `--json` lists them all", count((store.actions.len() - SHOWN) as u64)))?;
    }
    let [before, after] = [store.before_count, store.after_count].map(|number| count(number as u64));
    let [from, to] = [store.bytes_before, store.bytes_after].map(HumanBytes);
    print(format!("Agent {}: {before} → {after} listed sessions, {from} → {to} on disk", store.agent_id))
}
