//! Loads the plugins and tries the models, as a daemon with this configuration would.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use tersely_engine::{EngineError, Result};
use tersely_formats::wire::Request;
use tersely_gateway::config::Config;
use tersely_gateway::{Gateway, Home};
use tersely_models::Models;
use tersely_sandbox::PluginReport;
use tersely_transcript::Message;

use super::finding::{Finding, Level};

/// Long enough for a local server to load a model.
const PATIENCE: Duration = Duration::from_secs(60);
/// The least that OpenAI's Responses API takes.
const REPLY_TOKENS: u32 = 16;

pub(super) async fn examine(home: &Home, config: Config, offline: bool) -> Vec<Finding> {
    let gateway = match Gateway::open(home.clone(), config, tersely_gateway::Role::Scratch).await {
        Ok(gateway) => gateway,
        Err(error) => return vec![Finding::error("config", &error)],
    };
    let (config, models) = (gateway.config.get(), gateway.config.engine_settings().models.clone());
    let state = if home.config().exists() { "valid" } else { "not there, so the defaults apply" };
    let mut findings = vec![match gateway.config.check_current().await {
        Ok(()) => Finding::ok("config", state.into()).about(home.config().display()),
        Err(error) => Finding::error("config", &error.into()),
    }];
    findings.extend(
        gateway
            .config
            .plugins()
            .reports()
            .iter()
            .filter(|report| report.enabled)
            .map(|report| plugin(report).about(&report.id)),
    );

    let named = config.all_agents().flat_map(|agent| agent.named_models()).map(|(_, name)| name);
    let names: BTreeSet<_> = named.filter(|name| !offline && models.target(name).is_ok()).collect();
    let tried = names.into_iter().map(async |name| {
        model(&models, name).await.unwrap_or_else(|error| Finding::error("model", &error)).about(name)
    });
    findings.extend(join_all(tried).await);
    findings
}

fn plugin(report: &PluginReport) -> Finding {
    let missing: Vec<_> = report.missing().iter().map(ToString::to_string).collect();
    match &report.fault {
        Some(fault) => {
            Finding { level: Level::Error, hint: fault.hint.clone(), ..Finding::ok("plugin", fault.message.clone()) }
        }
        None if report.path.is_none() => Finding::ok("plugin", "bundled".into()),
        None if missing.is_empty() => Finding::ok("plugin", "loads".into()),
        None => {
            let hint = format!("add it to `plugins.entries.{}.allow`, if you trust the plugin", report.id);
            Finding::warning("plugin", format!("it asks for {}, which is not granted", missing.join(", ")), hint)
        }
    }
}

async fn model(models: &Models, name: &str) -> Result<Finding> {
    let target = models.target(name)?;
    let messages = vec![Message::user("Say OK.").into()];
    let request = Request { messages, max_tokens: Some(REPLY_TOKENS), ..Request::default() };
    let silent = |_| EngineError::invalid(format!("no answer in {} s", PATIENCE.as_secs()), "check its `baseUrl`");
    tokio::time::timeout(PATIENCE, models.complete(&target, request, &mut drop)).await.map_err(silent)??;
    Ok(match models.limits(&target).await.window {
        Some(window) => Finding::ok("model", format!("answers; window: {window} tokens")),
        None => {
            let hint = "set its `contextWindow`; until then, only an overflow starts a compaction";
            Finding::warning("model", "answers, but its window is unknown".into(), hint)
        }
    })
}
