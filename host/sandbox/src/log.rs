//! What a guest logs and prints during one call. Bounded: the newest text wins, since a crash comes last.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// The most of a guest's own text in one log line or error. A Python traceback fits.
const EXCERPT_BYTES: usize = 2000;

/// The start of a guest's text, fit to show.
pub(crate) fn head(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(EXCERPT_BYTES)];
    printable(kept) + if kept.len() < text.len() { "…" } else { "" }
}

/// A guest's text without the characters that would steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
    /// Written to standard output or error.
    Print,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub level: LogLevel,
    pub message: String,
}

/// Shared with the caller, who needs it even when the guest never returns.
#[derive(Clone)]
pub(crate) struct Log {
    capacity: usize,
    kept: Arc<Mutex<Kept>>,
}

#[derive(Default)]
struct Kept {
    lines: VecDeque<LogLine>,
    line_bytes: usize,
    printed: VecDeque<u8>,
}

impl Log {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, kept: Arc::default() }
    }

    pub fn add(&self, level: LogLevel, message: &str) {
        let weight = |line: &LogLine| size_of::<LogLine>() + line.message.len();
        let line = LogLine { level, message: head(message) };
        let kept = &mut *self.kept.lock();
        kept.line_bytes += weight(&line);
        while kept.line_bytes > self.capacity
            && let Some(oldest) = kept.lines.pop_front()
        {
            kept.line_bytes -= weight(&oldest);
        }
        kept.lines.push_back(line);
    }

    fn print(&self, bytes: &[u8]) {
        let printed = &mut self.kept.lock().printed;
        printed.extend(last(bytes, self.capacity));
        printed.drain(..printed.len().saturating_sub(self.capacity));
    }

    /// A closing error line, which is how the Rust SDK reports a panic, and the end of what was printed.
    /// Each starts on a new line.
    pub fn last_words(&self) -> String {
        let kept = &mut *self.kept.lock();
        let logged = kept.lines.back().filter(|line| line.level == LogLevel::Error).map(|line| line.message.trim());
        let printed = printable(&String::from_utf8_lossy(last(kept.printed.make_contiguous(), EXCERPT_BYTES)));
        logged
            .into_iter()
            .chain([printed.trim()])
            .filter(|text| !text.is_empty())
            .flat_map(|text| ["\n", text])
            .collect()
    }

    pub fn take(&self) -> Vec<LogLine> {
        let mut kept = std::mem::take(&mut *self.kept.lock());
        let printed = String::from_utf8_lossy(kept.printed.make_contiguous());
        let printed = printed.lines().map(|line| LogLine { level: LogLevel::Print, message: head(line) });
        kept.lines.into_iter().chain(printed).collect()
    }
}

fn last(bytes: &[u8], count: usize) -> &[u8] {
    &bytes[bytes.len().saturating_sub(count)..]
}

// WASI's own memory pipe keeps the oldest bytes and then fails the guest's writes.

impl IsTerminal for Log {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Log {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Log {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.print(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * 1024)
    }
}

#[async_trait]
impl Pollable for Log {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Log {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.print(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
