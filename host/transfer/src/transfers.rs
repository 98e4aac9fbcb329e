//! The three kinds of transfer, which take turns.

use bytes::Bytes;
use tersely_engine::Result;
use tersely_engine::runtime::Lifetime;
use tersely_engine::session::Stores;
use tersely_gateway::upkeep::Progress;
use tersely_gateway::{Gateway, Home};

use crate::backup::{BackupOptions, BackupReport, backup};
use crate::export::{ExportOptions, ExportReport, export};
use crate::import::{ImportOptions, ImportReport, Imported, Importer};
use crate::queue::Queue;

pub struct Transfers {
    queue: Queue,
    importer: Importer,
    stores: Stores,
    home: Home,
}

impl Transfers {
    /// Also imports the files in each agent's `sessions/` folder that are new, or have changed in size.
    pub async fn start(gateway: &Gateway) -> Self {
        let (queue, sessions, home) = (Queue::default(), gateway.engine.sessions.clone(), gateway.home.clone());
        let importer = Importer::new(sessions.clone(), gateway.config.clone(), home.clone(), gateway.clock.clone());
        importer.import_legacy(&queue.begin().await).await;
        if gateway.lifetime() == Lifetime::Daemon {
            let (queue, importer) = (queue.clone(), importer.clone());
            gateway
                .engine
                .tasks
                .spawn_until_stopped(async move { importer.discard_unfinished(&queue.begin().await).await });
        }
        Self { queue, importer, stores: sessions.stores().clone(), home }
    }

    pub fn progress(&self) -> Progress {
        self.queue.progress()
    }

    /// Imports one transcript file's bytes. `name` is what its key is made from, if none is given.
    pub async fn import_bytes(&self, bytes: Bytes, name: String, key: Option<&str>) -> Result<Imported> {
        self.importer.import_bytes(&self.queue.begin().await, bytes, name, key).await
    }

    /// Imports whatever is at a path. What fails blocks nothing else.
    pub async fn import(&self, options: ImportOptions) -> Result<ImportReport> {
        self.importer.import(&self.queue.begin().await, options).await
    }

    /// Each transcript is written as of one moment. The folder appears once it is complete.
    pub async fn export(&self, options: ExportOptions) -> Result<ExportReport> {
        export(&self.queue.begin().await, &self.stores, options).await
    }

    /// Each store is copied as of one moment, which no write waits for. The folder appears once it is complete.
    pub async fn backup(&self, options: BackupOptions) -> Result<BackupReport> {
        backup(&self.queue.begin().await, &self.stores, &self.home, options).await
    }
}
