//! `tersely doctor`.

use anyhow::Result;
use serde_json::json;
use tersely_gateway::Home;
use tersely_gateway::doctor::{self, Finding, Level};

use crate::output::{hinted, print, print_json, spinner, warn};

#[derive(clap::Args)]
pub struct Args {
    /// Remove retired settings, and make the state private
    #[arg(long)]
    fix: bool,
    /// Call no model; otherwise each configured one gets a request of a few tokens
    #[arg(long)]
    offline: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let fixable = if args.fix { doctor::examine_files(&home) } else { Vec::new() };
    let fixes = fixable.iter().filter_map(|finding| finding.fix.as_ref());
    let fixed: Vec<_> = fixes.filter_map(|fix| fix.apply(&home).inspect_err(|error| warn(error)).ok()).collect();

    let working = spinner("Checking");
    let findings = doctor::examine(&home, args.offline).await;
    drop(working);
    if args.json {
        print_json(&json!({ "fixed": fixed, "findings": findings }))?;
    } else {
        fixed.iter().try_for_each(|done| print(format!("fixed    {done}")))?;
        findings.iter().try_for_each(|finding| print(line(finding)))?;
    }
    match findings.iter().filter(|finding| finding.level == Level::Error).count() {
        0 => Ok(()),
        errors => Err(hinted(format!("checks that failed: {errors}"), "follow each one's hint, and run this again")),
    }
}

fn line(Finding { area, level, message, hint, .. }: &Finding) -> String {
    let hint = hint.as_ref().map(|hint| format!("\n{:17}hint: {hint}", "")).unwrap_or_default();
    format!("{:9}{area:8}{message}{hint}", format!("{level:?}").to_lowercase())
}
