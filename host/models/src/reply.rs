//! Reads a reply from its bytes, however they are split: server-sent events, or one JSON body.

use tersely_formats::wire::{Api, Assembler, Delta, Refusal, ReplyError};
use tersely_transcript::Message;

/// A stream spends some 300 bytes on each token, so this is more than any model writes.
const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(crate) struct ReplyReader {
    api: Api,
    /// Absent if the body is not a stream.
    assembler: Option<Assembler>,
    /// The line being read, or the whole body.
    pending: Vec<u8>,
    /// The `data` lines of the event being read.
    data: String,
    after_cr: bool,
    size: usize,
}

impl ReplyReader {
    pub fn new(api: Api, content_type: &str) -> Self {
        // Codex's backend streams with no content type.
        let streams = content_type.is_empty() || content_type.to_ascii_lowercase().contains("event-stream");
        Self {
            api,
            assembler: streams.then(|| api.assembler()),
            pending: Vec::new(),
            data: String::new(),
            after_cr: false,
            size: 0,
        }
    }

    pub fn push(&mut self, mut bytes: &[u8], on_delta: &mut dyn FnMut(Delta)) -> Result<(), ReplyError> {
        self.size += bytes.len();
        if self.size > MAX_REPLY_BYTES {
            return Err(ReplyError::Malformed(format!("it is over {} MB", MAX_REPLY_BYTES >> 20)));
        }
        while let Some(end) = self.assembler.as_ref().and_then(|_| memchr::memchr2(b'\r', b'\n', bytes)) {
            let completes_crlf = self.after_cr && end == 0 && bytes[0] == b'\n';
            self.after_cr = bytes[end] == b'\r';
            if !completes_crlf {
                self.pending.extend_from_slice(&bytes[..end]);
                self.end_line()?.into_iter().for_each(&mut *on_delta);
            }
            bytes = &bytes[end + 1..];
        }
        self.after_cr &= bytes.is_empty();
        self.pending.extend_from_slice(bytes);
        Ok(())
    }

    pub fn is_stream(&self) -> bool {
        self.assembler.is_some()
    }

    pub fn is_done(&self) -> bool {
        self.assembler.as_ref().is_some_and(Assembler::is_done)
    }

    pub fn finish(mut self) -> Result<Message, ReplyError> {
        // The last event may lack its blank line. If it does not parse, it lacks more than that.
        if self.is_stream()
            && !self.is_done()
            && let Err(ReplyError::Malformed(_)) = self.push(b"\n\n\n", &mut |_| {})
        {
            return Err(ReplyError::Cut);
        }
        self.assembler.map_or_else(|| self.api.decode_reply(&self.pending), Assembler::finish)
    }

    fn end_line(&mut self) -> Result<Vec<Delta>, ReplyError> {
        let line = std::mem::take(&mut self.pending);
        let line = String::from_utf8_lossy(&line);
        // Older llama.cpp servers send a failure in a field named `error`.
        match (line.trim_start_matches('\u{feff}').split_once(':'), &mut self.assembler) {
            (Some(("data", data)), _) => self.data.extend([data, "\n"]),
            (Some(("error", error)), _) => self.data = format!(r#"{{"error":{error}}}"#),
            (None, Some(assembler)) if line.is_empty() => return assembler.feed(&std::mem::take(&mut self.data)),
            _ => {}
        }
        Ok(Vec::new())
    }
}

/// Assembles a reply from a copy of the bytes that the proxy passes on. It never fails them.
#[derive(Debug)]
pub struct ReplyTap(Result<ReplyReader, ReplyError>);

impl ReplyTap {
    /// `content_type` is empty if the reply has none.
    pub fn new(api: Api, content_type: &str) -> Self {
        Self(Ok(ReplyReader::new(api, content_type)))
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if let Ok(Err(error)) = self.0.as_mut().map(|reader| reader.push(bytes, &mut |_| {})) {
            self.0 = Err(error);
        }
    }

    pub fn is_stream(&self) -> bool {
        self.0.as_ref().is_ok_and(ReplyReader::is_stream)
    }

    /// Whether the stream's last event has passed. Clients often hang up on it, before the body ends.
    pub fn is_done(&self) -> bool {
        self.0.as_ref().is_ok_and(ReplyReader::is_done)
    }

    /// The error that the stream has held so far, if any.
    pub fn refusal(self) -> Option<Refusal> {
        if let Err(ReplyError::Refused(refusal)) = self.0 { Some(refusal) } else { None }
    }

    /// The reply, if it came whole.
    pub fn finish(self) -> Option<Message> {
        self.0.and_then(ReplyReader::finish).ok()
    }
}

/// As much of a body as arrives, until it passes `limit` bytes.
pub(crate) async fn read_up_to(mut response: reqwest::Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}
