//! `tersely doctor`: checks the configuration, the files, the stores, the plugins and the models in use.
//!
//! Examining changes nothing and needs no lock, so it works beside a daemon and when none can
//! start. A finding may carry a fix, which is applied only on request.

mod config;
mod files;
mod finding;
mod services;

use anyhow::Result;
use clap::ValueEnum;
use serde_json::json;
use tersely_gateway::Home;
use tersely_gateway::config::Config;

use self::finding::{Finding, Fix, Level};
use crate::harness::{Harness, Installed};
use crate::output::{hinted, print, print_json, spinner, warn};
use crate::port::{self, Holder};
use crate::serve;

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
    let fixable = if args.fix { examine_files(&home) } else { Vec::new() };
    let fixes = fixable.iter().filter_map(|finding| finding.fix.as_ref());
    let fixed: Vec<_> = fixes.filter_map(|fix| fix.apply(&home).inspect_err(|error| warn(error)).ok()).collect();

    let working = spinner("Checking");
    let mut findings = examine(&home, args.offline).await;
    for &agent in Harness::value_variants() {
        let installed = agent.installed().filter(|installed| installed.home.path() == home.path());
        findings.extend(installed.map(|installed| examine_set_up(agent.name(), &installed)));
    }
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

fn examine_set_up(name: &str, Installed { program, home, address, .. }: &Installed) -> Finding {
    let finding = |level, message: String, hint| Finding {
        area: "agent",
        level,
        message: format!("{name}: {message}"),
        hint,
        fix: None,
    };
    let again = Some(format!("run `tersely setup {name}` again"));
    if !program.is_file() {
        return finding(Level::Error, format!("it starts {}, which is gone", program.display()), again);
    }
    let Some(called) = *address else { return finding(Level::Ok, "set up".into(), None) };
    if let Ok(Holder::Wrong(conflict)) = port::holder(home, called) {
        return finding(Level::Error, conflict.problem(), Some(conflict.hint(home)));
    }
    match Config::load(home).map(|config| serve::reachable((config.gateway.bind, config.gateway.port).into())) {
        Ok(configured) if configured != called => {
            finding(Level::Warning, format!("it calls {called}, but the configuration now has {configured}"), again)
        }
        _ => finding(Level::Ok, format!("set up to call {called}"), None),
    }
}

fn line(Finding { area, level, message, hint, .. }: &Finding) -> String {
    let hint = hint.as_ref().map(|hint| format!("\n{:17}hint: {hint}", "")).unwrap_or_default();
    format!("{:9}{area:8}{message}{hint}", format!("{level:?}").to_lowercase())
}

/// What can be told from the files alone. These are the findings that have fixes.
fn examine_files(home: &Home) -> Vec<Finding> {
    config::retired(home).into_iter().chain(files::exposed(home)).collect()
}

/// Unless `offline`, each model that the configuration names gets one request of a few tokens.
async fn examine(home: &Home, offline: bool) -> Vec<Finding> {
    let mut findings = examine_files(home);
    findings.extend(files::stores(home));
    match config::without_retired(home) {
        Ok(config) => findings.extend(services::examine(home, config, offline).await),
        Err(error) => findings.insert(0, Finding::error("config", &error)),
    }
    findings
}

impl Fix {
    /// Says what was done.
    fn apply(&self, home: &Home) -> tersely_engine::Result<String> {
        match self {
            Self::RemoveSettings { keys } => config::remove(home).map(|()| format!("removed {}", keys.join(", "))),
            Self::MakePrivate { path } => {
                files::make_private(path).map(|()| format!("made {} private", path.display()))
            }
        }
    }
}
