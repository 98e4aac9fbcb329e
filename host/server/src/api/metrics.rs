//! The daemon's figures in Prometheus's text format. No label holds a session's key, so the series are few.

use std::fmt::Display;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use crate::Shared;
use crate::error::Result;

/// A counter of `/v1/status`, its metric, and what it counts.
const COUNTERS: [(&str, &str, &str); 7] = [
    ("turns", "turns_total", "Turns taken."),
    ("proxyRequests", "proxy_requests_total", "Requests to the proxy."),
    ("proxyUnmanaged", "proxy_unmanaged_total", "Requests that the proxy forwarded without managing their context."),
    ("compactions", "compactions_total", "Compactions stored."),
    ("compactionFailures", "compaction_failures_total", "Compactions that failed and stored nothing."),
    ("compactionStandIns", "compaction_stand_ins_total", "Summaries written in place of a failed or late provider."),
    ("compactionWaits", "compaction_waits_total", "Times that a request had to wait for a compaction."),
];

#[derive(Default)]
struct Page(String);

impl Page {
    fn heading(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP tersely_{name} {help}\n# TYPE tersely_{name} {kind}\n");
    }

    fn single(&mut self, name: &str, help: &str, value: u64) {
        self.heading(name, help);
        self.0 += &format!("tersely_{name} {value}\n");
    }

    fn labelled<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl IntoIterator<Item = (&'a String, impl Display)>,
    ) {
        self.heading(name, help);
        for (text, value) in rows {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            self.0 += &format!("tersely_{name}{{{label}=\"{text}\"}} {value}\n");
        }
    }
}

/// Report counters and gauges for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String, content_type = "text/plain")))]
pub(super) async fn metrics(State(gateway): State<Shared>) -> Result<impl IntoResponse> {
    let (status, plugins, mut page) = (gateway.status().await?, gateway.plugin_reports(), Page::default());
    page.labelled("build_info", "The running version.", "version", [(&status.version, 1)]);
    for (counter, name, help) in COUNTERS {
        page.single(name, help, status.counters.get(counter).copied().unwrap_or(0));
    }

    let agents = || status.agents.iter();
    page.labelled("sessions", "Sessions stored.", "agent", agents().map(|agent| (&agent.id, agent.sessions)));
    let is_up = agents().map(|agent| (&agent.id, u8::from(agent.error.is_none())));
    page.labelled("store_up", "Whether the agent's store can be read.", "agent", is_up);

    let is_up = plugins.iter().map(|plugin| (&plugin.id, u8::from(plugin.fault.is_none())));
    page.labelled("plugin_up", "0 if the plugin's file failed to load.", "plugin", is_up);
    let activity = || plugins.iter().map(|plugin| (&plugin.id, &plugin.activity));
    page.labelled("plugin_calls_total", "Calls to the plugin.", "plugin", activity().map(|(id, of)| (id, of.calls)));
    let failures = activity().map(|(id, of)| (id, of.failures));
    page.labelled("plugin_failures_total", "Calls that failed or crashed.", "plugin", failures);
    let seconds = activity().map(|(id, of)| (id, of.total_ms / 1000.0));
    page.labelled("plugin_seconds_total", "Time spent in the plugin's calls.", "plugin", seconds);
    let tokens = activity().map(|(id, of)| (id, of.model_tokens));
    page.labelled("plugin_model_tokens_total", "Tokens of the plugin's calls to a model.", "plugin", tokens);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0))
}
