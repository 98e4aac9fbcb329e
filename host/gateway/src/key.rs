//! Session keys. Every entry point parses its key here, so one key is one session everywhere.

use std::fmt;

use crate::{GatewayError, Result};

pub(crate) const DEFAULT_AGENT: &str = "main";
const MAX_AGENT_CHARS: usize = 64;
const MAX_KEY_BYTES: usize = 1024;

/// `agent:<agent id>:<rest>`. The rest keeps its letter case, since peers' ids are opaque.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SessionKey(String);

impl SessionKey {
    /// A key without the `agent:` prefix belongs to the default agent.
    pub fn parse(key: &str) -> Result<Self> {
        let (agent, rest) = match key.trim().splitn(3, ':').collect::<Vec<_>>()[..] {
            [prefix, agent, rest] if prefix.eq_ignore_ascii_case("agent") => (agent, rest.trim()),
            _ => (DEFAULT_AGENT, key.trim()),
        };
        if rest.is_empty() || key.len() > MAX_KEY_BYTES || rest.contains(char::is_control) {
            let hint = format!("a key is 1 to {MAX_KEY_BYTES} bytes on one line, such as `agent:main:main`");
            return Err(GatewayError::invalid("the session key is empty, too long or holds a control character", hint));
        }
        Ok(Self(format!("agent:{}:{rest}", agent_id(agent))))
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

    /// Whether the proxy keeps this session, whose history is its client's.
    pub fn is_proxy(&self) -> bool {
        self.rest().starts_with("proxy:")
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// An id that is safe as a folder's name.
pub(crate) fn agent_id(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let mut id = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    id.truncate(MAX_AGENT_CHARS);
    match id.trim_end_matches('-') {
        "" => DEFAULT_AGENT.into(),
        id => id.into(),
    }
}
