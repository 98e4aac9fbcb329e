//! Where a component comes from, and whether it has changed.

use std::fmt;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The id of the bundled provider that needs no model.
pub const DIGEST: &str = "digest";

pub(crate) const BUNDLED: [(&str, &[u8]); 1] = [(DIGEST, include_bytes!("../bundled/digest.wasm"))];

/// A Python component, which holds its interpreter, is about 20 MB.
pub(crate) const MAX_COMPONENT_MB: u64 = 256;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Bundled(String),
    File(PathBuf),
}

impl Source {
    /// `None` for a bundled component.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Bundled(_) => None,
            Self::File(path) => Some(path),
        }
    }

    /// `None` for a bundled component, and for a file that is missing.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        fs::metadata(self.path()?).ok().as_ref().map(Stamp::of)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bundled(id) => write!(f, "{id} (bundled)"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// Stands for a file's content without reading it. Every write moves the change time, which no program can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp {
    device: u64,
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            bytes: file.len(),
            modified: file.modified().ok(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }

    /// File clocks are coarse: until one has moved on, a second write could leave the same stamp.
    pub fn is_settled(&self) -> bool {
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(self.changed.0.unsigned_abs());
        changed.elapsed().is_ok_and(|age| age > Duration::from_secs(3))
    }
}
