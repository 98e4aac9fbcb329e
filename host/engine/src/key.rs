//! Session keys. Every entry point parses its key here, so one key is one session everywhere.

use std::fmt;

use serde::{Deserialize, Serialize};
use tersely_store::Row;
use unicode_general_category::GeneralCategory::Format;
use unicode_general_category::get_general_category;
use unicode_normalization::UnicodeNormalization;

use crate::error::{EngineError, Result};
use crate::owner::HistoryOwner;

pub const DEFAULT_AGENT: &str = "main";
const MAX_AGENT_BYTES: usize = 64;
const AGENT_HASH_CHARS: usize = 16;
const MAX_KEY_BYTES: usize = 1024;

/// The words that give a routed key its shape. `dm` is an older spelling of `direct`.
const CHAT_TYPES: [&str; 5] = ["direct", "dm", "group", "channel", "room"];
const THREADS: [&str; 2] = ["thread", "topic"];
const SYNTHETIC: [(&str, SessionKind); 7] = [
    ("cron:", SessionKind::Cron),
    ("hook:", SessionKind::Hook),
    ("heartbeat:", SessionKind::Hook),
    ("subagent:", SessionKind::Subagent),
    ("acp:", SessionKind::Acp),
    ("proxy:", SessionKind::Proxy),
    (PROBE, SessionKind::Probe),
];
const PROBE: &str = "explicit:model-run-";

/// What a key says of its session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionKind {
    Main,
    Direct,
    /// A group, a channel or a room.
    Group,
    /// A thread or a forum's topic.
    Thread,
    Cron,
    /// A webhook's or a heartbeat's.
    Hook,
    Subagent,
    Acp,
    /// One trial call to a model.
    Probe,
    Proxy,
    #[default]
    Other,
}

impl SessionKind {
    /// Whether a program made it and no person expects to come back to it.
    pub fn is_synthetic(self) -> bool {
        SYNTHETIC.iter().any(|&(_, kind)| kind == self)
    }
}

/// `agent:<agent id>:<rest>`. The rest keeps its letter case, since peers' ids are opaque.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SessionKey(String);

impl SessionKey {
    /// A key without the `agent:` prefix belongs to the default agent.
    pub fn parse(key: &str) -> Result<Self> {
        Self::of_agent(DEFAULT_AGENT, key)
    }

    /// A key without the `agent:` prefix belongs to the same agent as this one.
    pub fn sibling(&self, key: &str) -> Result<Self> {
        Self::of_agent(self.agent(), key)
    }

    fn of_agent(default: &str, key: &str) -> Result<Self> {
        let (agent, rest) = match key.trim().splitn(3, ':').collect::<Vec<_>>()[..] {
            [prefix, agent, rest] if prefix.eq_ignore_ascii_case("agent") => (agent, rest.trim()),
            _ => (default, key.trim()),
        };
        if rest.is_empty() || key.len() > MAX_KEY_BYTES || rest.contains(char::is_control) {
            let hint = format!("a key is 1 to {MAX_KEY_BYTES} bytes on one line, such as `agent:main:main`");
            return Err(EngineError::invalid("the session key is empty, too long or holds a control character", hint));
        }
        Ok(Self(format!("agent:{}:{rest}", agent_id(agent))))
    }

    /// A key as a store has it, which was parsed on its way in.
    pub(crate) fn stored(key: String) -> Self {
        Self(key)
    }

    pub(crate) fn into_string(self) -> String {
        self.0
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn agent(&self) -> &str {
        self.0.split(':').nth(1).unwrap_or(DEFAULT_AGENT)
    }

    /// What follows the agent's id.
    pub fn rest(&self) -> &str {
        self.0.splitn(3, ':').nth(2).unwrap_or_default()
    }

    /// The key of the proxy's session with this name.
    pub fn of_proxy(provider: &str, name: &str) -> Result<Self> {
        Self::parse(&format!("proxy:{provider}:{name}"))
    }

    pub fn history_owner(&self) -> HistoryOwner {
        if self.rest().starts_with("proxy:") { HistoryOwner::Client } else { HistoryOwner::Engine }
    }

    pub fn kind(&self) -> SessionKind {
        let rest = self.rest();
        let is_probe = || rest.strip_prefix(PROBE).is_some_and(|id| uuid::Uuid::try_parse(id).is_ok());
        match SYNTHETIC.iter().find(|(start, _)| rest.starts_with(start)) {
            Some(&(_, kind)) if kind != SessionKind::Probe || is_probe() => kind,
            _ if matches!(rest, "main" | "global") => SessionKind::Main,
            _ if self.words().skip(1).any(|word| THREADS.contains(&word)) => SessionKind::Thread,
            _ => match self.chat_type() {
                Some("direct") => SessionKind::Direct,
                Some(_) => SessionKind::Group,
                None => SessionKind::Other,
            },
        }
    }

    /// `direct`, `group`, `channel` or `room`, if the key says.
    pub fn chat_type(&self) -> Option<&str> {
        let word = self.words().take(3).find(|word| CHAT_TYPES.contains(word))?;
        Some(if word == "dm" { "direct" } else { word })
    }

    /// Whether several people talk in it, as its row or else its key says.
    pub fn is_shared(&self, rows_chat_type: Option<&str>) -> bool {
        rows_chat_type.or(self.chat_type()).is_some_and(|kind| !matches!(kind, "direct" | "dm"))
    }

    /// The channel that the session is on, as its row or else its key says.
    pub fn channel<'a>(&'a self, row: &'a Row) -> &'a str {
        row.labels.provider.as_deref().or(self.rest().split(':').next()).unwrap_or_default()
    }

    pub fn is_cron_run(&self) -> bool {
        self.kind() == SessionKind::Cron && self.words().skip(2).any(|word| word == "run")
    }

    /// Every part but the last, which is always an id.
    fn words(&self) -> impl Iterator<Item = &str> {
        self.rest().rsplit_once(':').into_iter().flat_map(|(words, _)| words.split(':'))
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An id that is safe as a folder's name, and that stays as it is when it is given again.
///
/// Letter case, ASCII punctuation, invisible marks and the way that an accent is encoded do not tell agents
/// apart. Every other character does.
pub fn agent_id(text: &str) -> String {
    let is_invisible = |c: char| c.is_whitespace() || c.is_control() || get_general_category(c) == Format;
    let is_separator = |c: char| is_invisible(c) || (c.is_ascii_punctuation() && c != '_');
    let text: String = text.nfc().collect();
    let words: Vec<_> = text.split(is_separator).filter(|word| !word.is_empty()).collect();
    let mut id: String = words.join("-").to_lowercase().nfc().collect();
    if id.len() > MAX_AGENT_BYTES && !id.is_ascii() {
        // A few words in some scripts fill the limit, so the rest must still count.
        let hash = blake3::hash(id.as_bytes()).to_hex();
        id.truncate(id.floor_char_boundary(MAX_AGENT_BYTES - AGENT_HASH_CHARS));
        id += &hash[..AGENT_HASH_CHARS];
    }
    id.truncate(MAX_AGENT_BYTES);
    match id.trim_end_matches('-') {
        "" => DEFAULT_AGENT.into(),
        id => id.into(),
    }
}

/// An outside id as it stands in a key. It keeps its colons, as Matrix ids have, unless a part of
/// it could pass for the key's own structure.
pub fn escaped(id: &str) -> String {
    let id = id.replace('%', "%25");
    if id.split(':').any(is_structure) { id.replace(':', "%3A") } else { id }
}

/// Whether keys that start with this word mean something else than a channel's conversations.
pub fn is_reserved(word: &str) -> bool {
    is_structure(word) || word == "main" || SYNTHETIC.iter().any(|(start, _)| start.split(':').next() == Some(word))
}

fn is_structure(word: &str) -> bool {
    CHAT_TYPES.contains(&word) || THREADS.contains(&word)
}

/// An id as exactly one part of a key.
pub fn key_part(id: &str) -> String {
    escaped(id).replace(':', "%3A")
}
