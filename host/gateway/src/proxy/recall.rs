//! Recall for a model that calls over MCP: the originals of the history that made the call, and no other.

use std::sync::Arc;

use serde_json::Value;
use tersely_engine::recall::Recall;
use tersely_engine::session::{Branch, Sessions};
use tersely_engine::settings::CurrentSettings;
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_formats::harness::request::CallSource;

use super::threads::{Place, Threads};
use crate::token::Token;
use crate::tuning::REPLY_WAIT;

#[derive(Clone)]
pub struct AgentRecall {
    sessions: Sessions,
    settings: CurrentSettings,
    token: Token,
    threads: Arc<Threads>,
}

impl AgentRecall {
    pub(crate) fn new(sessions: Sessions, settings: CurrentSettings, token: Token, threads: Arc<Threads>) -> Self {
        Self { sessions, settings, token, threads }
    }

    /// With a key, only that session can be reached, and a call that cannot be traced reaches its present branch.
    pub async fn for_call(
        &self,
        key: Option<&SessionKey>,
        source: Option<CallSource<'_>>,
        arguments: &Value,
    ) -> Result<Recall> {
        let key = match key {
            Some(key) => Some(self.with_provider(key).await?),
            None => None,
        };
        let traced = match source.filter(|_| key.as_ref().is_none_or(|key| key.history_owner().has_parallel_branches()))
        {
            Some(source) => {
                tokio::time::timeout(REPLY_WAIT, self.threads.caller(source, arguments)).await.ok().flatten()
            }
            None => None,
        };
        match (traced.filter(|place| key.as_ref().is_none_or(|key| *key == place.key)), key) {
            (Some(place), _) => self.recall_at(place).await,
            (None, Some(key)) => {
                let locked = self.sessions.lock(&key).await?;
                Ok(Recall::new(Branch::current(&locked), locked.leaf().cloned()))
            }
            (None, None) => Err(EngineError::invalid(
                "this call cannot be traced to a conversation that goes through Tersely",
                "call the tool again, or start the agent with `tersely run`",
            )),
        }
    }

    /// A thread's history, also from before its agent's own compactions. A subagent reaches the main one too.
    async fn recall_at(&self, place: Place) -> Result<Recall> {
        let (branch, row) = self.sessions.current_branch(&place.key).await?;
        let main = self.threads.place(&place.id.main()).filter(|main| main.key == place.key);
        let tags = [&place.id.thread, &place.id.conversation].map(|thread| self.token.tag(thread));
        let earlier = row.client.earlier_branches.into_iter().filter(|earlier| tags.contains(&earlier.thread));
        let mut tips = vec![place.tip.clone()];
        tips.extend(main.map(|main| main.tip).into_iter().chain(earlier.map(|earlier| earlier.tip)));
        tips.dedup();
        // The session may have been deleted since.
        let (store, session_id) = branch.transcript().await?;
        let stored = store.entries(&session_id, &tips).await?;
        Ok(Recall::new(branch.at(place.tip), stored.iter().map(|tip| tip.id.clone())))
    }

    /// `proxy:*:NAME` is the proxy's session of that name, with whichever provider it was last used.
    async fn with_provider(&self, key: &SessionKey) -> Result<SessionKey> {
        let Some(name) = key.rest().strip_prefix("proxy:*:") else { return Ok(key.clone()) };
        let (settings, mut found) = (self.settings.get(), Vec::new());
        for provider in settings.models.providers() {
            let key = SessionKey::of_proxy(provider, name)?;
            match self.sessions.lock(&key).await {
                Err(EngineError::NoSession(_)) => {}
                locked => found.push((locked?.row().updated_at, key)),
            }
        }
        Ok(found.into_iter().max_by_key(|&(used, _)| used).map_or_else(|| key.clone(), |(_, latest)| latest))
    }
}
