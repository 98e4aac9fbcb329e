//! The state folder: where things are in it, and who may use it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tersely_engine::files::{create_private_folder, private_file};
use tersely_engine::session::StoreSource;
use tersely_engine::settings::Folders;
use tersely_engine::{EngineError, Result};
use tersely_store::{SqliteStore, Store};

#[derive(Debug, Clone)]
pub struct Home(PathBuf);

/// Keeps every other process out of the stores. The operating system lifts it when its owner dies.
#[derive(Debug)]
pub struct HomeLock(#[expect(dead_code, reason = "held for its lock")] File);

impl Home {
    pub const STORE_FILE: &str = "sessions.sqlite";

    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// `$TERSELY_HOME`, or `~/.tersely`.
    pub fn from_env() -> Result<Self> {
        let set = std::env::var_os("TERSELY_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = set.or_else(|| Some(std::env::home_dir()?.join(".tersely")));
        let folder = folder.ok_or_else(|| EngineError::invalid("there is no home folder", "set TERSELY_HOME"))?;
        std::path::absolute(&folder).map(Self).map_err(EngineError::file("find", folder))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn config(&self) -> PathBuf {
        self.0.join("config.json5")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("tersely.log")
    }

    /// `id` must be normalised, as a [`SessionKey`](tersely_engine::SessionKey)'s is.
    pub fn agent(&self, id: &str) -> PathBuf {
        self.0.join("agents").join(id)
    }

    pub fn archives(&self, agent: &str) -> PathBuf {
        self.agent(agent).join("archive")
    }

    pub fn store(&self, agent: &str) -> PathBuf {
        self.agent(agent).join(Self::STORE_FILE)
    }

    /// Whether a canonical path is a store or one of its logs. Only SQLite may open those: a
    /// process loses its locks on a file when it closes any descriptor of it.
    pub fn is_store_file(&self, path: &Path) -> bool {
        let mut stores = self.agents().into_iter().filter_map(|agent| self.store(&agent).canonicalize().ok());
        stores.any(|store| path.as_os_str().as_encoded_bytes().starts_with(store.as_os_str().as_encoded_bytes()))
    }

    /// The agents that have a store, in order.
    pub fn agents(&self) -> Vec<String> {
        let folders = fs::read_dir(self.0.join("agents")).into_iter().flatten().flatten();
        let mut ids: Vec<_> = folders.filter_map(|folder| folder.file_name().into_string().ok()).collect();
        ids.retain(|id| self.store(id).exists());
        ids.sort();
        ids
    }

    /// A path from the configuration: `~/` is the user's home, and a relative one starts here.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let below_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        below_home.unwrap_or_else(|| self.0.join(path))
    }

    pub fn lock(&self) -> Result<HomeLock> {
        create_private_folder(&self.0)?;
        let path = self.0.join("lock");
        let file = private_file().write(true).open(&path).map_err(EngineError::file("open", &path))?;
        match file.try_lock() {
            Ok(()) => {
                // Only a daemon that was killed leaves its address behind.
                let _ = fs::remove_file(self.address_file());
                Ok(HomeLock(file))
            }
            Err(TryLockError::WouldBlock) => Err(EngineError::Locked(self.0.clone())),
            Err(TryLockError::Error(cause)) => Err(EngineError::file("lock", path)(cause)),
        }
    }

    /// The API's token, made on first use.
    pub fn token(&self) -> Result<String> {
        let path = self.0.join("token");
        let stored = match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(EngineError::file("read", &path))?,
        };
        match stored.trim_start_matches('\u{feff}').trim() {
            "" => {
                let token = format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
                write_private(&path, token.as_bytes()).map(|()| token)
            }
            token => Ok(token.to_owned()),
        }
    }

    /// Where the daemon listens. It means something only while the lock is held.
    pub fn address(&self) -> Option<SocketAddr> {
        fs::read_to_string(self.address_file()).ok()?.trim().parse().ok()
    }

    pub fn announce(&self, address: SocketAddr) -> Result<()> {
        write_private(&self.address_file(), address.to_string().as_bytes())
    }

    fn address_file(&self) -> PathBuf {
        self.0.join("address")
    }
}

/// Replaces a file in one step, so that neither a reader nor a power cut leaves half of it.
pub(crate) fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(EngineError::file("write", path))
}

impl Folders for Home {
    fn resolve(&self, configured: &Path) -> PathBuf {
        Home::resolve(self, configured)
    }

    fn workspace(&self, agent: &str) -> PathBuf {
        self.agent(agent).join("workspace")
    }
}

impl StoreSource for Home {
    fn agents(&self) -> Vec<String> {
        Home::agents(self)
    }

    fn exists(&self, agent: &str) -> bool {
        self.store(agent).exists()
    }

    fn open(&self, agent: &str) -> Result<Arc<dyn Store>> {
        create_private_folder(&self.agent(agent))?;
        Ok(Arc::new(SqliteStore::open(&self.store(agent))?))
    }

    fn remove(&self, agent: &str) -> Result<()> {
        Ok(SqliteStore::remove(&self.store(agent))?)
    }
}
