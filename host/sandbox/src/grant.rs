//! What the configuration can allow a plugin to do.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Grant {
    Model,
    History,
    Workspace,
    WorkspaceWrite,
    /// One host, on one port or else on the usual port of each scheme.
    Http {
        host: String,
        port: Option<u16>,
    },
}

impl Grant {
    /// The grant that a refusal of this URL should name.
    pub(crate) fn for_url(url: &Url) -> Self {
        Self::Http { host: url.host_str().unwrap_or_default().into(), port: url.port() }
    }

    pub(crate) fn reaches(&self, url: &Url) -> bool {
        let Self::Http { host, port } = self else { return false };
        let actual = if port.is_some() { url.port_or_known_default() } else { url.port() };
        url.host_str() == Some(host) && *port == actual
    }

    fn http(authority: &str) -> Option<Self> {
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (authority, None),
        };
        // Parsed as requests are, so that both spell a host the same way.
        let url = Url::parse(&format!("http://{host}:1")).ok().filter(|_| !host.contains(['/', '\\', '@', '*']))?;
        url.port().and(url.host_str()).map(|host| Self::Http { host: host.into(), port })
    }
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "model" => Ok(Self::Model),
            "history" => Ok(Self::History),
            "workspace" => Ok(Self::Workspace),
            "workspace:write" => Ok(Self::WorkspaceWrite),
            _ => text.strip_prefix("http:").and_then(Self::http).ok_or_else(|| {
                format!(
                    "unknown grant `{text}`; the grants are `model`, `history`, `workspace`, `workspace:write` \
                     and `http:HOST[:PORT]`, such as `http:api.example.com`"
                )
            }),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Model => f.write_str("model"),
            Self::History => f.write_str("history"),
            Self::Workspace => f.write_str("workspace"),
            Self::WorkspaceWrite => f.write_str("workspace:write"),
            Self::Http { host, port: None } => write!(f, "http:{host}"),
            Self::Http { host, port: Some(port) } => write!(f, "http:{host}:{port}"),
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}
