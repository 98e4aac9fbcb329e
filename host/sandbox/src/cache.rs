//! Keeps compiled components on disk.
//!
//! `<key>.cwasm` is wasmtime's artifact followed by a checksum; the key is a hash of the component and of
//! the engine's version and settings. `<stamp>.ref` links a source file's [`Stamp`] to its key, so that a
//! file which has not changed is not read. Nothing here can fail a load: whatever is missing, damaged or
//! unwritable is compiled again.

use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::source::Stamp;
use crate::{LoadFault, Source};

/// Each build of a Python plugin adds 35 MB.
const CAPACITY: u64 = 512 << 20;
const CHECKSUM_BYTES: u64 = 4;

#[derive(Debug, Clone)]
pub(crate) struct Cache {
    pub dir: PathBuf,
}

pub(crate) struct Compiled {
    pub component: Component,
    pub key: String,
    /// The file that the code is mapped from, as it was when verified.
    mapped: Option<(File, Metadata)>,
}

impl Compiled {
    /// Whether the code is still what was verified. Replacing or deleting its file is harmless; writing into it is not.
    pub fn is_intact(&self) -> bool {
        let state = |file: &Metadata| (file.len(), file.modified().ok());
        self.mapped.as_ref().is_none_or(|(file, then)| file.metadata().is_ok_and(|now| state(&now) == state(then)))
    }
}

impl Cache {
    /// Blocks, for many seconds if the component is large and new.
    pub fn compile(&self, engine: &Engine, source: &Source) -> Result<Compiled, LoadFault> {
        let stamp = source.stamp().filter(Stamp::is_settled);
        let link = stamp.map(|stamp| self.dir.join(name(engine, stamp) + ".ref"));
        let linked = link.as_ref().and_then(|link| fs::read_link(link).ok());
        if let Some(compiled) = linked.and_then(|key| self.open(engine, key.to_str()?).ok()) {
            return Ok(compiled);
        }

        let bytes = source.read()?;
        let key = name(engine, &*bytes) + ".cwasm";
        let compiled = match self.open(engine, &key) {
            Ok(compiled) => compiled,
            Err(_) => {
                let component = Component::new(engine, &bytes);
                let component = component.map_err(|error| LoadFault::Invalid(error.root_cause().to_string()))?;
                let stored = self.store(&key, &component).and_then(|()| self.open(engine, &key));
                let compiled = stored.unwrap_or_else(|error| {
                    tracing::warn!("cannot cache compiled plugins in {}: {error:#}", self.dir.display());
                    Compiled { component, key, mapped: None }
                });
                release_freed_memory();
                compiled
            }
        };
        if let Some(link) = link.filter(|_| source.stamp() == stamp) {
            // Without the link, the next load only reads the source again.
            let _ = symlink(&compiled.key, link);
        }
        Ok(compiled)
    }

    fn open(&self, engine: &Engine, key: &str) -> wasmtime::Result<Compiled> {
        let file = File::open(self.dir.join(key))?;
        let state = file.metadata()?;
        let is_private = state.uid() == rustix::process::geteuid().as_raw() && state.mode() & 0o022 == 0;
        wasmtime::ensure!(is_private, "another user can write to it");

        let mut stored = [0; CHECKSUM_BYTES as usize];
        let computed = checksum(key, (&file).take(state.len().saturating_sub(CHECKSUM_BYTES)))?;
        (&file).read_exact(&mut stored)?;
        wasmtime::ensure!(stored == computed, "it is damaged");

        // The descriptor's path, so that what is mapped is what was verified.
        let verified = format!("/dev/fd/{}", file.as_raw_fd());
        // SAFETY: only this user could write the file, and the checksum shows that it is what `store` wrote
        // for this key. `store` replaces files and never writes into one; `is_intact` notices if another does.
        #[allow(unsafe_code)]
        let component = unsafe { Component::deserialize_file(engine, verified) }?;
        Ok(Compiled { component, key: key.into(), mapped: Some((file, state)) })
    }

    fn store(&self, key: &str, component: &Component) -> wasmtime::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        self.evict()?;
        let artifact = component.serialize()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(&artifact)?;
        file.write_all(&checksum(key, &artifact[..])?)?;
        file.persist(self.dir.join(key))?;
        Ok(())
    }

    /// Removes the files that were read longest ago, past the capacity, and the links to them.
    fn evict(&self) -> io::Result<()> {
        let paths: Vec<_> = fs::read_dir(&self.dir)?.flatten().map(|entry| entry.path()).collect();
        let described = paths.iter().filter_map(|path| Some((path.as_path(), path.symlink_metadata().ok()?)));
        let mut files: Vec<(&Path, _)> = described.filter(|(_, file)| file.is_file()).collect();
        files.sort_by_key(|(_, file)| std::cmp::Reverse(file.atime()));
        let mut total = 0;
        let surplus = files.iter().filter_map(|(path, file)| {
            total += file.len();
            (total > CAPACITY).then_some(*path)
        });
        for path in surplus.chain(paths.iter().map(PathBuf::as_path).filter(|path| !path.exists())) {
            // Another process may be doing the same.
            let _ = fs::remove_file(path);
        }
        Ok(())
    }
}

/// Collisions must be out of reach, or one plugin could run in another's place, with its grants.
fn name(engine: &Engine, subject: impl Hash) -> String {
    struct Blake(blake3::Hasher);

    impl Hasher for Blake {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            unreachable!("the whole hash is taken instead")
        }
    }

    let mut hasher = Blake(blake3::Hasher::new());
    (engine.precompile_compatibility_hash(), subject).hash(&mut hasher);
    hasher.0.finalize().to_string()
}

/// This guards against accidents only, so it can be one that runs as fast as the file is read.
fn checksum(key: &str, artifact: impl Read) -> io::Result<[u8; CHECKSUM_BYTES as usize]> {
    let mut sum = crc32fast::Hasher::new();
    sum.update(key.as_bytes());
    let mut artifact = BufReader::with_capacity(128 << 10, artifact);
    while let chunk @ [_, ..] = artifact.fill_buf()? {
        sum.update(chunk);
        let count = chunk.len();
        artifact.consume(count);
    }
    Ok(sum.finalize().to_le_bytes())
}

/// glibc would keep what has been freed for the life of the daemon: 300 MB after compiling a Python component.
pub fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: this is glibc's signature, and the function has no preconditions.
        #[allow(unsafe_code)]
        unsafe extern "C" {
            safe fn malloc_trim(keep: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
