//! Lists sessions, and reports on one or on the whole gateway.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use tersely_models::WindowSource;
use tersely_store::{ListPosition, ListQuery, Row};
use tersely_transcript::EntryId;

use crate::branch::Branch;
use crate::context::Prepared;
use crate::key::{DEFAULT_AGENT, agent_id};
use crate::route::channel_of;
use crate::turn::Setup;
use crate::{CompactionResult, Gateway, GatewayError, Result, SessionKey, SessionKind};

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 5000;

/// A session's key and row.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SessionSummary {
    pub key: String,
    pub kind: SessionKind,
    pub archived: bool,
    pub pinned: bool,
    pub unread: bool,
    #[serde(flatten)]
    pub row: Row,
}

impl SessionSummary {
    pub(crate) fn new(key: String, mut row: Row) -> Self {
        row.extra.retain(|name, _| !["key", "kind", "archived", "pinned", "unread"].contains(&name.as_str()));
        let read_early = row.last_read_at.zip(row.last_activity_at).is_some_and(|(read, active)| read < active);
        Self {
            kind: SessionKey::parse(&key).map(|key| key.kind()).unwrap_or_default(),
            key,
            archived: row.archived_at.is_some(),
            pinned: row.pinned_at.is_some(),
            unread: row.marked_unread_at.is_some() || read_early,
            row: Row { calibration: None, client_threshold: None, earlier_branches: Vec::new(), ..row },
        }
    }
}

/// A session as its next request would find it.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionDetail {
    pub session: SessionSummary,
    pub model: Option<String>,
    pub tokens: u32,
    pub window: Option<u32>,
    /// `config`, `server`, `learned`, `catalogue` or `unknown`.
    pub window_source: String,
    pub threshold: Option<u32>,
    pub leaf_id: Option<EntryId>,
    /// The compaction in force.
    pub compaction_id: Option<EntryId>,
    pub pins: Vec<EntryId>,
    pub compacting: bool,
    /// The last automatic compaction, if it failed or was cancelled.
    pub last_failure: Option<CompactionResult>,
}

#[derive(Debug, Clone, Default, Deserialize, utoipa::IntoParams)]
#[serde(rename_all = "camelCase", default)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// Only this agent's sessions.
    pub agent: Option<String>,
    /// The archived sessions instead of the others.
    pub archived: bool,
    /// At most 5000; 100 if unset.
    pub limit: Option<usize>,
    /// The last page's `next`.
    pub after: Option<String>,
    /// Text in the key, the label, the display name or the subject, in any letter case.
    pub q: Option<String>,
    #[param(inline)]
    pub kind: Option<SessionKind>,
    pub channel: Option<String>,
    /// Only sessions that changed within this many minutes.
    pub active_minutes: Option<u32>,
}

impl SessionQuery {
    fn admits(&self, key: &str, row: &Row, now: i64) -> bool {
        let parsed = || SessionKey::parse(key);
        let texts = [&row.label, &row.display_name, &row.subject].into_iter().flatten().map(String::as_str);
        let holds = |wanted: String| texts.chain([key]).any(|text| text.to_lowercase().contains(&wanted));
        self.active_minutes.is_none_or(|minutes| now - row.updated_at <= i64::from(minutes) * 60_000)
            && self.kind.is_none_or(|kind| parsed().is_ok_and(|key| key.kind() == kind))
            && self
                .channel
                .iter()
                .all(|name| parsed().is_ok_and(|key| name.eq_ignore_ascii_case(channel_of(&key, row))))
            && self.q.as_ref().map(|text| text.to_lowercase()).is_none_or(holds)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SessionList {
    /// Pinned first, then newest first.
    pub sessions: Vec<SessionSummary>,
    /// Null on the last page.
    pub next: Option<String>,
    /// Stores that could not be read, whose sessions are missing from the list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub daemon: bool,
    #[schema(value_type = String)]
    pub home: PathBuf,
    pub model: Option<String>,
    pub window: Option<u32>,
    pub window_source: String,
    /// Who is asked first for a summary.
    pub provider: String,
    pub agents: Vec<AgentStatus>,
    /// Since the start of the process.
    pub counters: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AgentStatus {
    pub id: String,
    #[schema(value_type = String)]
    pub store: PathBuf,
    pub sessions: u32,
    /// Why the store cannot be read, if it cannot.
    pub error: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub turns: AtomicU64,
    pub proxied: AtomicU64,
    /// Requests that the proxy forwarded without managing their context.
    pub unmanaged: AtomicU64,
    compactions: AtomicU64,
    failed_compactions: AtomicU64,
    stand_ins: AtomicU64,
    waits: AtomicU64,
}

impl Counters {
    pub fn count_compaction(&self, result: &CompactionResult) {
        self.compactions.fetch_add(result.compacted.into(), Relaxed);
        self.failed_compactions.fetch_add(result.failed().into(), Relaxed);
        self.stand_ins.fetch_add(result.stand_in.into(), Relaxed);
    }

    pub fn count_wait(&self) {
        self.waits.fetch_add(1, Relaxed);
    }

    fn read(&self) -> BTreeMap<String, u64> {
        let all = [
            ("turns", &self.turns),
            ("proxyRequests", &self.proxied),
            ("proxyUnmanaged", &self.unmanaged),
            ("compactions", &self.compactions),
            ("compactionFailures", &self.failed_compactions),
            ("compactionStandIns", &self.stand_ins),
            ("compactionWaits", &self.waits),
        ];
        all.into_iter().map(|(name, count)| (name.into(), count.load(Relaxed))).collect()
    }
}

impl Gateway {
    pub async fn status(&self) -> Result<Status> {
        let key = SessionKey::parse(DEFAULT_AGENT)?;
        let setting = self.setting(&key, self.model_of(&key, &Row::default(), None)?, 0, None).await?;
        let mut agents = Vec::new();
        for id in self.home.agents() {
            let count = async { Ok::<_, GatewayError>(self.store(&id)?.read(|reader| reader.session_count()).await?) };
            let (sessions, error) =
                count.await.map_or_else(|error| (0, Some(error.to_string())), |count| (count, None));
            agents.push(AgentStatus { store: self.home.store(&id), id, sessions, error });
        }
        let built_in =
            if setting.summarisers.is_empty() { tersely_compaction::DIGEST } else { tersely_compaction::STAGES };
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").into(),
            daemon: self.is_daemon(),
            home: self.home.path().into(),
            model: setting.model.as_ref().map(|model| model.name().into()),
            window: setting.window,
            window_source: source_name(setting.window_source),
            provider: setting.compaction.provider.clone().unwrap_or(built_in.into()),
            agents,
            counters: self.counters.read(),
        })
    }

    pub async fn sessions(&self, query: SessionQuery) -> Result<SessionList> {
        let limit = query.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
        let after = query.after.as_deref().map(position).transpose()?;
        let agents = query.agent.as_ref().map_or_else(|| self.home.agents(), |id| vec![agent_id(id)]);
        let (mut rows, mut errors, now) = (Vec::new(), Vec::new(), self.now());
        for agent in &agents {
            let page = ListQuery { archived: query.archived, after: after.clone(), limit: limit + 1 };
            let query = query.clone();
            let read = async {
                let Some(store) = self.existing_store(agent)? else { return Result::Ok(Vec::new()) };
                Ok(store.read(move |reader| reader.list_where(&page, |key, row| query.admits(key, row, now))).await?)
            };
            match read.await {
                Ok(found) => rows.extend(found),
                Err(error) if errors.len() + 1 == agents.len() => return Err(error),
                Err(error) => errors.push(format!("{error}; {}", error.hint())),
            }
        }
        rows.sort_by_cached_key(|(key, row)| std::cmp::Reverse(ListPosition::of(key, row)));
        let last = rows.get(limit).and(rows.get(limit - 1)).map(|(key, row)| ListPosition::of(key, row));
        Ok(SessionList {
            sessions: rows.into_iter().take(limit).map(|(key, row)| SessionSummary::new(key, row)).collect(),
            next: last.map(|last| format!("{}.{}.{}", last.pinned_at, last.updated_at, last.key)),
            errors,
        })
    }

    pub async fn describe(&self, key: &SessionKey) -> Result<SessionDetail> {
        let branch = Branch::current(self.session(key).await?).await?;
        let (row, live) = (branch.row().await?, branch.live().await?);
        let fixed = Setup::of(&live).tokens(self.config().agent(key.agent()));
        let mut setting = self.setting(key, self.model_of(key, &row, None).unwrap_or_default(), fixed, None).await?;
        setting.compact_before(row.client_threshold);
        let tokens = Prepared::as_it_is(&branch, &setting).await?.tokens();
        let jobs = branch.session.jobs.lock();
        Ok(SessionDetail {
            // The proxy's system prompt and tools are not stored, so its last count is the better one.
            tokens: row.context_tokens.filter(|_| key.is_proxy()).unwrap_or(tokens),
            session: SessionSummary::new(key.to_string(), row),
            model: setting.model.as_ref().map(|model| model.name().into()),
            window: setting.window,
            window_source: source_name(setting.window_source),
            threshold: setting.limits.map(|limits| limits.threshold),
            leaf_id: live.leaf.clone(),
            compaction_id: live.compaction.as_ref().map(|entry| entry.id.clone()),
            pins: live.pins(),
            compacting: jobs.is_running(),
            last_failure: jobs.last_failure.clone(),
        })
    }
}

fn source_name(source: WindowSource) -> String {
    format!("{source:?}").to_lowercase()
}

fn position(cursor: &str) -> Result<ListPosition> {
    let mut fields = cursor.splitn(3, '.');
    let mut parse = || {
        let (pinned_at, updated_at) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(ListPosition { pinned_at, updated_at, key: fields.next()?.into() })
    };
    parse().ok_or_else(|| GatewayError::invalid("`after` is not a cursor", "pass the `next` of the last page"))
}
