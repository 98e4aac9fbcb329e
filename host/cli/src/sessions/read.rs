//! The subcommands that only read.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use tersely_engine::lineage::{BranchEnd, Checkpoint};
use tersely_engine::{SessionKind, SessionSummary};
use tersely_formats::harness;
use tersely_gateway::inspect::{SessionDetail, SessionList};
use tersely_transcript::{Body, Entry, Origin};

use super::call::{Call, path, query};
use crate::client::Client;
use crate::output::{ago, count, print, print_table, warn};

const CELL_CHARS: usize = 48;
const LISTED: usize = 100;

#[derive(clap::Args, Default, PartialEq)]
pub struct ListArgs {
    /// Only this agent's sessions
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// The archived sessions instead of the others
    #[arg(long)]
    archived: bool,
    /// Only sessions that changed within this many minutes
    #[arg(long, value_name = "MINUTES")]
    active: Option<u32>,
    /// Only sessions with this text in their key or labels
    #[arg(long = "match", value_name = "TEXT")]
    text: Option<String>,
    /// Only sessions of this kind, such as direct, group, thread, cron or proxy
    #[arg(long, value_parser = kind)]
    kind: Option<String>,
    /// Only sessions on this channel
    #[arg(long)]
    channel: Option<String>,
    /// How many to list; 100 if unset
    #[arg(long, value_name = "N|all", value_parser = limit)]
    limit: Option<usize>,
}

#[derive(clap::Args)]
pub struct HistoryArgs {
    key: String,
    /// How many entries to print, at most 5000
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// End just before this entry
    #[arg(long, value_name = "ENTRY")]
    before: Option<String>,
    /// The entries of every branch, in the order written
    #[arg(long)]
    all: bool,
    /// Read one of the key's earlier transcripts
    #[arg(long, value_name = "ID")]
    session_id: Option<String>,
}

fn kind(text: &str) -> serde_json::Result<String> {
    let name = text.to_lowercase();
    SessionKind::deserialize(Value::from(name.as_str())).map(|_| name)
}

fn limit(text: &str) -> Result<usize, &'static str> {
    let number = if text.eq_ignore_ascii_case("all") { Some(usize::MAX) } else { text.parse().ok() };
    number.filter(|&number| number > 0).ok_or("expected a number above 0, or `all`")
}

impl ListArgs {
    async fn fetch(&self, client: &Client) -> Result<SessionList> {
        let (mut sessions, mut after, limit) = (Vec::new(), None, self.limit.unwrap_or(LISTED));
        loop {
            let parameters = query([
                ("agent", self.agent.clone()),
                ("archived", Some(self.archived.to_string())),
                ("activeMinutes", self.active.map(|minutes| minutes.to_string())),
                ("q", self.text.clone()),
                ("kind", self.kind.as_ref().map(|kind| kind.to_lowercase())),
                ("channel", self.channel.clone()),
                ("limit", Some((limit - sessions.len()).to_string())),
                ("after", after),
            ]);
            let mut page: SessionList = client.get(&format!("/v1/sessions?{parameters}")).await?;
            sessions.append(&mut page.sessions);
            if page.next.is_none() || sessions.len() >= limit {
                return Ok(SessionList { sessions, ..page });
            }
            after = page.next;
        }
    }
}

impl Call {
    pub(super) async fn list(&self, args: ListArgs) -> Result<()> {
        let list = Client::with(self.home.clone(), async |client| args.fetch(client).await).await?;
        list.errors.iter().for_each(warn);
        let line = |session: SessionSummary| {
            let (marks, SessionSummary { key, row, .. }) = (marks(&session), session);
            let label = row.labels.label.or(row.labels.display_name).or(row.labels.subject).unwrap_or_default();
            let tokens = row.usage.context_tokens.map(count).unwrap_or_default();
            vec![key, cell(&label), ago(row.updated_at), tokens, count(row.compactions.compaction_count), marks]
        };
        self.print(serde_json::to_value(list)?, |list: SessionList| {
            if list.sessions.is_empty() {
                return print("No sessions.");
            }
            let header = ["KEY", "LABEL", "UPDATED", "TOKENS", "COMPACTIONS", "STATE"];
            print_table(&header, list.sessions.into_iter().map(line))?;
            list.next.inspect(|_| eprintln!("There are more; `--limit all` lists them."));
            Ok(())
        })
    }

    pub(super) async fn show(&self, key: &str) -> Result<()> {
        self.print(self.get(&path(key)).await?, |detail: SessionDetail| {
            let (marks, SessionSummary { key, row, .. }) = (marks(&detail.session), detail.session);
            let window = detail.window.map(|window| format!(" of {} (from {})", count(window), detail.window_source));
            let used = row.usage.input_tokens.zip(row.usage.output_tokens);
            let lines = [
                ("Key", Some(key)),
                ("Transcript", Some(row.session_id)),
                ("Label", row.labels.label.or(row.labels.display_name).or(row.labels.subject)),
                ("State", Some(marks).filter(|marks| !marks.is_empty())),
                ("Channel", row.labels.provider),
                ("Parent", row.lineage.parent_session_key),
                ("Before reset", row.lineage.previous_session_id),
                ("Started", row.lineage.session_started_at.map(ago)),
                ("Updated", Some(ago(row.updated_at))),
                ("Model", detail.model),
                ("Thinking", row.preferences.thinking_level),
                ("Replies", row.preferences.send_policy.map(|policy| format!("{policy:?}").to_lowercase())),
                ("Context", Some(format!("{} tokens{}", count(detail.tokens), window.unwrap_or_default()))),
                ("Used", used.map(|(input, output)| format!("{} tokens in, {} out", count(input), count(output)))),
                (
                    "Compactions",
                    Some(
                        count(row.compactions.compaction_count) + if detail.compacting { ", one running" } else { "" },
                    ),
                ),
                ("Last failure", detail.last_failure.and_then(|failure| failure.reason)),
            ];
            lines
                .into_iter()
                .try_for_each(|(name, value)| value.map_or(Ok(()), |text| print(format!("{name:<13} {text}"))))
        })
    }

    pub(super) async fn history(&self, args: HistoryArgs) -> Result<()> {
        #[derive(Deserialize)]
        struct Page {
            entries: Vec<Entry>,
            next: Option<String>,
        }
        let HistoryArgs { key, limit, before, all, session_id } = args;
        let (limit, all) = (Some(limit.to_string()), Some(all.to_string()));
        let parameters = query([("limit", limit), ("before", before), ("all", all), ("sessionId", session_id)]);
        self.print(self.get(&format!("{}/history?{parameters}", path(&key))).await?, |page: Page| {
            page.next.inspect(|first| eprintln!("There are older entries; `--before {first}` prints them.\n"));
            page.entries.iter().filter_map(passage).try_for_each(print)
        })
    }

    pub(super) async fn branches(&self, key: &str) -> Result<()> {
        let line =
            |end: BranchEnd| vec![end.leaf_id, end.timestamp, flags([("active", end.active)]), cell(&end.preview)];
        self.table(key, "branches", &["LAST ENTRY", "TIME", "STATE", "LAST SAID"], line).await
    }

    pub(super) async fn checkpoints(&self, key: &str) -> Result<()> {
        let line = |made: Checkpoint| {
            let tokens = format!("{} → {}", count(made.tokens_before), made.tokens_after.map_or("?".into(), count));
            let state = flags([("active", made.active), ("undone", made.undone), ("stand-in", made.stand_in)]);
            vec![made.id, made.timestamp, made.provider.unwrap_or_default(), tokens, state]
        };
        self.table(key, "checkpoints", &["CHECKPOINT", "TIME", "PROVIDER", "TOKENS", "STATE"], line).await
    }

    /// Prints the list that is called `name` both in the path and in the answer.
    async fn table<T: serde::de::DeserializeOwned>(
        &self,
        key: &str,
        name: &str,
        header: &[&str],
        line: impl Fn(T) -> Vec<String>,
    ) -> Result<()> {
        self.print(self.get(&format!("{}/{name}", path(key))).await?, |mut answer: Value| {
            print_table(header, serde_json::from_value::<Vec<T>>(answer[name].take())?.into_iter().map(line))
        })
    }
}

/// A heading and indented text, so that no message can pass for a heading. None for bookkeeping.
fn passage(entry: &Entry) -> Option<String> {
    let (who, text) = match (&entry.body, entry.outgoing()) {
        (Body::Compaction(made), _) => ("compaction", made.summary.clone()),
        (Body::BranchSummary { summary, .. }, _) => ("branch summary", summary.clone()),
        (_, message) => {
            let message = message?;
            let who = match harness::origin(message) {
                Origin::Person => "user",
                Origin::Harness => "harness",
                Origin::Model => "assistant",
                Origin::Tool => "tool",
            };
            let calls = message.calls().map(|call| format!("\n→ {} {}", call.name, call.raw_arguments()));
            (who, std::iter::once(message.text().into_owned()).chain(calls).collect())
        }
    };
    let body: String = text.trim().lines().map(|line| format!("  {line}\n")).collect();
    Some(format!("{}  {}  {who}\n{body}", entry.id, entry.timestamp))
}

fn marks(session: &SessionSummary) -> String {
    flags([("pinned", session.pinned), ("unread", session.unread), ("archived", session.archived)])
}

fn flags<const N: usize>(flags: [(&str, bool); N]) -> String {
    flags.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect::<Vec<_>>().join(", ")
}

/// Someone's text on one short line.
fn cell(text: &str) -> String {
    console::truncate_str(&text.split_whitespace().collect::<Vec<_>>().join(" "), CELL_CHARS, "…").into_owned()
}
