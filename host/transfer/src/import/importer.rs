//! Finds what there is to import, and reports what became of it.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tersely_engine::key::{DEFAULT_AGENT, agent_id};
use tersely_engine::runtime::{Clock, blocking};
use tersely_engine::session::Sessions;
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_gateway::Home;
use tersely_gateway::config::LiveConfig;

use super::folder::{Found, ROWS_FILE, file_name, size};
use super::item::Item;
use super::place::Wanted;
use super::settings::{CarriedSettings, SETTINGS_FILE, carry_settings};
use super::source::Source;
use super::transcript::{Imported, import_item};
use crate::draft::require_absolute;
use crate::queue::Running;
use crate::report::{Failure, Omission};

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImportOptions {
    /// An absolute path on the daemon's machine: a folder of OpenClaw's, or a transcript.
    #[schema(value_type = String)]
    pub path: PathBuf,
    /// The key for a single transcript.
    pub key: Option<String>,
    /// Leave config.json5 as it is.
    #[serde(default)]
    pub no_settings: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ImportReport {
    pub transcripts: Vec<Imported>,
    /// What could not be read or stored. Importing again tries it again.
    pub failed: Vec<Failure>,
    pub skipped: Vec<Omission>,
    pub settings: CarriedSettings,
}

#[derive(Clone)]
pub(crate) struct Importer {
    sessions: Sessions,
    config: LiveConfig,
    home: Home,
    clock: Clock,
}

impl Importer {
    pub fn new(sessions: Sessions, config: LiveConfig, home: Home, clock: Clock) -> Self {
        Self { sessions, config, home, clock }
    }

    pub async fn import_bytes(
        &self,
        running: &Running,
        bytes: Bytes,
        name: String,
        key: Option<&str>,
    ) -> Result<Imported> {
        let wanted = wanted(key)?;
        self.discard_unfinished(running).await;
        import_item(running, &self.sessions, Item::new(name, Source::Upload(bytes), wanted), self.clock.now()).await
    }

    pub async fn import(&self, running: &Running, options: ImportOptions) -> Result<ImportReport> {
        require_absolute(&options.path)?;
        let path = fs::canonicalize(&options.path).map_err(EngineError::file("read", &options.path))?;
        if self.home.is_store_file(&path) {
            let problem = format!("{} is Tersely's own store", path.display());
            return Err(EngineError::invalid(problem, "`tersely export` and `tersely backup` copy its sessions"));
        }
        if path.ends_with(Home::STORE_FILE) || !Home::new(path.clone()).agents().is_empty() {
            let hint = "point TERSELY_HOME at the state folder; to merge it with this one, export it from there first";
            return Err(EngineError::invalid(format!("{} is Tersely's state or a backup", path.display()), hint));
        }
        let (wanted, is_single) = (wanted(options.key.as_deref())?, !path.is_dir() && !Found::has_rows(&path));
        if options.key.is_some() && !is_single {
            return Err(EngineError::invalid("a key is for a single transcript", "leave it out, or name one file"));
        }
        self.discard_unfinished(running).await;
        let (source, scratch) = (path.clone(), self.scratch_folder());
        let found = match is_single {
            true => Found { items: vec![Item::of_file(&options.path, wanted)], ..Found::default() },
            false => blocking(move || Ok(Found::at(&source, &scratch))).await?,
        };
        let settings = Some(path.join(SETTINGS_FILE)).filter(|file| file.is_file() && !options.no_settings);
        if found.items.is_empty() && found.failed.is_empty() && settings.is_none() {
            let below = fs::read_dir(&path).into_iter().flatten().flatten().map(|folder| folder.path());
            let hint = match below.filter(|folder| folder.join(SETTINGS_FILE).is_file()).min() {
                Some(folder) => format!("give OpenClaw's state folder itself: {}", folder.display()),
                None => "give OpenClaw's state folder, such as ~/.openclaw, or a transcript file".into(),
            };
            return Err(EngineError::invalid(format!("there are no sessions in {}", path.display()), hint));
        }
        let mut report = self.import_found(running, found).await;
        self.discard_unfinished(running).await;
        if let Some(file) = settings {
            match carry_settings(&self.config, &self.home, &file).await {
                Ok(carried) => report.settings = carried,
                Err(error) => report.failed.push(Failure::new(file.display(), &error)),
            }
        }
        Ok(report)
    }

    pub async fn import_legacy(&self, running: &Running) {
        let agents = fs::read_dir(self.home.path().join("agents")).into_iter().flatten().flatten();
        for folder in agents.map(|agent| agent.path()).filter(|folder| folder.join("sessions").is_dir()) {
            if let Err(error) =
                self.import_placed(running, agent_id(&file_name(&folder)), folder.join("sessions")).await
            {
                tracing::warn!("{} was not imported: {error}; {}", folder.display(), error.hint());
            }
        }
    }

    async fn import_placed(&self, running: &Running, agent: String, folder: PathBuf) -> Result<()> {
        let store = self.sessions.stores().open(&agent).await?;
        let mut known = store.legacy_files().await?;
        let files = fs::read_dir(&folder).map_err(EngineError::file("read", &folder))?.flatten();
        let mut new: HashMap<_, _> = files.map(|file| (file_name(&file.path()), size(&file.path()) as i64)).collect();
        // A store of 0.1.0 noted them under the folder's name less what is not ASCII.
        if let Some(plain) =
            self.sessions.stores().existing(&agent_id(&agent.replace(|c: char| !c.is_ascii(), "-"))).await?
        {
            known.extend(plain.legacy_files().await?.into_iter().filter(|(name, bytes)| new.get(name) == Some(bytes)));
        }
        new.retain(|name, bytes| known.get(name) != Some(bytes));
        if new.is_empty() {
            return Ok(());
        }
        let mut found = blocking(move || Ok(Found::in_sessions_folder(&folder, &agent))).await?;
        // What has been imported and deleted since must not come back.
        found.items.retain(|item| match (&item.source, &item.wanted) {
            (_, Wanted::Present(..)) if !known.contains_key(ROWS_FILE) => true,
            (Source::File(path), _) => new.contains_key(&file_name(path)),
            _ => false,
        });
        let report = self.import_found(running, found).await;
        for Imported { name, key, added, warnings, .. } in &report.transcripts {
            tracing::info!(%key, added, warnings = warnings.len(), "imported {name:?}");
        }
        for Failure { name, problem, hint } in &report.failed {
            tracing::warn!("{name:?} was not imported: {problem}; {hint}");
            new.remove(&file_name(name.as_ref()));
        }
        Ok(store.note_legacy_files(new).await?)
    }

    async fn import_found(&self, running: &Running, Found { items, failed, skipped }: Found) -> ImportReport {
        let mut report = ImportReport { failed, skipped, ..ImportReport::default() };
        running.expect(items.iter().map(|item| item.bytes).sum());
        for item in items {
            let name = item.name.clone();
            match import_item(running, &self.sessions, item, self.clock.now()).await {
                Ok(imported) => report.transcripts.push(imported),
                Err(error) => report.failed.push(Failure::new(name, &error)),
            }
        }
        report
    }

    /// Removes what an import that failed or was killed left behind. A store that cannot be written
    /// is reported when something is imported into it.
    pub async fn discard_unfinished(&self, _alone: &Running) {
        let _ = fs::remove_dir_all(self.scratch_folder());
        for agent in self.home.agents() {
            if let Ok(store) = self.sessions.stores().open(&agent).await {
                let _ = store.discard_staged().await;
            }
        }
    }

    fn scratch_folder(&self) -> PathBuf {
        self.home.path().join("import.tmp")
    }
}

fn wanted(key: Option<&str>) -> Result<Wanted> {
    let Some(key) = key.filter(|key| !key.is_empty()).map(SessionKey::parse).transpose()? else {
        return Ok(Wanted::Anywhere { agent: DEFAULT_AGENT.into(), archived: false });
    };
    key.history_owner().check_writable().map(|()| Wanted::Exactly(key))
}
