//! Writes a transcript to a compressed file, which is what allows it to be deleted.
//!
//! An [`Archive`] exists only once its file has been synced, read back and found equal to the store.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::json;

use crate::error::{Result, StoreError};
use crate::query::TranscriptInfo;
use crate::row::Row;

const EXTENSION: &str = ".jsonl.zst";
const STAMP: &str = "%Y%m%dT%H%M%S%.3fZ";
const LEVEL: i32 = 6;
const MAX_ID_CHARS: usize = 64;

/// A verified copy of one transcript, and what the transcript was when it was copied.
#[derive(Debug, Clone)]
pub struct Archive {
    pub path: PathBuf,
    pub bytes: u64,
    pub(crate) info: TranscriptInfo,
    /// None for a transcript that is no longer its key's present one.
    pub(crate) row: Option<Row>,
}

impl Archive {
    /// How the name of a file starts while it is being written.
    pub const PARTIAL: &str = ".partial-";

    /// When the file of this name was written, if it is an archive. File times do not survive a copy.
    pub fn written_at(name: &str) -> Option<i64> {
        let (stamp, _) = name.strip_suffix(EXTENSION)?.split_once('-')?;
        let time = jiff::civil::DateTime::strptime(STAMP, stamp).ok()?;
        Some(jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_millisecond())
    }

    /// Copies a transcript's `lines` into `folder`, as a pi transcript whose header also has the key,
    /// the leaf and the row. `number` is unique to the transcript.
    pub(crate) fn write(
        info: TranscriptInfo,
        row: Option<Row>,
        lines: impl Iterator<Item = Result<String>>,
        number: i64,
        folder: &Path,
        now: i64,
    ) -> Result<Self> {
        let mut header = info.header.clone();
        let mut own = json!({ "key": info.key, "leaf": info.leaf });
        if let Some(row) = &row {
            own["row"] = json!(row);
        }
        header.extra.insert("tersely".into(), own);

        // An imported id may hold anything; the number alone makes the name unique.
        let id: String =
            header.id.matches(|c: char| c.is_ascii_alphanumeric() || c == '-').take(MAX_ID_CHARS).collect();
        let stamp = Timestamp::from_millisecond(now).unwrap_or_default().strftime(STAMP);
        let path = folder.join(format!("{stamp}-{number}-{id}{EXTENSION}"));
        let lines = std::iter::once(Ok(serde_json::to_string(&header)?)).chain(lines);
        match write_verified(lines, folder, &path) {
            Ok(bytes) => Ok(Self { path, bytes, info, row }),
            Err(cause) => Err(StoreError::Archive { path, cause: Box::new(cause) }),
        }
    }
}

/// Archives whose originals are still in the store. Unless a deletion takes them, dropping this removes their files.
#[derive(Debug, Default)]
pub struct Archives(pub(crate) Vec<Archive>);

impl Archives {
    pub fn files(&self) -> &[Archive] {
        &self.0
    }

    /// Whether one of them is of its key's present transcript.
    pub fn holds_row(&self) -> bool {
        self.0.iter().any(|archive| archive.row.is_some())
    }
}

impl Drop for Archives {
    fn drop(&mut self) {
        self.0.iter().for_each(|archive| _ = std::fs::remove_file(&archive.path));
    }
}

/// Returns the file's size.
fn write_verified(lines: impl Iterator<Item = Result<String>>, folder: &Path, path: &Path) -> Result<u64> {
    let mut file = tempfile::Builder::new().prefix(Archive::PARTIAL).tempfile_in(folder)?;
    let (mut encoder, mut written) = (zstd::Encoder::new(&mut file, LEVEL)?, blake3::Hasher::new());
    encoder.include_checksum(true)?;
    for line in lines {
        let line = line? + "\n";
        encoder.write_all(line.as_bytes())?;
        written.update(line.as_bytes());
    }
    encoder.finish()?.as_file().sync_all()?;

    let bytes = file.stream_position()?;
    if blake3::Hasher::new().update_reader(zstd::Decoder::new(file.reopen()?)?)?.finalize() != written.finalize() {
        return Err(io::Error::other("it does not read back as it was written").into());
    }
    // Two deletions can race. Each must own its file, since the loser removes its own.
    file.persist_noclobber(path).map_err(|failure| failure.error)?;
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(bytes)
}
