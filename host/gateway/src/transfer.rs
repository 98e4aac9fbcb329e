//! What imports, exports and backups share: one runs at a time, and says how far it is.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::home::sync_folder;
use crate::{Gateway, GatewayError, Result};

/// How far the running import, export or backup is, in units of its own.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

/// Something that was passed over, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Omission {
    pub name: String,
    pub reason: String,
}

impl Omission {
    pub(crate) fn new(name: impl ToString, reason: impl ToString) -> Self {
        Self { name: name.to_string(), reason: reason.to_string() }
    }
}

#[derive(Default)]
pub(crate) struct Transfers {
    turn: Mutex<()>,
    done: AtomicU64,
    total: AtomicU64,
}

impl Transfers {
    /// Waits for the one before to end.
    pub async fn begin(&self) -> MutexGuard<'_, ()> {
        let turn = self.turn.lock().await;
        self.expect(0);
        turn
    }

    pub fn expect(&self, total: u64) {
        self.done.store(0, Relaxed);
        self.total.store(total, Relaxed);
    }

    pub fn advance(&self, by: u64) {
        self.done.fetch_add(by, Relaxed);
    }
}

impl Gateway {
    pub fn progress(&self) -> Progress {
        let transfer = Progress { done: self.transfers.done.load(Relaxed), total: self.transfers.total.load(Relaxed) };
        self.upkeep.progress().unwrap_or(transfer)
    }

    /// A folder for its owner only, which [`publish`] gives the name `target` once it is complete.
    pub(crate) fn draft_of(&self, target: &Path) -> Result<TempDir> {
        require_absolute(target)?;
        if target.exists() && !fs::read_dir(target).is_ok_and(|mut files| files.next().is_none()) {
            let problem = format!("{} already exists", target.display());
            return Err(GatewayError::conflict(problem, "name a new or empty folder; nothing is ever overwritten"));
        }
        let parent = target.parent().unwrap_or(target);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let draft = fs::create_dir_all(parent).and_then(|()| builder.prefix(".tersely-draft-").tempdir_in(parent));
        draft.map_err(GatewayError::file("create", target))
    }
}

/// The name comes last, so that even after a power cut a folder that has it is complete.
pub(crate) async fn publish(mut draft: TempDir, target: &Path) -> Result<()> {
    let target = target.to_owned();
    blocking(move || {
        sync_tree(draft.path()).map_err(GatewayError::file("write", &target))?;
        fs::rename(draft.path(), &target).map_err(GatewayError::file("create", &target))?;
        draft.disable_cleanup(true);
        sync_folder(target.parent().unwrap_or(&target));
        Ok(())
    })
    .await
}

fn sync_tree(folder: &Path) -> io::Result<()> {
    for file in fs::read_dir(folder)? {
        let file = file?;
        match file.file_type()? {
            kind if kind.is_dir() => sync_tree(&file.path())?,
            kind if kind.is_file() => File::open(file.path())?.sync_all()?,
            _ => {}
        }
    }
    sync_folder(folder);
    Ok(())
}

/// The daemon's working folder is not its caller's.
pub(crate) fn require_absolute(path: &Path) -> Result<()> {
    let relative = || GatewayError::invalid(format!("{path:?} is not an absolute path"), "give the whole path");
    path.is_absolute().then_some(()).ok_or_else(relative)
}

/// Runs file work off the runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(GatewayError::Aborted))
}
