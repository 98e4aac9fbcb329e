//! What the daemon does by itself twice a second: it follows its files, frees memory, and indexes.
//!
//! It polls rather than watches, which also works on network mounts and for editors that rename.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tersely_compaction::DIGEST;
use tersely_engine::session::Sessions;

use crate::config::LiveConfig;
use crate::tuning::{INDEX_TICKS, TICK, TRIM_TICKS};

pub(crate) struct Housekeeping {
    pub config_file: PathBuf,
    /// When that file had last been changed, as of the configuration in force.
    pub changed_at: Option<SystemTime>,
    pub config: LiveConfig,
    pub sessions: Sessions,
}

impl Housekeeping {
    pub async fn run(mut self) {
        // Where it is the first choice, no request should have to wait for it to compile.
        if self.config.get().all_agents().any(|agent| agent.compaction.provider.as_deref() == Some(DIGEST)) {
            drop(self.config.plugins().provider(DIGEST).await);
        }
        for tick in 1_u64.. {
            tokio::time::sleep(TICK).await;
            if tick % TRIM_TICKS == 0 {
                tokio::task::spawn_blocking(tersely_sandbox::release_freed_memory);
            }
            self.follow_files().await;
            self.sessions.forget_idle();
            for store in self.sessions.stores().all_open() {
                if store.quiet_for() > TICK || tick % INDEX_TICKS == 0 {
                    // The writer has logged a failure, and the next tick tries again.
                    let _ = tokio::time::timeout(TICK * 4, store.index()).await;
                }
            }
        }
    }

    async fn follow_files(&mut self) {
        let changed_at = modified(&self.config_file);
        if std::mem::replace(&mut self.changed_at, changed_at) != changed_at {
            match self.config.reload().await {
                Ok(()) => tracing::info!("configuration reloaded"),
                Err(error) => tracing::warn!("{error}; {}; the earlier configuration stays", error.hint()),
            }
        }
        self.config.refresh_plugins().await;
    }
}

pub(crate) fn modified(path: &Path) -> Option<SystemTime> {
    std::fs::metadata(path).and_then(|file| file.modified()).ok()
}
