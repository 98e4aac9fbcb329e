//! Creates files and folders for their owner only.

use std::fs::{self, File};
use std::path::Path;

use crate::error::{EngineError, Result};

/// New folders are synced into their parents. SQLite and the archives sync only the folder that they write in.
pub fn create_private_folder(path: &Path) -> Result<()> {
    let new: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(EngineError::file("create", path))?;
    new.into_iter().filter_map(Path::parent).for_each(sync_folder);
    Ok(())
}

/// Not every file system can sync a folder, which SQLite accepts too.
pub fn sync_folder(path: &Path) {
    let _ = File::open(path).and_then(|folder| folder.sync_all());
}

/// Options that create a file for its owner only.
pub fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).truncate(false);
    options
}
