//! Replaces a file in a workspace.

use std::io::{self, Write};
use std::path::Path;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

pub(crate) fn replace_file(workspace: &Path, path: &Path, text: &str) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;

    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(workspace)?;
    let dir = Dir::open_ambient_dir(workspace, ambient_authority())?;
    dir.create_dir_all(path.parent().unwrap_or(path))?;
    let draft = path.with_file_name(format!(".{:016x}.tmp", fastrand::u64(..)));
    let mut file = dir.open_with(&draft, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
    let mut finish = || {
        if let Ok(old) = dir.metadata(path) {
            file.set_permissions(old.permissions())?;
        }
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        dir.rename(&draft, &dir, path)
    };
    finish().inspect_err(|_| drop(dir.remove_file(&draft)))
}
