//! Puts the daemon's parts together around an engine.

use std::sync::Arc;

use tersely_engine::runtime::{Clock, Lifetime};
use tersely_engine::session::{InMemory, StoreSource};
use tersely_engine::{Engine, EngineOptions, Result};

use crate::channels::{Channels, Cron};
use crate::config::{Config, LiveConfig};
use crate::home::{Home, HomeLock};
use crate::housekeeping::{Housekeeping, modified};
use crate::inspect::Inspector;
use crate::proxy::{AgentRecall, Proxy, Threads};
use crate::status::StatusReporter;
use crate::token::Token;
use crate::turn::{Commands, Turns};
use crate::upkeep::{Deletions, Upkeep};

/// What a gateway is opened for.
#[derive(Debug)]
pub enum Role {
    /// Serves until it is shut down, and does its own upkeep.
    Daemon(HomeLock),
    /// Runs one command on the stores, with no daemon there.
    Command(HomeLock),
    /// Works on a file. Its store is in memory, and nothing that it does lasts.
    Scratch,
}

/// Each part is a cheap handle with its own state, and holds only the others that it needs.
pub struct Gateway {
    pub home: Home,
    pub token: Token,
    pub config: LiveConfig,
    pub clock: Clock,
    pub engine: Engine,
    pub turns: Turns,
    pub proxy: Proxy,
    pub recall: AgentRecall,
    pub channels: Channels,
    pub cron: Cron,
    pub upkeep: Upkeep,
    pub deletions: Deletions,
    pub inspector: Inspector,
    pub status: StatusReporter,
    /// Holds the lock on the state folder.
    role: Role,
}

impl Gateway {
    pub async fn open(home: Home, config: Config, role: Role) -> Result<Self> {
        Self::open_with_clock(home, config, role, Clock::system()).await
    }

    pub async fn open_with_clock(home: Home, config: Config, role: Role, clock: Clock) -> Result<Self> {
        let changed_at = modified(&home.config());
        let lifetime = role.lifetime();
        let (token, stores): (_, Arc<dyn StoreSource>) = match lifetime {
            Lifetime::Scratch => (Token::default(), Arc::new(InMemory)),
            _ => (Token::new(&home.token()?), Arc::new(home.clone())),
        };
        let config = LiveConfig::new(home.clone(), config).await?;
        let (settings, plugins) = (config.subscribe(), config.plugins().clone());
        let engine =
            Engine::new(EngineOptions { settings: settings.clone(), stores, plugins, clock: clock.clone(), lifetime });

        let (sessions, threads) = (engine.sessions.clone(), Arc::<Threads>::default());
        let inspector = Inspector::new(sessions.clone(), engine.history.clone(), settings.clone(), clock.clone());
        let commands =
            Commands::new(engine.intake.clone(), engine.manual_compactor.clone(), inspector.clone(), settings.clone());
        let turns = Turns::new(&engine, config.clone(), commands);
        let proxy = Proxy::new(&engine, settings.clone(), token.clone(), threads.clone());
        let deletions = Deletions::new(sessions.clone(), home.clone(), clock.clone());
        let upkeep = Upkeep::new(sessions.clone(), deletions.clone(), config.clone(), home.clone(), clock.clone());
        if lifetime == Lifetime::Daemon {
            config.check_current().await?;
            let housekeeping = Housekeeping {
                config_file: home.config(),
                changed_at,
                config: config.clone(),
                sessions: sessions.clone(),
            };
            engine.tasks.spawn_until_stopped(housekeeping.run());
            engine.tasks.spawn_until_stopped(upkeep.clone().maintain());
        }
        Ok(Self {
            recall: AgentRecall::new(sessions.clone(), settings.clone(), token.clone(), threads),
            channels: Channels::new(sessions.clone(), engine.forks.clone(), config.clone()),
            cron: Cron::new(sessions, config.clone(), clock.clone()),
            status: StatusReporter::new(&engine, settings, home.clone(), lifetime, turns.clone(), proxy.clone()),
            home,
            token,
            config,
            clock,
            engine,
            turns,
            proxy,
            upkeep,
            deletions,
            inspector,
            role,
        })
    }

    pub fn lifetime(&self) -> Lifetime {
        self.role.lifetime()
    }
}

impl Role {
    fn lifetime(&self) -> Lifetime {
        match self {
            Self::Daemon(_) => Lifetime::Daemon,
            Self::Command(_) => Lifetime::Command,
            Self::Scratch => Lifetime::Scratch,
        }
    }
}
