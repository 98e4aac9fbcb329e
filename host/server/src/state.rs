//! What is served, and how a handler gets the parts that it needs.

use std::sync::Arc;

use axum::extract::FromRef;
use tersely_engine::Events;
use tersely_engine::compact::ManualCompactor;
use tersely_engine::context::Pipeline;
use tersely_engine::history::History;
use tersely_engine::intake::Intake;
use tersely_engine::lineage::{Branches, Checkpoints, Forks};
use tersely_engine::runtime::Tasks;
use tersely_engine::session::Sessions;
use tersely_gateway::channels::{Channels, Cron};
use tersely_gateway::config::LiveConfig;
use tersely_gateway::inspect::Inspector;
use tersely_gateway::proxy::{AgentRecall, Proxy};
use tersely_gateway::status::StatusReporter;
use tersely_gateway::turn::Turns;
use tersely_gateway::upkeep::{Deletions, Upkeep};
use tersely_gateway::{Gateway, Home, Token};
use tersely_transfer::Transfers;

/// A cheap handle.
#[derive(Clone)]
pub struct Daemon {
    gateway: Arc<Gateway>,
    transfers: Arc<Transfers>,
}

impl Daemon {
    /// First takes in the files that were placed in the agents' folders.
    pub async fn start(gateway: Gateway) -> Self {
        Self { transfers: Arc::new(Transfers::start(&gateway).await), gateway: Arc::new(gateway) }
    }

    pub fn gateway(&self) -> &Gateway {
        &self.gateway
    }
}

macro_rules! parts {
    ($($part:ty: $($field:ident).+,)*) => {$(
        impl FromRef<Daemon> for $part {
            fn from_ref(daemon: &Daemon) -> Self {
                daemon.$($field).+.clone()
            }
        }
    )*};
}

parts! {
    Inspector: gateway.inspector,
    Sessions: gateway.engine.sessions,
    Intake: gateway.engine.intake,
    History: gateway.engine.history,
    Pipeline: gateway.engine.pipeline,
    ManualCompactor: gateway.engine.manual_compactor,
    Forks: gateway.engine.forks,
    Branches: gateway.engine.branches,
    Checkpoints: gateway.engine.checkpoints,
    Events: gateway.engine.events,
    Tasks: gateway.engine.tasks,
    Channels: gateway.channels,
    Cron: gateway.cron,
    Turns: gateway.turns,
    Proxy: gateway.proxy,
    AgentRecall: gateway.recall,
    Upkeep: gateway.upkeep,
    Deletions: gateway.deletions,
    StatusReporter: gateway.status,
    LiveConfig: gateway.config,
    Token: gateway.token,
    Home: gateway.home,
    Arc<Transfers>: transfers,
}
