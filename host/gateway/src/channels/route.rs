//! Finds the session for a message from a chat channel, and says whether replies may go out.
//!
//! Two different senders never get the same key unless the configuration says so.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_engine::key::{DEFAULT_AGENT, agent_id, escaped, is_reserved, key_part};
use tersely_engine::lineage::Forks;
use tersely_engine::session::{Change, RowEdit, Session, Sessions, check_label};
use tersely_engine::{EngineError, Result, SessionKey, SessionSummary};
use tersely_store::{Labels, Row, SendPolicy};

use crate::config::{DmScope, GroupScope, LiveConfig, Scope, SendMatch, SessionSettings};

/// Where a message came from. Ids are opaque, and keep their letter case.
#[derive(Debug, Clone, Default, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Route {
    pub agent: Option<String>,
    /// Such as `telegram`.
    pub channel: String,
    /// Which of your accounts on the channel got the message.
    pub account: Option<String>,
    /// If unset, `group` where a group is given, and otherwise `direct`.
    pub chat_type: Option<ChatType>,
    /// The sender of a direct message.
    pub peer: Option<String>,
    /// The id of the group, channel or room.
    pub group: Option<String>,
    /// A forum's topic, which starts empty.
    pub topic: Option<String>,
    /// A thread, which starts as a fork of its conversation.
    pub thread: Option<String>,
    /// These four label the session.
    pub display_name: Option<String>,
    pub subject: Option<String>,
    pub room: Option<String>,
    pub space: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChatType {
    Direct,
    Group,
    Channel,
    Room,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Routed {
    pub key: String,
    pub created: bool,
    /// `allow` or `deny`: whether replies may be delivered.
    #[schema(value_type = String)]
    pub send_policy: SendPolicy,
    pub session: SessionSummary,
}

impl Route {
    pub fn key(&self, settings: &SessionSettings) -> Result<SessionKey> {
        let channel = self.channel();
        if channel.is_empty() || is_reserved(&channel) {
            let problem = format!("{channel:?} cannot be a channel's name");
            return Err(EngineError::invalid(problem, "set `channel` to a name such as \"telegram\""));
        }
        let peer = || id(&self.peer).map(|peer| person(settings, &channel, peer)).ok_or_else(|| missing("peer"));
        let place = key_part(&channel);
        let mut rest = match (self.chat_type(), settings.dm_scope) {
            _ if settings.scope == Scope::Global => return self.keyed("global"),
            ("direct", DmScope::Main) => settings.main_key.clone(),
            ("direct", DmScope::PerPeer) => format!("direct:{}", peer()?),
            ("direct", DmScope::PerChannelPeer) => format!("{place}:direct:{}", peer()?),
            ("direct", DmScope::PerAccountChannelPeer) => {
                format!("{place}:{}:direct:{}", key_part(id(&self.account).unwrap_or("default")), peer()?)
            }
            _ if settings.group_scope == GroupScope::Main => settings.main_key.clone(),
            (kind, _) => format!("{place}:{kind}:{}", escaped(id(&self.group).ok_or_else(|| missing("group"))?)),
        };
        for (word, part) in [("topic", &self.topic), ("thread", &self.thread)] {
            rest.extend(id(part).map(|part| format!(":{word}:{}", escaped(part))));
        }
        self.keyed(&rest)
    }

    fn keyed(&self, rest: &str) -> Result<SessionKey> {
        SessionKey::parse(&format!("agent:{}:{rest}", agent_id(self.agent.as_deref().unwrap_or(DEFAULT_AGENT))))
    }

    fn channel(&self) -> String {
        self.channel.trim().to_lowercase()
    }

    fn chat_type(&self) -> &'static str {
        match self.chat_type {
            None if id(&self.group).is_some() => "group",
            None | Some(ChatType::Direct) => "direct",
            Some(ChatType::Group) => "group",
            Some(ChatType::Channel) => "channel",
            Some(ChatType::Room) => "room",
        }
    }

    fn labels(self, before: Labels) -> Labels {
        Labels {
            provider: Some(self.channel()),
            chat_type: Some(self.chat_type().into()),
            display_name: self.display_name.or(before.display_name),
            subject: self.subject.or(before.subject),
            room: self.room.or(before.room),
            space: self.space.or(before.space),
            label: before.label,
        }
    }
}

fn id(given: &Option<String>) -> Option<&str> {
    given.as_deref().map(str::trim).filter(|id| !id.is_empty())
}

fn missing(field: &str) -> EngineError {
    EngineError::invalid(format!("the route has no `{field}`"), "a direct message needs `peer`, and any other `group`")
}

/// The peer's linked name, or else its id.
fn person(settings: &SessionSettings, channel: &str, peer: &str) -> String {
    let is_peer = |link: &String| {
        let on_channel = link.trim().split_once(':').filter(|(on, _)| on.eq_ignore_ascii_case(channel));
        on_channel.map_or(link.trim(), |(_, id)| id) == peer
    };
    match settings.identity_links.iter().find(|(_, links)| links.iter().any(is_peer)) {
        Some((name, _)) => escaped(name.trim()),
        // A stranger whose id happens to be a linked name must not get that person's session.
        None if settings.identity_links.keys().any(|name| name.trim() == peer) => format!("%20{}", escaped(peer)),
        None => escaped(peer),
    }
}

/// The session's own setting; else a rule that denies, one that allows, or the default.
pub(crate) fn send_policy(settings: &SessionSettings, key: &SessionKey, row: &Row) -> SendPolicy {
    let chat_type = row.labels.chat_type.as_deref().or(key.chat_type()).unwrap_or("direct");
    let matches = |when: &SendMatch| {
        when.channel.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(key.channel(row)))
            && when.chat_type.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(chat_type))
            && when.key_prefix.as_ref().is_none_or(|start| key.rest().starts_with(start))
            && when.raw_key_prefix.as_ref().is_none_or(|start| key.as_str().starts_with(start))
    };
    let rules = &settings.send_policy;
    let ruled = |action| rules.rules.iter().any(|rule| rule.action == action && matches(&rule.when)).then_some(action);
    let by_rule = ruled(SendPolicy::Deny).or(ruled(SendPolicy::Allow));
    row.preferences.send_policy.or(by_rule).or(rules.default).unwrap_or(SendPolicy::Allow)
}

#[derive(Clone)]
pub struct Channels {
    sessions: Sessions,
    forks: Forks,
    config: LiveConfig,
}

impl Channels {
    pub(crate) fn new(sessions: Sessions, forks: Forks, config: LiveConfig) -> Self {
        Self { sessions, forks, config }
    }

    /// The session for a message, which is created and labelled if need be.
    pub async fn route(&self, route: Route) -> Result<Routed> {
        [&route.display_name, &route.subject, &route.room, &route.space]
            .into_iter()
            .flatten()
            .try_for_each(check_label)?;
        let settings = &self.config.get().session;
        let key = route.key(settings)?;
        let session = self.sessions.slot(&key).await?;
        let conversation = Route { thread: None, ..route.clone() }.key(settings)?;
        let is_forked = conversation != key && self.start_thread(&conversation, &session).await?;

        let locked = session.lock_or_new().await?;
        let (created, labels) = (is_forked || !locked.exists(), route.labels(locked.row().labels.clone()));
        let summary = if labels == locked.row().labels {
            locked.summary()
        } else {
            locked.finish(Change::edit(RowEdit::Labels(labels.into()))).await?
        };
        Ok(Routed {
            key: key.to_string(),
            created,
            send_policy: send_policy(settings, &key, &summary.row),
            session: summary,
        })
    }

    /// False if the thread exists already, or its conversation does not.
    async fn start_thread(&self, conversation: &SessionKey, thread: &Arc<Session>) -> Result<bool> {
        if thread.lock_or_new().await?.exists() {
            return Ok(false);
        }
        match async { self.forks.start_thread(self.sessions.lock(conversation).await?, thread).await }.await {
            Err(EngineError::NoSession(_) | EngineError::Conflict { .. }) => Ok(false),
            started => started.map(|_| true),
        }
    }
}
