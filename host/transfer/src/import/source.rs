//! A transcript to import, wherever it lies, read in batches of bounded size.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tersely_engine::runtime::blocking;
use tersely_engine::{EngineError, Result};
use tersely_formats::files::{self, Format, MAX_FILE_BYTES, PiReader, ReadError, Reading};
use tersely_transcript::{Entry, EntryId, Header};

use super::openclaw::{OpenClawStore, OpenClawTranscript};
use crate::tuning::{BATCH_BYTES, BATCH_ENTRIES};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

#[derive(Clone)]
pub(super) enum Source {
    File(PathBuf),
    Upload(Bytes),
    Database(OpenClawStore, OpenClawTranscript),
    /// For a row whose transcript was never written.
    Nothing,
}

/// One pass over a source.
pub(super) struct Pass {
    pub header: Header,
    pub format: Format,
    entries: Entries,
    bytes_read: Arc<AtomicU64>,
}

enum Entries {
    Streamed(Box<PiReader<BufReader<Counted>>>),
    /// Other formats are understood only as a whole. The number counts the entries taken.
    Whole(Box<Reading>, usize),
}

pub(super) struct Batch {
    pub entries: Vec<Arc<Entry>>,
    pub is_last: bool,
}

impl Source {
    pub async fn open(&self) -> Result<Pass> {
        let source = self.clone();
        blocking(move || source.start().map_err(unreadable)).await
    }

    /// The header of a pi transcript, for which only its start is read.
    pub fn header(&self) -> Option<Header> {
        Some(PiReader::new(BufReader::new(self.bytes().ok()?)).ok()?.header().clone())
    }

    fn start(&self) -> std::result::Result<Pass, ReadError> {
        let bytes_read = Arc::<AtomicU64>::default();
        let reading = match PiReader::new(BufReader::new(Counted(self.bytes()?, bytes_read.clone()))) {
            Ok(reader) => {
                let (header, entries) = (reader.header().clone(), Entries::Streamed(reader.into()));
                return Ok(Pass { header, format: Format::Pi, entries, bytes_read });
            }
            Err(ReadError::Empty) if matches!(self, Self::Nothing | Self::Database(..)) => {
                Reading { format: Format::Pi, transcript: Default::default(), warnings: Vec::new() }
            }
            Err(ReadError::NotPi) => {
                if let Self::File(path) = self {
                    files::check_size(path.metadata()?.len())?;
                }
                let mut bytes = Vec::new();
                self.bytes()?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
                files::read(&bytes)?
            }
            Err(error) => return Err(error),
        };
        let (header, format) = (reading.transcript.header.clone(), reading.format);
        Ok(Pass { header, format, entries: Entries::Whole(reading.into(), 0), bytes_read })
    }

    fn bytes(&self) -> io::Result<Box<dyn Read + Send>> {
        let mut stored = BufReader::<Box<dyn Read + Send>>::new(match self {
            Self::File(path) => Box::new(File::open(path)?),
            Self::Upload(bytes) => Box::new(Cursor::new(bytes.clone())),
            Self::Database(store, transcript) => store.read(transcript).map_err(io::Error::other)?,
            Self::Nothing => Box::new(io::empty()),
        });
        let is_packed = stored.fill_buf()?.starts_with(&ZSTD_MAGIC);
        Ok(if is_packed { Box::new(zstd::Decoder::with_buffer(stored)?) } else { Box::new(stored) })
    }
}

impl Pass {
    /// Takes the pass along to another thread, and gives it back.
    pub async fn next(mut self) -> Result<(Self, Batch)> {
        blocking(move || self.batch().map(|batch| (self, batch)).map_err(|cause| unreadable(cause.into()))).await
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    /// The leaf and the warnings, once the last batch has been taken.
    pub fn ending(&self) -> (Option<EntryId>, Vec<String>) {
        let (leaf, warnings) = match &self.entries {
            Entries::Streamed(reader) => (reader.leaf(), reader.warnings()),
            Entries::Whole(reading, _) => (reading.transcript.leaf(), reading.warnings.clone()),
        };
        (leaf.cloned(), warnings.iter().map(ToString::to_string).collect())
    }

    fn batch(&mut self) -> io::Result<Batch> {
        let (mut entries, limit) = (Vec::new(), self.bytes_read() + BATCH_BYTES);
        while entries.len() < BATCH_ENTRIES && self.bytes_read() < limit {
            let next = match &mut self.entries {
                Entries::Streamed(reader) => reader.next().transpose()?.map(Arc::new),
                Entries::Whole(reading, taken) => {
                    *taken += 1;
                    reading.transcript.entries().get(*taken - 1).cloned()
                }
            };
            let Some(entry) = next else { return Ok(Batch { entries, is_last: true }) };
            entries.push(entry);
        }
        Ok(Batch { entries, is_last: false })
    }
}

fn unreadable(error: ReadError) -> EngineError {
    match error {
        ReadError::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            EngineError::invalid("the compressed file is cut short", "copy it again, or take it from a backup")
        }
        error => EngineError::invalid(error.to_string(), error.hint()),
    }
}

struct Counted(Box<dyn Read + Send>, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
