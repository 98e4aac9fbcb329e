//! What can be wrong with a file: errors that stop the reading, and warnings that do not.

use std::{fmt, io};

use serde::Serialize;

/// The largest file that [`read`](super::read) takes. [`PiReader`](super::PiReader) limits only the length of a line.
pub const MAX_FILE_BYTES: usize = 1 << 30;
const MAX_WARNINGS: usize = 20;
const MAX_WARNING_BYTES: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the file is empty")]
    Empty,
    #[error("the file is larger than {} GiB", MAX_FILE_BYTES >> 30)]
    TooLarge,
    #[error("the file is not valid JSON or JSON Lines: {0}")]
    NotJson(serde_json::Error),
    #[error("the file is JSON, but not a transcript in a known format")]
    UnknownFormat,
    #[error("the file is not a pi or OpenClaw transcript")]
    NotPi,
    #[error("the file holds {0} conversations, not one")]
    SeveralConversations(usize),
    #[error("no message in the file can be read: {0}")]
    NoMessages(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ReadError {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Empty => "check the path, or the command that was to write it",
            Self::TooLarge => "`tersely import` reads pi and OpenClaw transcripts of any size; split any other",
            Self::NotJson(_) => "mend it at that place, or unpack it if it is compressed",
            Self::UnknownFormat | Self::NotPi | Self::NoMessages(_) => {
                "give a pi, OpenClaw, Claude Code, Codex or opencode session, or a list of OpenAI or Anthropic messages"
            }
            Self::SeveralConversations(_) => "put each conversation in a file of its own",
            Self::Io(_) => "check that the file can be read",
        }
    }
}

/// Something that was repaired or left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// Counted from 1.
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The first warnings, and a count of the rest.
#[derive(Debug, Clone, Default)]
pub(super) struct Warnings {
    first: Vec<Warning>,
    more: usize,
}

impl Warnings {
    pub fn add(&mut self, line: impl Into<Option<usize>>, message: impl fmt::Display) {
        if self.first.len() == MAX_WARNINGS {
            self.more += 1;
            return;
        }
        // A parser's error can quote the file at any length.
        let mut message = message.to_string().replace(char::is_control, " ");
        message.truncate(message.floor_char_boundary(MAX_WARNING_BYTES));
        self.first.push(Warning { line: line.into(), message });
    }

    pub fn left_out(&mut self, line: usize, cause: impl fmt::Display) {
        self.add(line, format_args!("left out: {cause}"));
    }

    pub fn into_list(mut self) -> Vec<Warning> {
        self.first.sort_by_key(|warning| warning.line);
        if self.more > 0 {
            self.first.push(Warning { line: None, message: format!("and {} more warnings", self.more) });
        }
        self.first
    }
}
