//! `tersely plugin list` and `inspect`. A running daemon is asked, since only it knows what has been called.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tersely_gateway::Home;
use tersely_gateway::config::Config;
use tersely_sandbox::{Export, LogLine, PluginReport, Problem, Source};

use super::load::{Target, explained, load};
use super::text::{indented, joined};
use crate::client::Client;
use crate::output::{print, print_json, print_table, warn};

#[derive(Debug, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, Deserialize)]
struct Listing {
    plugins: Vec<PluginReport>,
}

async fn reports(home: &Home) -> Result<Vec<PluginReport>> {
    let mut plugins = Client::with(home.clone(), async |client| {
        let Listing { plugins } = client.get("/v1/plugins").await?;
        // Without a daemon, the plugins have just been loaded here and their faults shown.
        let faults = plugins.iter().filter_map(|report| report.fault.as_ref()).filter(|_| client.daemon().is_some());
        faults.for_each(|fault| warn(explain(fault)));
        Ok(plugins)
    })
    .await?;
    // A bundled plugin is loaded on first use, and until then says nothing of itself.
    for unused in plugins.iter_mut().filter(|report| report.path.is_none() && report.exports.is_empty()) {
        let (source, settings) = (Source::Bundled(unused.id.clone()), Config::load(home).unwrap_or_default().plugins);
        *unused = load(source, &settings, home).await.map_err(explained)?.report();
    }
    Ok(plugins)
}

pub async fn list(format: &Format, home: &Home) -> Result<()> {
    let plugins = reports(home).await?;
    if format.json {
        return print_json(&Listing { plugins });
    }
    let rows = plugins.iter().map(|report| {
        let PluginReport { id, version, exports, allow, activity, .. } = report;
        let (calls, failures) = (activity.calls.to_string(), activity.failures.to_string());
        vec![id.clone(), version.clone(), Export::list(exports), joined(allow), calls, failures, status(report)]
    });
    print_table(&["ID", "VERSION", "EXPORTS", "GRANTS", "CALLS", "FAILED", "STATUS"], rows)
}

pub async fn inspect(target: &Target, format: &Format, home: &Home) -> Result<()> {
    // An author often has a folder of the same name, but asks after the plugin that is running.
    let installed = if target.may_be_id() { reports(home).await? } else { Vec::new() };
    let report = match installed.into_iter().rfind(|report| report.id == target.plugin && !report.exports.is_empty()) {
        Some(report) => report,
        None => target.load(home).await?.report(),
    };
    if format.json {
        return print_json(&report);
    }
    let activity = &report.activity;
    let mut fields = vec![
        ("file", report.path.as_ref().map_or("bundled".into(), |path| path.display().to_string())),
        ("exports", Export::list(&report.exports)),
        ("needs", joined(&report.needs)),
        ("granted", joined(&report.allow)),
        ("status", status(&report)),
    ];
    if activity.calls > 0 {
        let (mean, max) = (activity.total_ms / activity.calls as f64, activity.max_ms);
        fields.push(("calls", format!("{}, of which {} failed", activity.calls, activity.failures)));
        fields.push(("time", format!("{mean:.1} ms on average, {max:.1} ms at most")));
        fields.push(("model", format!("{} tokens", activity.model_tokens)));
    }
    print(format!("{} {}: {}", report.id, report.version, report.label))?;
    fields.iter().try_for_each(|(name, value)| print(format!("  {name:<9}{value}")))?;
    print_activity(&report)
}

/// The recent errors and the log, if there are any.
pub fn print_activity(report: &PluginReport) -> Result<()> {
    let errors = report.activity.errors.iter().map(|problem| indented(&explain(problem), 2));
    let log = report.activity.logs.iter().map(|LogLine { level, message }| {
        format!("  {:<6}{}", format!("{level:?}").to_lowercase(), indented(message, 8).trim_start())
    });
    for (title, lines) in [("Errors", errors.collect::<Vec<_>>()), ("Log", log.collect())] {
        if !lines.is_empty() {
            print(format!("\n{title}:\n{}", lines.join("\n")))?;
        }
    }
    Ok(())
}

fn explain(Problem { message, hint }: &Problem) -> String {
    format!("{message}{}", hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default())
}

fn status(report: &PluginReport) -> String {
    let missing = report.missing();
    match (&report.fault, report.exports.is_empty()) {
        _ if !report.enabled => "disabled".into(),
        (Some(_), true) => "not loaded".into(),
        (Some(_), false) => "running an older version".into(),
        (None, _) if !missing.is_empty() => format!("lacks {}", joined(&missing)),
        (None, _) => "ok".into(),
    }
}
