//! Copies the state folder while it is in use. The copy is a state folder of its own.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tersely_engine::files::{create_private_folder, private_file};
use tersely_engine::runtime::blocking;
use tersely_engine::session::Stores;
use tersely_engine::{EngineError, Result};
use tersely_gateway::Home;

use crate::draft::{draft_of, publish};
use crate::queue::Running;
use crate::report::Omission;

/// The rest of the state folder is caches, logs and locks.
const KEPT: [&str; 4] = ["config.json5", "token", "plugins", "agents"];
/// Links are followed as far down as `agents/<id>/workspace`, so that the copy stands alone.
/// Below that they can loop or lead anywhere, and are copied as links.
const FOLLOWED_LEVELS: u32 = 3;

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

pub(crate) async fn backup(
    running: &Running,
    stores: &Stores,
    home: &Home,
    options: BackupOptions,
) -> Result<BackupReport> {
    let draft = draft_of(&options.path)?;
    let (agents, mut report) = (home.agents(), BackupReport::default());
    let copy = Home::new(draft.path().into());
    running.expect(agents.len() as u64 + 1);
    // The stores go first: a session that is deleted afterwards is then in the copy twice, not never.
    for agent in agents {
        create_private_folder(&copy.agent(&agent))?;
        let (store, target) = match stores.open(&agent).await {
            Ok(store) => (store, copy.store(&agent)),
            Err(error) => {
                report.failed.push(Omission::new(agent, error));
                continue;
            }
        };
        private_file().write(true).open(&target).map_err(EngineError::file("create", &target))?;
        store.settled().await;
        report.sessions += store.copy_to(&target).await?;
        running.advance(1);
    }
    let unopened = report.failed.iter().map(|agent| agent.name.clone()).collect();
    let files = Files { home: home.clone(), draft: real_path(draft.path()), unopened };
    blocking(move || {
        KEPT.iter().try_for_each(|name| files.copy(&files.home.path().join(name), &copy.path().join(name), 1))
    })
    .await?;
    publish(draft, &options.path).await.map(|()| report)
}

/// What is copied beside the stores.
struct Files {
    home: Home,
    draft: PathBuf,
    /// Agents whose stores are copied as files.
    unopened: Vec<String>,
}

impl Files {
    fn copy(&self, from: &Path, to: &Path, level: u32) -> Result<()> {
        let about = if level <= FOLLOWED_LEVELS { from.metadata() } else { from.symlink_metadata() };
        let copied = match about {
            Ok(about) if about.is_dir() => return self.copy_folder(from, to, level),
            Ok(about) if about.is_file() && !self.is_open_store(from) => copy_file(from, to, &about),
            #[cfg(unix)]
            Ok(about) if about.is_symlink() => {
                fs::read_link(from).and_then(|link| std::os::unix::fs::symlink(link, to))
            }
            other => other.map(drop),
        };
        // Upkeep may have removed the file since it was listed.
        copied.or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(EngineError::file("copy", from)(cause)),
        })
    }

    fn copy_folder(&self, from: &Path, to: &Path, level: u32) -> Result<()> {
        if real_path(from) == self.draft {
            return Ok(());
        }
        create_private_folder(to)?;
        for file in fs::read_dir(from).map_err(EngineError::file("read", from))? {
            let name = file.map_err(EngineError::file("read", from))?.file_name();
            self.copy(&from.join(&name), &to.join(&name), level + 1)?;
        }
        Ok(())
    }

    /// Only SQLite may open a store or its logs, even those of an agent that is newer than the backup.
    fn is_open_store(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        matches!(name.strip_prefix(Home::STORE_FILE), Some("" | "-wal" | "-shm" | "-journal"))
            && !self.unopened.iter().any(|agent| file.parent() == Some(&self.home.agent(agent)))
            && self.home.is_store_file(&real_path(file))
    }
}

/// A workspace's scripts stay executable.
fn copy_file(from: &Path, to: &Path, about: &fs::Metadata) -> io::Result<()> {
    let (mut source, mut options) = (File::open(from)?, private_file());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
        options.mode(0o600 | about.mode() & 0o100);
    }
    let mut target = options.write(true).open(to)?;
    io::copy(&mut source, &mut target).map(drop)
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
