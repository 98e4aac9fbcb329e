//! Copies the state folder while it is in use. The copy is a state folder of its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::home::create_private_folder;
use crate::transfer::{Omission, blocking, publish};
use crate::{Gateway, GatewayError, Result, private_file};

/// The rest of the state folder is caches, logs and locks.
const KEPT: [&str; 4] = ["config.json5", "token", "plugins", "agents"];

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BackupOptions {
    /// An absolute path on the daemon's machine, for a new or empty folder.
    #[schema(value_type = String)]
    pub path: PathBuf,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct BackupReport {
    pub sessions: u32,
    /// Agents whose stores could not be read, and were copied as they are.
    pub failed: Vec<Omission>,
}

impl Gateway {
    /// Each store is copied as of one moment, which no write waits for. The folder appears once it is complete.
    pub async fn backup(&self, options: BackupOptions) -> Result<BackupReport> {
        let (_turn, draft) = (self.transfers.begin().await, self.draft_of(&options.path)?);
        let (agents, mut report) = (self.home.agents(), BackupReport::default());
        let copy = crate::Home::new(draft.path().into());
        let mut passed_over = vec![real_path(draft.path())];
        self.transfers.expect(agents.len() as u64 + 1);
        // The stores go first: a session that is deleted afterwards is then in the copy twice, not never.
        for agent in agents {
            create_private_folder(&copy.agent(&agent))?;
            let (store, target) = match self.store(&agent) {
                Ok(store) => (store, copy.store(&agent)),
                Err(error) => {
                    report.failed.push(Omission::new(agent, error));
                    continue;
                }
            };
            private_file().write(true).open(&target).map_err(GatewayError::file("create", &target))?;
            store.settled().await;
            report.sessions += store.read(move |reader| reader.copy_to(&target).and(reader.session_count())).await?;
            let file = real_path(store.path());
            passed_over.extend(["", "-wal", "-shm"].map(|suffix| PathBuf::from(format!("{}{suffix}", file.display()))));
            self.transfers.advance(1);
        }
        let home = self.home.path().to_owned();
        blocking(move || {
            KEPT.iter().try_for_each(|name| copy_all(&home.join(name), &copy.path().join(name), &mut passed_over))
        })
        .await?;
        publish(draft, &options.path).map(|()| report)
    }
}

/// Follows links, so that the copy stands alone. A folder is copied once, which ends any loop.
fn copy_all(from: &Path, to: &Path, passed_over: &mut Vec<PathBuf>) -> Result<()> {
    let real = real_path(from);
    if passed_over.contains(&real) {
        return Ok(());
    }
    if real.is_dir() {
        passed_over.push(real);
        create_private_folder(to)?;
        for file in fs::read_dir(from).map_err(GatewayError::file("read", from))? {
            let name = file.map_err(GatewayError::file("read", from))?.file_name();
            copy_all(&from.join(&name), &to.join(&name), passed_over)?;
        }
    } else if real.is_file() {
        let copy = || {
            let (mut source, mut target) = (File::open(from)?, private_file().write(true).open(to)?);
            io::copy(&mut source, &mut target).and_then(|_| target.sync_all())
        };
        // Upkeep may have removed the file since it was listed.
        copy().or_else(|cause| if from.exists() { Err(GatewayError::file("copy", from)(cause)) } else { Ok(()) })?;
    }
    Ok(())
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
