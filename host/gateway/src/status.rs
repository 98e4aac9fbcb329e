//! Reports on the daemon as a whole.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tersely_compaction::{DIGEST, STAGES};
use tersely_engine::compact::AutoCompactor;
use tersely_engine::key::DEFAULT_AGENT;
use tersely_engine::request::{RequestSpec, ResolvedRequest};
use tersely_engine::runtime::Lifetime;
use tersely_engine::session::Stores;
use tersely_engine::settings::CurrentSettings;
use tersely_engine::{Engine, EngineError, Result, SessionKey};
use tersely_store::Row;

use crate::home::Home;
use crate::inspect::source_name;
use crate::proxy::Proxy;
use crate::turn::Turns;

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

#[derive(Clone)]
pub struct StatusReporter {
    stores: Stores,
    compactor: AutoCompactor,
    settings: CurrentSettings,
    home: Home,
    lifetime: Lifetime,
    turns: Turns,
    proxy: Proxy,
}

impl StatusReporter {
    pub(crate) fn new(
        engine: &Engine,
        settings: CurrentSettings,
        home: Home,
        lifetime: Lifetime,
        turns: Turns,
        proxy: Proxy,
    ) -> Self {
        let (stores, compactor) = (engine.sessions.stores().clone(), engine.auto_compactor.clone());
        Self { stores, compactor, settings, home, lifetime, turns, proxy }
    }

    pub async fn report(&self) -> Result<Status> {
        let key = SessionKey::parse(DEFAULT_AGENT)?;
        let request =
            ResolvedRequest::for_session(self.settings.get(), &key, &Row::default(), RequestSpec::default()).await?;
        let mut agents = Vec::new();
        for id in self.stores.agents() {
            let count = async { Result::Ok(self.stores.open(&id).await?.session_count().await?) };
            let (sessions, error) =
                count.await.map_or_else(|error: EngineError| (0, Some(error.to_string())), |count| (count, None));
            agents.push(AgentStatus { store: self.home.store(&id), id, sessions, error });
        }
        let built_in = if request.summary_models.is_empty() { DIGEST } else { STAGES };
        Ok(Status {
            version: env!("CARGO_PKG_VERSION").into(),
            daemon: self.lifetime == Lifetime::Daemon,
            home: self.home.path().into(),
            model: request.model_name().map(Into::into),
            window: request.window.size,
            window_source: source_name(request.window.source),
            provider: request.compaction.provider.clone().unwrap_or(built_in.into()),
            agents,
            counters: self.counters(),
        })
    }

    fn counters(&self) -> BTreeMap<String, u64> {
        let compactions = self.compactor.counts();
        let all = [
            ("turns", self.turns.taken()),
            ("proxyRequests", self.proxy.requests()),
            ("proxyUnmanaged", self.proxy.unmanaged_requests()),
            ("compactions", compactions.stored),
            ("compactionFailures", compactions.failed),
            ("compactionStandIns", compactions.stand_ins),
            ("compactionWaits", compactions.waits),
        ];
        all.into_iter().map(|(name, count)| (name.into(), count)).collect()
    }
}
