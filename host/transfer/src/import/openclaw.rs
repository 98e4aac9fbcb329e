//! Reads an agent's database of OpenClaw's. The file is never written, and none is made beside it.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde_json::Value;
use tersely_store::{Result, StoreError};

/// OpenClaw compresses no event that is larger.
const MAX_EVENT_BYTES: usize = 4 << 20;
const COPY_ATTEMPTS: usize = 5;

/// A cheap handle.
#[derive(Clone)]
pub(super) struct OpenClawStore {
    db: Arc<Mutex<Connection>>,
    /// Where transcripts that were moved out of the database lie.
    cold_folder: PathBuf,
}

#[derive(Debug, Clone)]
pub(super) struct OpenClawTranscript {
    pub key: String,
    pub session_id: String,
    /// Set for one that a reset packed away.
    archive_name: Option<String>,
}

impl OpenClawStore {
    /// A write-ahead log holds the newest events, and SQLite reads one only by writing beside it.
    /// So a database that has one is read from a copy in `scratch`. Even an empty log means that it is in use.
    pub fn open(path: &Path, scratch: &Path) -> Result<Self> {
        let db = if log_of(path).exists() {
            Connection::open(copy_with_log(path, scratch)?)?
        } else {
            let escaped = path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?
        };
        let agent = path.ancestors().nth(2).unwrap_or(path);
        Ok(Self { db: Arc::new(Mutex::new(db)), cold_folder: agent.join("sessions/cold") })
    }

    /// Each key, and its row as JSON. Releases before the SQLite store keep none here.
    pub fn rows(&self) -> Result<Vec<(String, String)>> {
        self.select_all("session_nodes", "SELECT session_key, entry_json FROM session_nodes", |row| row.try_into())
    }

    /// Every transcript but those that were deleted, oldest first.
    pub fn transcripts(&self) -> Result<Vec<OpenClawTranscript>> {
        let parse = |row: &rusqlite::Row| {
            Ok(OpenClawTranscript { key: row.get(0)?, session_id: row.get(1)?, archive_name: row.get(2)? })
        };
        let packed = "SELECT session_key, session_id, archive_name FROM session_transcript_archives
                      WHERE reason = 'reset' ORDER BY created_at";
        let kept = "SELECT session_key, session_id, NULL FROM session_windows ORDER BY created_at";
        let packed = self.select_all("session_transcript_archives", packed, parse)?;
        Ok([packed, self.select_all("session_windows", kept, parse)?].concat())
    }

    /// The transcript as JSONL, which for a packed one may be compressed.
    pub fn read(&self, transcript: &OpenClawTranscript) -> Result<Box<dyn Read + Send>> {
        let db = self.db.lock();
        if let Some(name) = &transcript.archive_name {
            let sql = "SELECT archive_blob FROM session_transcript_archives WHERE archive_name = ?";
            return Ok(Box::new(Cursor::new(db.query_row(sql, [name], |row| row.get::<_, Vec<u8>>(0))?)));
        }
        let cold = "SELECT archive_name, archive_blob FROM session_transcript_cold_archives WHERE session_id = ?";
        if db.table_exists(None, "session_transcript_cold_archives")?
            && let Some((name, blob)) = db.query_row(cold, [&transcript.session_id], |row| row.try_into()).optional()?
        {
            return self.read_cold(name, blob);
        }
        let (store, session_id, mut seq) = (self.clone(), transcript.session_id.clone(), i64::MIN);
        let events = std::iter::from_fn(move || store.event_after(&session_id, &mut seq).transpose());
        Ok(Box::new(Lines::new(events.map(|event| event.map_err(io::Error::other)))))
    }

    fn event_after(&self, session_id: &str, seq: &mut i64) -> Result<Option<Vec<u8>>> {
        let db = self.db.lock();
        // The first releases with this table have no column for compressed events.
        let mut select =
            db.prepare_cached("SELECT * FROM transcript_events WHERE session_id = ? AND seq > ? ORDER BY seq LIMIT 1")?;
        let mut rows = select.query(params![session_id, *seq])?;
        let Some(row) = rows.next()? else { return Ok(None) };
        *seq = row.get("seq")?;
        Ok(Some(match row.get_ref("event_json")?.as_bytes() {
            Ok(json) => json.to_vec(),
            Err(_) => zstd::bulk::decompress(&row.get::<_, Vec<u8>>("event_zstd")?, MAX_EVENT_BYTES)?,
        }))
    }

    /// A cold archive is compressed JSONL of table rows, among them those of the events.
    fn read_cold(&self, name: String, blob: Option<Vec<u8>>) -> Result<Box<dyn Read + Send>> {
        let packed: Box<dyn Read + Send> = match blob {
            Some(blob) => Box::new(Cursor::new(blob)),
            None => {
                Box::new(std::fs::File::open(self.cold_folder.join(Path::new(&name).file_name().unwrap_or_default()))?)
            }
        };
        let event = |line: io::Result<String>| {
            let record: Value = serde_json::from_str(&line?)?;
            Ok(record["row"]["event_json"].as_str().map(Vec::from))
        };
        let lines = BufReader::new(zstd::Decoder::new(packed)?).lines();
        Ok(Box::new(Lines::new(lines.filter_map(move |line| event(line).transpose()))))
    }

    fn select_all<T>(
        &self,
        table: &str,
        sql: &str,
        parse: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let db = self.db.lock();
        if !db.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?")?.exists([table])? {
            return Ok(Vec::new());
        }
        Ok(db.prepare(sql)?.query_map([], parse)?.collect::<rusqlite::Result<_>>()?)
    }
}

fn log_of(database: &Path) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push("-wal");
    name.into()
}

/// The two copies belong together if no checkpoint changed the database meanwhile.
fn copy_with_log(path: &Path, scratch: &Path) -> Result<PathBuf> {
    let copy = scratch.join("openclaw.sqlite");
    let copy_file = |from: &Path, to: &Path| io::copy(&mut std::fs::File::open(from)?, &mut std::fs::File::create(to)?);
    for _ in 0..COPY_ATTEMPTS {
        let before = path.metadata()?.modified()?;
        copy_file(path, &copy)?;
        copy_file(&log_of(path), &log_of(&copy))?;
        if path.metadata()?.modified()? == before {
            return Ok(copy);
        }
    }
    Err(StoreError::from(io::Error::other("it kept changing while it was copied; stop OpenClaw first")))
}

/// Reads JSON documents as JSONL.
struct Lines<I> {
    documents: I,
    line: Cursor<Vec<u8>>,
}

impl<I: Iterator<Item = io::Result<Vec<u8>>>> Lines<I> {
    fn new(documents: I) -> Self {
        Self { documents, line: Cursor::default() }
    }
}

impl<I: Iterator<Item = io::Result<Vec<u8>>>> Read for Lines<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty()
            && let Some(mut document) = self.documents.next().transpose()?
        {
            document.push(b'\n');
            self.line = Cursor::new(document);
        }
        self.line.read(buffer)
    }
}
