//! Finds the transcripts in a folder of OpenClaw's, of either generation, and the key of each.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tersely_engine::files::create_private_folder;
use tersely_engine::key::{DEFAULT_AGENT, agent_id};
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_formats::files::mend_json;
use tersely_gateway::config::parse_json5;
use tersely_transcript::Extra;

use super::earlier::{Keys, reset_time};
use super::item::Item;
use super::openclaw::OpenClawStore;
use super::place::Wanted;
use super::row::from_openclaw;
use super::source::Source;
use crate::report::{Failure, Omission};

pub(crate) const ROWS_FILE: &str = "sessions.json";
const DATABASE: &str = "agent/openclaw-agent.sqlite";

/// What there is to import. A key's present transcript comes before its earlier ones.
#[derive(Default)]
pub(super) struct Found {
    pub items: Vec<Item>,
    pub failed: Vec<Failure>,
    pub skipped: Vec<Omission>,
}

impl Found {
    /// `path` is a state folder, an agent's folder, a folder of transcripts, or a file that holds rows.
    pub fn at(path: &Path, scratch: &Path) -> Self {
        let mut found = Self::default();
        if path.is_file() {
            let folder = path.parent().unwrap_or(path);
            if path.ends_with(ROWS_FILE) {
                found.sessions_folder(folder, &agent_of(folder));
            } else {
                found.database(path, &agent_of(folder), scratch);
            }
        } else if path.join("agents").is_dir() {
            for folder in found.list(&path.join("agents")).into_iter().filter(|folder| folder.is_dir()) {
                found.agent(&folder, scratch);
            }
        } else if path.join(DATABASE).exists() || path.join("sessions").is_dir() {
            found.agent(path, scratch);
        } else {
            found.sessions_folder(path, &agent_of(path));
        }
        found
    }

    pub fn in_sessions_folder(folder: &Path, agent: &str) -> Self {
        let mut found = Self::default();
        found.sessions_folder(folder, agent);
        found
    }

    /// Whether this file holds rows, and so stands for the transcripts that they name.
    pub fn has_rows(file: &Path) -> bool {
        file.ends_with(ROWS_FILE) || file.extension().is_some_and(|extension| extension == "sqlite")
    }

    fn agent(&mut self, folder: &Path, scratch: &Path) {
        let (sessions, database) = (folder.join("sessions"), folder.join(DATABASE));
        let agent = agent_of(&sessions);
        if database.exists() {
            self.database(&database, &agent, &scratch.join(file_name(folder)));
        }
        if sessions.is_dir() {
            self.sessions_folder(&sessions, &agent);
        }
    }

    fn database(&mut self, path: &Path, agent: &str, scratch: &Path) {
        let open = || -> Result<_> {
            create_private_folder(scratch)?;
            let unreadable =
                |cause| EngineError::invalid(format!("{cause}"), "give a copy of it that OpenClaw can open");
            let store = OpenClawStore::open(path, scratch).map_err(unreadable)?;
            Ok((store.rows().map_err(unreadable)?, store.transcripts().map_err(unreadable)?, store))
        };
        let Some((rows, transcripts, store)) = self.attempt(path.display(), open()) else { return };
        let bytes = size(path) / transcripts.len().max(1) as u64;
        // Packed transcripts come first, and can have the id of a later one.
        let newest: HashMap<_, _> = transcripts.iter().enumerate().map(|(at, t)| (t.session_id.clone(), at)).collect();
        let mut claimed = HashSet::new();
        let name = |key: &str| format!("{}, {key}", path.display());
        for (key, json) in rows {
            let fields = serde_json::from_slice(&mend_json(json.as_bytes())).unwrap_or_default();
            let Some(mut item) = self.attempt(name(&key), Item::of_row(&name(&key), agent, &key, fields)) else {
                continue;
            };
            if let Some(&at) = item.session_id.as_ref().and_then(|id| newest.get(id)) {
                claimed.insert(at);
                (item.source, item.bytes) = (Source::Database(store.clone(), transcripts[at].clone()), bytes);
            }
            self.items.push(item);
        }
        for (at, transcript) in transcripts.into_iter().enumerate().filter(|(at, _)| !claimed.contains(at)) {
            let id = &transcript.session_id;
            let session_id = if newest[id] == at { id.clone() } else { id_before_reset(id) };
            let Some(key) = self.attempt(name(&transcript.key), key_in(agent, &transcript.key)) else { continue };
            let item = Item::new(name(&session_id), Source::Database(store.clone(), transcript), Wanted::Earlier(key));
            self.items.push(Item { session_id: Some(session_id), bytes, ..item });
        }
    }

    fn sessions_folder(&mut self, folder: &Path, agent: &str) {
        let files = self.list(folder).into_iter().filter(|path| path.is_file());
        let files: BTreeMap<_, _> = files.map(|path| (file_name(&path), path)).collect();
        let rows_file = folder.join(ROWS_FILE);
        let rows = if rows_file.exists() { self.attempt(rows_file.display(), read_rows(&rows_file)) } else { None };
        let is_openclaw = rows.is_some() || folder.with_file_name("agent").is_dir();
        let (mut unclaimed, mut keys) = (files.clone(), Keys::default());
        let mut present = HashMap::new();
        for (key, fields) in rows.into_iter().flatten() {
            let (name, named) = (format!("{}, {key}", rows_file.display()), fields["sessionFile"].clone());
            let Some(mut item) = self.attempt(&name, Item::of_row(&name, agent, &key, fields)) else { continue };
            let path = transcript_file(&files, named.as_str(), item.session_id.as_deref().unwrap_or_default());
            match path.inspect(|path| _ = unclaimed.remove(&file_name(path))).filter(|path| size(path) > 0) {
                Some(path) => {
                    (item.name, item.source, item.bytes) =
                        (path.display().to_string(), Source::File(path.clone()), size(path))
                }
                None => item.warnings.push("it has no transcript, so the session starts empty".into()),
            }
            keys.note_present(&item);
            if let Wanted::Present(key, row) = &item.wanted {
                present.insert(row.session_id.clone(), key.clone());
            }
            self.items.push(item);
        }

        let mut others: Vec<_> =
            unclaimed.into_iter().filter(|(name, _)| name.to_ascii_lowercase().contains(".jsonl")).collect();
        others.sort_by_key(|(name, _)| std::cmp::Reverse(reset_time(name)));
        for (name, path) in others {
            if let Some(reason) = reason_to_skip(&name) {
                self.skipped.push(Omission::new(path.display(), reason));
                continue;
            }
            let anywhere = || Wanted::Anywhere { agent: agent.into(), archived: is_openclaw };
            let mut item = Item::of_file(&path, keys.of_earlier(&name, &path).map_or_else(anywhere, Wanted::Earlier));
            // A reset may keep the id. What came before it must not pass for more of the present transcript.
            if name.contains(".reset.")
                && let Some((id, key)) = item.source.header().and_then(|header| present.get_key_value(&header.id))
            {
                (item.session_id, item.wanted) = (Some(id_before_reset(id)), Wanted::Earlier(key.clone()));
            }
            self.items.push(item);
        }
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        let listed = fs::read_dir(folder).and_then(|files| files.map(|file| Ok(file?.path())).collect());
        let mut paths: Vec<_> =
            self.attempt(folder.display(), listed.map_err(EngineError::file("read", folder))).unwrap_or_default();
        paths.sort();
        paths
    }

    fn attempt<T>(&mut self, name: impl ToString, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failed.push(Failure::new(name, &error))).ok()
    }
}

impl Item {
    pub fn of_file(path: &Path, wanted: Wanted) -> Self {
        Self { bytes: size(path), ..Self::new(path.display().to_string(), Source::File(path.into()), wanted) }
    }

    /// Its transcript has yet to be found.
    fn of_row(name: &str, agent: &str, key: &str, fields: Value) -> Result<Self> {
        let Value::Object(fields) = fields else {
            return Err(EngineError::invalid("the row is not a JSON object", "mend or remove it, and import again"));
        };
        let mut warnings = Vec::new();
        let row = from_openclaw(fields, &mut warnings);
        let session_id = Some(row.session_id.clone()).filter(|id| !id.is_empty());
        let wanted = Wanted::Present(key_in(agent, key)?, row.into());
        Ok(Self { session_id, warnings, ..Self::new(name.into(), Source::Nothing, wanted) })
    }
}

fn id_before_reset(id: &str) -> String {
    format!("{id}-reset")
}

/// `named` is a path on the machine that wrote it, so only its last part counts.
fn transcript_file<'a>(files: &'a BTreeMap<String, PathBuf>, named: Option<&str>, id: &str) -> Option<&'a PathBuf> {
    let named = named.and_then(|path| files.get(path.rsplit(['/', '\\']).next()?));
    let topic = format!("{id}-topic-");
    let in_topic =
        files.range(topic.clone()..).next().filter(|(name, _)| name.starts_with(&topic) && name.ends_with(".jsonl"));
    named.or(files.get(&format!("{id}.jsonl"))).or(in_topic.map(|(_, path)| path))
}

fn reason_to_skip(name: &str) -> Option<&'static str> {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    if has(&[".jsonl.deleted."]) {
        return Some("its session was deleted; import the file by itself to get it back");
    }
    has(&[".trajectory.", ".checkpoint.", ".lock", ".tmp", ".bak"]).then_some("it is a trace, a lock or a copy")
}

fn read_rows(path: &Path) -> Result<Extra> {
    let bytes = fs::read(path).map_err(EngineError::file("read", path))?;
    let text = String::from_utf8_lossy(&mend_json(&bytes)).into_owned();
    // OpenClaw allows edits by hand. JSON5 is much slower, so it is for the files that need it.
    serde_json::from_str(&text).or_else(|_| parse_json5(&text)).map_err(|cause| {
        EngineError::invalid(format!("it is not a JSON object of session rows: {cause}"), "mend it, and import again")
    })
}

/// A key such as `global` belongs to the agent in whose folder it is.
fn key_in(agent: &str, key: &str) -> Result<SessionKey> {
    let parsed = SessionKey::parse(key)?;
    if parsed.rest() == key.trim() { SessionKey::parse(&format!("agent:{agent}:{key}")) } else { Ok(parsed) }
}

/// The agent of a folder that lies in `agents/<id>/`.
fn agent_of(folder: &Path) -> String {
    let agent = folder.parent().filter(|agent| agent.parent().is_some_and(|all| all.ends_with("agents")));
    agent.map_or(DEFAULT_AGENT.into(), |agent| agent_id(&file_name(agent)))
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}
