//! Lists sessions across the agents' stores.

use serde::{Deserialize, Serialize};
use tersely_engine::key::agent_id;
use tersely_engine::session::Stores;
use tersely_engine::{EngineError, Result, SessionKey, SessionKind, SessionSummary};
use tersely_store::{ListPosition, ListQuery, Row};

use crate::tuning::FILTER_BATCH;

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 5000;

#[derive(Debug, Clone, Default, Deserialize, utoipa::IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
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
    fn has_filter(&self) -> bool {
        self.q.is_some() || self.kind.is_some() || self.channel.is_some() || self.active_minutes.is_some()
    }

    fn admits(&self, key: &str, row: &Row, now: i64) -> bool {
        let parsed = || SessionKey::parse(key);
        let texts = [&row.labels.label, &row.labels.display_name, &row.labels.subject]
            .into_iter()
            .flatten()
            .map(String::as_str);
        let holds = |wanted: String| texts.chain([key]).any(|text| text.to_lowercase().contains(&wanted));
        self.active_minutes.is_none_or(|minutes| now - row.updated_at <= i64::from(minutes) * 60_000)
            && self.kind.is_none_or(|kind| parsed().is_ok_and(|key| key.kind() == kind))
            && self.channel.iter().all(|name| parsed().is_ok_and(|key| name.eq_ignore_ascii_case(key.channel(row))))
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

pub(super) async fn list_sessions(stores: &Stores, query: SessionQuery, now: i64) -> Result<SessionList> {
    let limit = query.limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE);
    let after = query.after.as_deref().map(position).transpose()?;
    let agents = query.agent.as_ref().map_or_else(|| stores.agents(), |id| vec![agent_id(id)]);
    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for agent in &agents {
        // One more tells whether there is another page.
        match admitted_rows(stores, agent, &query, after.clone(), limit + 1, now).await {
            Ok(found) => rows.extend(found),
            Err(error) if errors.len() + 1 == agents.len() => return Err(error),
            Err(error) => errors.push(format!("{error}; {}", error.hint())),
        }
    }
    if agents.len() > 1 {
        rows.sort_by_cached_key(|(key, row)| std::cmp::Reverse(ListPosition::of(key, row)));
    }
    let last = rows.get(limit).and(rows.get(limit - 1)).map(|(key, row)| ListPosition::of(key, row));
    Ok(SessionList {
        sessions: rows.into_iter().take(limit).map(|(key, row)| SessionSummary::new(key, row)).collect(),
        next: last.map(|last| format!("{}.{}.{}", last.pinned_at, last.updated_at, last.key)),
        errors,
    })
}

/// At least `wanted` of them, if there are so many.
async fn admitted_rows(
    stores: &Stores,
    agent: &str,
    query: &SessionQuery,
    mut after: Option<ListPosition>,
    wanted: usize,
    now: i64,
) -> Result<Vec<(String, Row)>> {
    let Some(store) = stores.existing(agent).await? else { return Ok(Vec::new()) };
    if !query.has_filter() {
        return Ok(store.list(ListQuery { archived: query.archived, after, limit: wanted }).await?);
    }
    let (mut rows, limit) = (Vec::new(), wanted.max(FILTER_BATCH));
    loop {
        let batch = store.list(ListQuery { archived: query.archived, after, limit }).await?;
        after = batch.get(limit - 1).map(|(key, row)| ListPosition::of(key, row));
        rows.extend(batch.into_iter().filter(|(key, row)| query.admits(key, row, now)));
        if after.is_none() || rows.len() >= wanted {
            return Ok(rows);
        }
    }
}

fn position(cursor: &str) -> Result<ListPosition> {
    let mut fields = cursor.splitn(3, '.');
    let mut parse = || {
        let (pinned_at, updated_at) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(ListPosition { pinned_at, updated_at, key: fields.next()?.into() })
    };
    parse().ok_or_else(|| EngineError::invalid("`after` is not a cursor", "pass the `next` of the last page"))
}
