//! The engine as a library, on stores in memory.

mod commit;
mod ids;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tersely_engine::runtime::{Clock, Lifetime};
use tersely_engine::session::InMemory;
use tersely_engine::settings::{CurrentSettings, EngineSettings, Folders};
use tersely_engine::{Engine, EngineOptions};
use tersely_models::Models;
use tersely_sandbox::Registry;

struct NoFolders;

impl Folders for NoFolders {
    fn resolve(&self, configured: &Path) -> PathBuf {
        configured.into()
    }

    fn workspace(&self, _: &str) -> PathBuf {
        PathBuf::new()
    }
}

fn engine() -> Engine {
    let settings = EngineSettings {
        default_agent: Arc::default(),
        agents: Default::default(),
        models: Arc::new(Models::with_env(Default::default(), &|_| None).unwrap()),
        resets: Default::default(),
        turn_wait: Duration::from_secs(60),
        folders: Arc::new(NoFolders),
    };
    Engine::new(EngineOptions {
        settings: CurrentSettings(tokio::sync::watch::channel(Arc::new(settings)).1),
        stores: Arc::new(InMemory),
        plugins: Arc::new(Registry::new(Path::new(""))),
        clock: Clock::new(|| 1),
        lifetime: Lifetime::Scratch,
    })
}
