//! A folder that gets its name only once it is complete.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tempfile::TempDir;
use tersely_engine::files::sync_folder;
use tersely_engine::runtime::blocking;
use tersely_engine::{EngineError, Result};

/// A folder for its owner only, which [`publish`] gives the name `target` once it is complete.
pub(crate) fn draft_of(target: &Path) -> Result<TempDir> {
    require_absolute(target)?;
    if target.exists() && !fs::read_dir(target).is_ok_and(|mut files| files.next().is_none()) {
        let problem = format!("{} already exists", target.display());
        return Err(EngineError::conflict(problem, "name a new or empty folder; nothing is ever overwritten"));
    }
    let parent = target.parent().unwrap_or(target);
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let draft = fs::create_dir_all(parent).and_then(|()| builder.prefix(".tersely-draft-").tempdir_in(parent));
    draft.map_err(EngineError::file("create", target))
}

/// The name comes last, so that even after a power cut a folder that has it is complete.
pub(crate) async fn publish(mut draft: TempDir, target: &Path) -> Result<()> {
    let target = target.to_owned();
    blocking(move || {
        sync_tree(draft.path()).map_err(EngineError::file("write", &target))?;
        fs::rename(draft.path(), &target).map_err(EngineError::file("create", &target))?;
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
    let relative = || EngineError::invalid(format!("{path:?} is not an absolute path"), "give the whole path");
    path.is_absolute().then_some(()).ok_or_else(relative)
}
