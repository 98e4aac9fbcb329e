//! Text files in the agent's workspace. Writes are buffered until the operation commits.
//!
//! Every path is resolved by cap-std from the workspace's own handle, so no link leads out of it.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata};

use super::{Context, failed};
use crate::Grant;
use crate::bindings::types::Error;
use crate::bindings::workspace::Host;

const MAX_FILES: usize = 1000;

impl Host for Context {
    async fn read(&mut self, path: String) -> Result<Option<String>, Error> {
        self.require(Grant::Workspace)?;
        let path = relative(&path)?;
        if let Some(written) = self.effects.files.get(&path) {
            return Ok(Some(written.to_string()));
        }
        let Some((dir, file)) = find(&self.scope.workspace, &path)? else { return Ok(None) };
        if file.len() > self.settings.output_bytes() as u64 {
            return Err(self.too_large("the file"));
        }
        dir.read_to_string(&path).map(Some).map_err(|error| at(&path, error))
    }

    async fn write(&mut self, path: String, text: String) -> Result<(), Error> {
        self.require(Grant::WorkspaceWrite)?;
        let path = relative(&path)?;
        // A path that cannot be written should fail now, while the guest can still be told.
        find(&self.scope.workspace, &path)?;
        let others = self.effects.files.iter().filter(|(other, _)| **other != path);
        if others.clone().count() >= MAX_FILES {
            return Err(failed(format!("one operation writes at most {MAX_FILES} files")));
        }
        if others.map(|(_, text)| text.len()).sum::<usize>() + text.len() > self.settings.output_bytes() {
            return Err(self.too_large("the files written"));
        }
        self.effects.files.insert(path, text.into());
        Ok(())
    }
}

fn relative(path: &str) -> Result<PathBuf, Error> {
    const MAX_PATH_BYTES: usize = 1024;
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let stays_inside = parts.clone().all(|part| matches!(part, Component::Normal(_)));
    let plain: PathBuf = parts.collect();
    if !stays_inside || !(1..=MAX_PATH_BYTES).contains(&plain.as_os_str().len()) {
        return Err(failed(format!("`{path}` is not a relative path inside the workspace")));
    }
    Ok(plain)
}

/// `None` if there is nothing at the path.
fn find(workspace: &Path, path: &Path) -> Result<Option<(Dir, Metadata)>, Error> {
    let dir = Dir::open_ambient_dir(workspace, ambient_authority());
    match dir.and_then(|dir| dir.metadata(path).map(|file| (dir, file))) {
        Ok((dir, file)) if file.is_file() => Ok(Some((dir, file))),
        Ok(_) => Err(at(path, "not a file")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(at(path, error)),
    }
}

fn at(path: &Path, problem: impl std::fmt::Display) -> Error {
    failed(format!("{}: {problem}", path.display()))
}
