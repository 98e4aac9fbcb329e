//! Resets, routing and maintenance, on a real store and a clock that the test moves.

mod limits;
mod resets;
mod routing;
mod year;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::Value;
use tersely_engine::SessionKey;
use tersely_engine::runtime::Clock;
use tersely_gateway::config::Config;
use tersely_gateway::inspect::SessionQuery;
use tersely_gateway::upkeep::{CleanupOptions, StoreCleanup};
use tersely_gateway::{Gateway, Home, Role};
use tersely_transcript::Message;

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

struct World {
    gateway: Gateway,
    now: Arc<AtomicI64>,
    _folder: tempfile::TempDir,
}

fn key(text: &str) -> SessionKey {
    SessionKey::parse(text).unwrap()
}

fn config(text: &str) -> Config {
    Config::parse(text, "config.json5".as_ref()).unwrap()
}

impl World {
    /// It starts at midnight UTC on 1 March 2030.
    async fn new(settings: &str) -> Self {
        // A year is some ten thousand syncs, which a folder in memory spares.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let (home, now) = (Home::new(folder.path().into()), Arc::new(AtomicI64::default()));
        let (role, clock) = (Role::Command(home.lock().unwrap()), now.clone());
        let gateway = Gateway::open_with_clock(home, config(settings), role, Clock::new(move || clock.load(SeqCst)));
        let world = Self { gateway: gateway.await.unwrap(), now, _folder: folder };
        world.set_clock("2030-03-01T00:00Z");
        world
    }

    fn set_clock(&self, time: &str) {
        self.now.store(time.parse::<jiff::Timestamp>().unwrap().as_millisecond(), SeqCst);
    }

    fn wait(&self, millis: i64) {
        self.now.fetch_add(millis, SeqCst);
    }

    /// Returns the transcript that the message went to.
    async fn say(&self, session: &str, text: &str) -> String {
        self.gateway.engine.intake.append(&key(session), vec![Message::user(text)], None).await.unwrap().session_id
    }

    async fn cleanup(&self, dry_run: bool) -> StoreCleanup {
        let options = CleanupOptions { dry_run, ..CleanupOptions::default() };
        let report = self.gateway.upkeep.cleanup(options).await.unwrap().stores.remove(0);
        assert_eq!(report.errors, [""; 0]);
        report
    }

    async fn keys(&self, archived: bool) -> Vec<String> {
        let query = SessionQuery { archived, limit: Some(5000), ..SessionQuery::default() };
        let sessions = self.gateway.inspector.list(query).await.unwrap().sessions;
        let mut keys: Vec<_> = sessions.iter().map(|session| key(&session.key).rest().to_owned()).collect();
        keys.sort();
        keys
    }

    fn archive_folder(&self) -> PathBuf {
        self.gateway.home.agent("main").join("archive")
    }

    fn archives(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(self.archive_folder()).into_iter().flatten().map(|file| file.unwrap().path());
        files.filter(|path| path.extension().is_some_and(|extension| extension == "zst")).collect()
    }

    /// Measured here, not taken from a report. SQLite's fixed-size index of the WAL is left out.
    fn bytes_on_disk(&self) -> u64 {
        let folders = [self.gateway.home.agent("main"), self.archive_folder()];
        let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let counted =
            files.filter(|file| file.path().is_file() && !file.file_name().to_string_lossy().ends_with("-shm"));
        counted.map(|file| file.metadata().unwrap().len()).sum()
    }
}

/// An archive's header and entries.
fn read_archive(path: &PathBuf) -> Vec<Value> {
    let text = BufReader::new(zstd::Decoder::new(std::fs::File::open(path).unwrap()).unwrap());
    text.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

/// Text that compresses about as well as a conversation does.
fn prose(words: usize, random: &mut fastrand::Rng) -> String {
    let vocabulary: Vec<_> = "the of a to river stone garden window answer reason market paper".split(' ').collect();
    (0..words).map(|_| vocabulary[random.usize(..vocabulary.len())]).collect::<Vec<_>>().join(" ")
}
