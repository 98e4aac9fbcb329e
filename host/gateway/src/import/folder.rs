//! Finds the transcripts in a folder of OpenClaw's, of either generation, and the key of each.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tersely_formats::files::mend_json;
use tersely_store::{OpenClawStore, Row};
use tersely_transcript::Extra;

use super::Failure;
use super::place::{Wanted, millis};
use super::row::from_openclaw;
use super::source::Source;
use super::transcript::Item;
use crate::home::create_private_folder;
use crate::key::{DEFAULT_AGENT, agent_id};
use crate::transfer::Omission;
use crate::{GatewayError, Result, SessionKey};

pub(crate) const ROWS_FILE: &str = "sessions.json";
const DATABASE: &str = "agent/openclaw-agent.sqlite";
/// A reset's successor gets its header with its first turn, which follows at once.
const SUCCESSOR_WITHIN_MS: i64 = 30_000;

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
                |cause| GatewayError::invalid(format!("{cause}"), "give a copy of it that OpenClaw can open");
            let store = OpenClawStore::open(path, scratch).map_err(unreadable)?;
            Ok((store.rows().map_err(unreadable)?, store.transcripts().map_err(unreadable)?, store))
        };
        let Some((rows, transcripts, store)) = self.attempt(path.display(), open()) else { return };
        let bytes = size(path) / transcripts.len().max(1) as u64;
        let mut unclaimed: indexmap::IndexMap<_, _> =
            transcripts.into_iter().map(|t| (t.session_id.clone(), t)).collect();
        let name = |key: &str| format!("{}, {key}", path.display());
        for (key, json) in rows {
            let fields = serde_json::from_slice(&mend_json(json.as_bytes())).unwrap_or_default();
            let Some((key, row, warnings)) = self.attempt(name(&key), parse_row(agent, &key, fields)) else { continue };
            let transcript = unclaimed.swap_remove(&row.session_id);
            let source = transcript.map_or(Source::Nothing, |transcript| Source::Database(store.clone(), transcript));
            let (name, session_id) = (name(key.as_str()), Some(row.session_id.clone()));
            self.items.push(Item {
                name,
                source,
                wanted: Wanted::Present(key, row.into()),
                session_id,
                bytes,
                warnings,
            });
        }
        for (session_id, transcript) in unclaimed {
            let Some(key) = self.attempt(name(&transcript.key), key_in(agent, &transcript.key)) else { continue };
            let (name, source) = (name(&session_id), Source::Database(store.clone(), transcript));
            let session_id = Some(session_id);
            self.items.push(Item {
                name,
                source,
                wanted: Wanted::Earlier(key),
                session_id,
                bytes,
                warnings: Vec::new(),
            });
        }
    }

    pub fn sessions_folder(&mut self, folder: &Path, agent: &str) {
        let files = self.list(folder).into_iter().filter(|path| path.is_file());
        let files: BTreeMap<_, _> = files.map(|path| (file_name(&path), path)).collect();
        let rows_file = folder.join(ROWS_FILE);
        let rows = if rows_file.exists() { self.attempt(rows_file.display(), read_rows(&rows_file)) } else { None };
        if rows_file.exists() && rows.is_none() {
            // Imported now, they would be under keys of their own once the file has been mended.
            return self.skipped.push(Omission::new(folder.display(), "its transcripts' keys are in the damaged file"));
        }
        let (mut unclaimed, mut keys) = (files.clone(), Keys::default());
        for (key, fields) in rows.iter().flatten() {
            let named =
                fields["sessionFile"].as_str().and_then(|path| path.rsplit(['/', '\\']).next()).map(str::to_owned);
            let name = format!("{}, {key}", rows_file.display());
            let Some((key, row, mut warnings)) = self.attempt(&name, parse_row(agent, key, fields.clone())) else {
                continue;
            };
            let topic = format!("{}-topic-", row.session_id);
            let in_topic = files
                .range(topic.clone()..)
                .next()
                .filter(|(name, _)| name.starts_with(&topic) && name.ends_with(".jsonl"));
            let by_id = files.get_key_value(&format!("{}.jsonl", row.session_id));
            let file = named.and_then(|name| files.get_key_value(&name)).or(by_id).or(in_topic);
            let path = file.map(|(name, path)| (unclaimed.remove(name), path).1).filter(|path| size(path) > 0);
            warnings.extend(path.is_none().then(|| "it has no transcript, so the session starts empty".into()));
            let source = path.map_or(Source::Nothing, |path| Source::File(path.clone()));
            keys.note_present(&key, &row, &source);
            let (name, bytes) = path.map_or((name, 0), |path| (path.display().to_string(), size(path)));
            let session_id = Some(row.session_id.clone());
            self.items.push(Item {
                name,
                source,
                wanted: Wanted::Present(key, row.into()),
                session_id,
                bytes,
                warnings,
            });
        }

        let mut others: Vec<_> =
            unclaimed.into_iter().filter(|(name, _)| name.to_ascii_lowercase().contains(".jsonl")).collect();
        others.sort_by_key(|(name, _)| std::cmp::Reverse(reset_time(name)));
        let is_openclaw = rows.is_some() || folder.with_file_name("agent").is_dir();
        for (name, path) in others {
            if let Some(reason) = reason_to_skip(&name) {
                self.skipped.push(Omission::new(path.display(), reason));
                continue;
            }
            let anywhere = || Wanted::Anywhere { agent: agent.into(), archived: is_openclaw };
            self.items.push(Item::of_file(&path, keys.of_earlier(&name, &path).map_or_else(anywhere, Wanted::Earlier)));
        }
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        let listed = fs::read_dir(folder).and_then(|files| files.map(|file| Ok(file?.path())).collect());
        let mut paths: Vec<_> =
            self.attempt(folder.display(), listed.map_err(GatewayError::file("read", folder))).unwrap_or_default();
        paths.sort();
        paths
    }

    fn attempt<T>(&mut self, name: impl ToString, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failed.push(Failure::new(name, &error))).ok()
    }
}

impl Item {
    pub fn of_file(path: &Path, wanted: Wanted) -> Self {
        let (name, source) = (path.display().to_string(), Source::File(path.into()));
        Self { name, source, wanted, session_id: None, bytes: size(path), warnings: Vec::new() }
    }
}

/// What tells the key of a transcript that no row names.
#[derive(Default)]
struct Keys {
    by_session_id: HashMap<String, SessionKey>,
    /// When each transcript began, and its key if that is known.
    starts: BTreeMap<(i64, String), Option<SessionKey>>,
}

impl Keys {
    fn note_present(&mut self, key: &SessionKey, row: &Row, source: &Source) {
        let family = row.extra.get("usageFamilySessionIds").and_then(Value::as_array).into_iter().flatten();
        let ids = family.filter_map(Value::as_str).chain(row.previous_session_id.as_deref());
        self.by_session_id.extend(ids.map(|id| (id.to_owned(), key.clone())));
        let began = source.header().and_then(|header| millis(&header.timestamp));
        self.starts.extend(began.map(|began| ((began, row.session_id.clone()), Some(key.clone()))));
    }

    /// A row may list its earlier ids. Failing that, a reset belongs to the one transcript that began
    /// just after it, so resets must be asked about newest first.
    fn of_earlier(&mut self, name: &str, path: &Path) -> Option<SessionKey> {
        let header = Source::File(path.into()).header()?;
        let by_time = reset_time(name).and_then(|reset| {
            let mut next = self.starts.range((reset, String::new())..(reset + SUCCESSOR_WITHIN_MS, String::new()));
            next.next().filter(|_| next.next().is_none())?.1.clone()
        });
        let key = self.by_session_id.get(&header.id).cloned().or(by_time);
        self.starts.extend(millis(&header.timestamp).map(|began| ((began, header.id), key.clone())));
        key
    }
}

/// The stamp in the name of a reset archive: ISO 8601, with `-` for `:`.
pub(crate) const RESET_STAMP: &str = "%Y-%m-%dT%H-%M-%S%.3fZ";

fn reset_time(name: &str) -> Option<i64> {
    let (date, time) = name.split_once(".reset.")?.1.trim_end_matches(".zst").split_once('T')?;
    millis(&format!("{date}T{}", time.replace('-', ":")))
}

fn reason_to_skip(name: &str) -> Option<&'static str> {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    if has(&[".jsonl.deleted."]) {
        return Some("its session was deleted; import the file by itself to get it back");
    }
    has(&[".trajectory.", ".checkpoint.", ".lock", ".tmp", ".bak"]).then_some("it is a trace, a lock or a copy")
}

fn read_rows(path: &Path) -> Result<Extra> {
    let bytes = fs::read(path).map_err(GatewayError::file("read", path))?;
    let text = String::from_utf8_lossy(&mend_json(&bytes)).into_owned();
    // OpenClaw allows edits by hand. JSON5 is much slower, so it is for the files that need it.
    serde_json::from_str(&text).or_else(|_| json5::from_str(&text)).map_err(|cause| {
        GatewayError::invalid(format!("it is not a JSON object of session rows: {cause}"), "mend it, and import again")
    })
}

fn parse_row(agent: &str, key: &str, fields: Value) -> Result<(SessionKey, Row, Vec<String>)> {
    let Value::Object(fields) = fields else {
        return Err(GatewayError::invalid("the row is not a JSON object", "mend or remove it, and import again"));
    };
    let (key, mut warnings) = (key_in(agent, key)?, Vec::new());
    let mut row = from_openclaw(fields, &mut warnings);
    if row.session_id.is_empty() {
        row.session_id = super::row::safe_id(key.as_str());
    }
    Ok((key, row, warnings))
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
