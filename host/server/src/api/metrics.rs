//! The daemon's figures in Prometheus's text format. No label holds a session's key, so the series are few.

use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{Atomic, ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tersely_gateway::config::LiveConfig;
use tersely_gateway::status::StatusReporter;
use tersely_sandbox::Activity;

use crate::error::Result;

/// A counter of `/v1/status`, its metric, and what it counts.
const COUNTERS: [(&str, &str, &str); 7] = [
    ("turns", "turns", "Turns taken"),
    ("proxyRequests", "proxy_requests", "Requests to the proxy"),
    ("proxyUnmanaged", "proxy_unmanaged", "Requests that the proxy forwarded without managing their context"),
    ("compactions", "compactions", "Compactions stored"),
    ("compactionFailures", "compaction_failures", "Compactions that failed and stored nothing"),
    ("compactionStandIns", "compaction_stand_ins", "Summaries written in place of a failed or late provider"),
    ("compactionWaits", "compaction_waits", "Times that a request had to wait for a compaction"),
];

/// Report counters and gauges for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String, content_type = "text/plain")))]
pub(super) async fn metrics(
    State(reporter): State<StatusReporter>,
    State(live_config): State<LiveConfig>,
) -> Result<impl IntoResponse> {
    let (status, plugins) = (reporter.report().await?, live_config.plugins().reports());
    let mut registry = Registry::with_prefix("tersely");
    registry.register("build_info", "The running version", gauges("version", [(&status.version, 1)]));
    for (counter, name, help) in COUNTERS {
        registry.register(name, help, ConstCounter::new(status.counters.get(counter).copied().unwrap_or(0)));
    }

    let sessions = status.agents.iter().map(|agent| (&agent.id, agent.sessions.into()));
    registry.register("sessions", "Sessions stored", gauges("agent", sessions));
    let is_up = status.agents.iter().map(|agent| (&agent.id, agent.error.is_none().into()));
    registry.register("store_up", "Whether the agent's store can be read", gauges("agent", is_up));

    let is_up = plugins.iter().map(|plugin| (&plugin.id, plugin.fault.is_none().into()));
    registry.register("plugin_up", "0 if the plugin's file failed to load", gauges("plugin", is_up));
    let counts: [(_, _, Figure); 3] = [
        ("plugin_calls", "Calls to the plugin", |of| of.calls),
        ("plugin_failures", "Calls that failed or crashed", |of| of.failures),
        ("plugin_model_tokens", "Tokens of the plugin's calls to a model", |of| of.model_tokens),
    ];
    for (name, help, figure) in counts {
        let values = plugins.iter().map(|plugin| (&plugin.id, figure(&plugin.activity)));
        registry.register(name, help, counters("plugin", values));
    }
    let seconds = plugins.iter().map(|plugin| (&plugin.id, plugin.activity.total_ms / 1000.0));
    registry.register("plugin_seconds", "Time spent in the plugin's calls", counters("plugin", seconds));

    let mut page = String::new();
    prometheus_text::encode(&mut page, &registry).expect("a string takes any text");
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page))
}

type Figure = fn(&Activity) -> u64;
type Label = [(&'static str, String); 1];

fn gauges<'a>(label: &'static str, values: impl IntoIterator<Item = (&'a String, i64)>) -> Family<Label, Gauge> {
    let family = Family::<Label, Gauge>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name.clone())]).set(value);
    }
    family
}

fn counters<'a, N>(
    label: &'static str,
    values: impl IntoIterator<Item = (&'a String, N)>,
) -> Family<Label, Counter<N, AtomicU64>>
where
    AtomicU64: Atomic<N>,
{
    let family = Family::<Label, Counter<N, AtomicU64>>::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name.clone())]).inc_by(value);
    }
    family
}
