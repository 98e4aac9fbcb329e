//! Takes sessions in from files and from OpenClaw. A source is only ever read.
//!
//! | module | job |
//! | --- | --- |
//! | `folder`, `earlier` | find the transcripts, and the key of each |
//! | `source` | reads one in batches |
//! | `place`, `row` | decide where it goes, and with what row |
//! | `transcript` | stores it, atomically and once |
//! | `settings` | carries over the settings that apply |

mod earlier;
mod folder;
mod place;
mod row;
mod settings;
mod source;
mod transcript;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use earlier::RESET_STAMP;
pub(crate) use folder::ROWS_FILE;
pub(crate) use place::CLAIM;
pub(crate) use row::{safe_id, to_openclaw};
pub use settings::CarriedSettings;
pub use transcript::{Imported, Outcome};

use self::folder::{Found, file_name, size};
use self::place::Wanted;
use self::source::Source;
use self::transcript::Item;
use crate::history::refuse_proxy;
use crate::key::{DEFAULT_AGENT, agent_id};
use crate::transfer::{Omission, blocking, require_absolute};
use crate::{Gateway, GatewayError, Home, Result, SessionKey};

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

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Failure {
    pub name: String,
    pub problem: String,
    pub hint: String,
}

impl Failure {
    fn new(name: impl ToString, error: &GatewayError) -> Self {
        Self { name: name.to_string(), problem: error.to_string(), hint: error.hint() }
    }
}

impl Gateway {
    /// Imports one transcript file's bytes. `name` is what its key is made from, if none is given.
    pub async fn import_bytes(&self, bytes: Bytes, name: String, key: Option<&str>) -> Result<Imported> {
        let (wanted, _turn) = (wanted(key)?, self.transfers.begin().await);
        self.discard_unfinished().await;
        self.import_item(Item::new(name, Source::Upload(bytes), wanted)).await
    }

    /// Imports whatever is at a path. What fails blocks nothing else.
    pub async fn import(&self, options: ImportOptions) -> Result<ImportReport> {
        require_absolute(&options.path)?;
        let path = fs::canonicalize(&options.path).map_err(GatewayError::file("read", &options.path))?;
        if self.home.is_store_file(&path) {
            let problem = format!("{} is Tersely's own store", path.display());
            return Err(GatewayError::invalid(problem, "`tersely export` and `tersely backup` copy its sessions"));
        }
        if path.ends_with(Home::STORE_FILE) || !Home::new(path.clone()).agents().is_empty() {
            let hint = "point TERSELY_HOME at the state folder; to merge it with this one, export it from there first";
            return Err(GatewayError::invalid(format!("{} is Tersely's state or a backup", path.display()), hint));
        }
        let (wanted, is_single) = (wanted(options.key.as_deref())?, !path.is_dir() && !Found::has_rows(&path));
        if options.key.is_some() && !is_single {
            return Err(GatewayError::invalid("a key is for a single transcript", "leave it out, or name one file"));
        }
        let _turn = self.transfers.begin().await;
        self.discard_unfinished().await;
        let (source, scratch) = (path.clone(), self.scratch_folder());
        let found = match is_single {
            true => Found { items: vec![Item::of_file(&options.path, wanted)], ..Found::default() },
            false => blocking(move || Ok(Found::at(&source, &scratch))).await?,
        };
        let settings = Some(path.join(settings::FILE)).filter(|file| file.is_file() && !options.no_settings);
        if found.items.is_empty() && found.failed.is_empty() && settings.is_none() {
            let below = fs::read_dir(&path).into_iter().flatten().flatten().map(|folder| folder.path());
            let hint = match below.filter(|folder| folder.join(settings::FILE).is_file()).min() {
                Some(folder) => format!("give OpenClaw's state folder itself: {}", folder.display()),
                None => "give OpenClaw's state folder, such as ~/.openclaw, or a transcript file".into(),
            };
            return Err(GatewayError::invalid(format!("there are no sessions in {}", path.display()), hint));
        }
        let mut report = self.import_found(found).await;
        self.discard_unfinished().await;
        if let Some(file) = settings {
            match self.carry_settings(&file).await {
                Ok(carried) => report.settings = carried,
                Err(error) => report.failed.push(Failure::new(file.display(), &error)),
            }
        }
        Ok(report)
    }

    /// Imports the files in each agent's `sessions/` folder that are new, or have changed in size.
    pub(crate) async fn import_legacy(self: &Arc<Self>) {
        let _turn = self.transfers.begin().await;
        if self.is_daemon() {
            let gateway = self.clone();
            self.spawn(async move {
                let _turn = gateway.transfers.begin().await;
                gateway.discard_unfinished().await;
            });
        }
        let agents = fs::read_dir(self.home.path().join("agents")).into_iter().flatten().flatten();
        for folder in agents.map(|agent| agent.path()).filter(|folder| folder.join("sessions").is_dir()) {
            if let Err(error) = self.import_placed(agent_id(&file_name(&folder)), folder.join("sessions")).await {
                tracing::warn!("{} was not imported: {error}; {}", folder.display(), error.hint());
            }
        }
    }

    async fn import_placed(&self, agent: String, folder: PathBuf) -> Result<()> {
        let store = self.store(&agent)?;
        let known = store.read(|reader| reader.legacy_files()).await?;
        let files = fs::read_dir(&folder).map_err(GatewayError::file("read", &folder))?.flatten();
        let mut new: HashMap<_, _> = files.map(|file| (file_name(&file.path()), size(&file.path()) as i64)).collect();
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
        let report = self.import_found(found).await;
        for Imported { name, key, added, warnings, .. } in &report.transcripts {
            tracing::info!(%key, added, warnings = warnings.len(), "imported {name:?}");
        }
        for Failure { name, problem, hint } in &report.failed {
            tracing::warn!("{name:?} was not imported: {problem}; {hint}");
            new.remove(&file_name(name.as_ref()));
        }
        Ok(store
            .write(move |writer| new.iter().try_for_each(|(name, &bytes)| writer.note_legacy_file(name, bytes)))
            .await?)
    }

    async fn import_found(&self, Found { items, failed, skipped }: Found) -> ImportReport {
        let mut report = ImportReport { failed, skipped, ..ImportReport::default() };
        self.transfers.expect(items.iter().map(|item| item.bytes).sum());
        for item in items {
            let name = item.name.clone();
            match self.import_item(item).await {
                Ok(imported) => report.transcripts.push(imported),
                Err(error) => report.failed.push(Failure::new(name, &error)),
            }
        }
        report
    }

    /// Removes what an import that failed or was killed left behind. A store that cannot be written
    /// is reported when something is imported into it.
    async fn discard_unfinished(&self) {
        let _ = fs::remove_dir_all(self.scratch_folder());
        for store in self.home.agents().iter().filter_map(|agent| self.store(agent).ok()) {
            let _ = store.write(|writer| writer.discard_staged()).await;
            let _ = store.purge().await;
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
    refuse_proxy(&key).map(|()| Wanted::Exactly(key))
}
