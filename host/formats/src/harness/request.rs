//! What a harness says about a request: whose conversation it is, and what it is for.

use serde_json::{Map, Value};
use tersely_transcript::Message;

use super::{claude_code, codex, opencode, pi};
use crate::wire::Inbound;

/// Looks up one of a request's headers, by its name in lower case.
pub type Headers<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

/// The `_meta` key under which Tersely's own extensions name the thread that calls a tool.
const THREAD_KEY: &str = "tersely/thread";
const TITLE_CHARS: usize = 60;

/// A known harness, as one of its requests shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Client<'a> {
    pub name: &'static str,
    /// Its own id for the conversation, which outlasts a resume and its own compaction.
    pub conversation: &'a str,
    /// The subagent that sends the request, if one does.
    pub subagent: Option<&'a str>,
    pub purpose: RequestPurpose,
    /// The size at which it compacts when left alone, if that is known.
    pub compacts_at: Option<u32>,
    /// The text that precedes the working directory, in its instructions or its first messages.
    pub(super) folder_lead: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestPurpose {
    /// The next step of a conversation.
    Turn,
    /// The harness's own summary, after which its requests no longer hold the history.
    Compaction,
    /// A title, a suggestion or a probe.
    Side,
}

impl<'a> Client<'a> {
    pub fn of(headers: Headers<'a>, request: &Inbound) -> Option<Self> {
        let readers = [claude_code::request::read, codex::request::read, pi::request::read, opencode::request::read];
        readers.into_iter().find_map(|read| read(headers, request))
    }

    /// The id of the line of history that the request belongs to: the main one, or a subagent's.
    pub fn thread(&self) -> &'a str {
        self.subagent.unwrap_or(self.conversation)
    }

    /// Such as `Codex in shop: Fix the checkout test`. `context` is where the folder may be named.
    pub fn label<'m>(&self, context: impl IntoIterator<Item = &'m Message>, first_words: &str) -> String {
        let folder = context.into_iter().find_map(|message| {
            let text = message.text();
            let path = text.split_once(self.folder_lead)?.1.split(['\n', '<']).next()?;
            let name = path.trim().rsplit(['/', '\\']).find(|name| !name.is_empty())?;
            Some(format!(" in {}", shortened(name)))
        });
        format!("{}{}: {}", self.name, folder.unwrap_or_default(), shortened(first_words))
    }
}

fn shortened(text: &str) -> String {
    let line = text.split_whitespace().take(TITLE_CHARS).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(TITLE_CHARS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line,
    }
}

/// Where a harness says that a call to an MCP tool comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallSource<'a> {
    /// As [`Client::thread`] gives it.
    Thread(&'a str),
    /// The id of the call in the model's reply.
    Call(&'a str),
}

impl<'a> CallSource<'a> {
    /// From the call's `_meta`.
    pub fn of(meta: &'a Map<String, Value>) -> Option<Self> {
        let text = |key| meta.get(key)?.as_str();
        let thread = text(THREAD_KEY).or(text(codex::request::THREAD_KEY)).map(Self::Thread);
        thread.or(text(claude_code::request::CALL_KEY).map(Self::Call))
    }
}
