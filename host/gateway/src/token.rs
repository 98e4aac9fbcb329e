//! The daemon's token, and what is derived from it.

use std::sync::Arc;

use http::HeaderMap;
use tersely_engine::SessionKey;
use tersely_engine::mirror::short_id;
use tersely_models::KEY_HEADERS;

const TOKEN_HEADER: &str = "x-tersely-token";

/// Empty where no one is served, and then nothing matches it.
#[derive(Clone, Default)]
pub struct Token(Arc<str>);

impl Token {
    pub(crate) fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// Whether a request shows it, as its key or beside it.
    pub fn is_shown(&self, headers: &HeaderMap) -> bool {
        shown_keys(headers).chain(header_text(headers, TOKEN_HEADER)).any(|shown| self.matches(shown))
    }

    pub fn opens_recall(&self, key: &SessionKey, shown: &str) -> bool {
        is_equal(shown, &recall_token(&self.0, key))
    }

    pub(crate) fn matches(&self, shown: &str) -> bool {
        !self.0.is_empty() && is_equal(shown, &self.0)
    }

    /// Stands for a caller's id or key in what is stored. It tells nothing to someone without the token.
    pub(crate) fn tag(&self, secret: &str) -> String {
        short_id(&blake3::keyed_hash(blake3::hash(self.0.as_bytes()).as_bytes(), secret.as_bytes()))
    }
}

/// Compares hashes, which takes the same time for any guess.
fn is_equal(shown: &str, wanted: &str) -> bool {
    blake3::hash(shown.as_bytes()) == blake3::hash(wanted.as_bytes())
}

/// A token that opens recall for one session and nothing else, and so can be handed to an agent.
pub fn recall_token(daemon_token: &str, key: &SessionKey) -> String {
    let secret = blake3::derive_key("tersely recall token", daemon_token.as_bytes());
    blake3::keyed_hash(&secret, key.as_str().as_bytes()).to_string()
}

pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim).filter(|text| !text.is_empty())
}

/// Each key that the request shows, without its scheme.
pub(crate) fn shown_keys(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = KEY_HEADERS.iter().flat_map(|name| headers.get_all(*name));
    values.filter_map(|value| value.to_str().ok()?.split_whitespace().next_back())
}
