//! What can be wrong with a request or a reply. No error quotes a conversation's text.

use super::Refusal;
use super::fields::Flaw;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("the body is not a JSON object: {0}")]
    NotJson(String),
    #[error("expected an array of messages, or an object with one under `{key}`")]
    NoMessages { key: &'static str },
    #[error("the system prompt cannot be read: {0}")]
    System(String),
    #[error("{key}[{at}]: {cause}")]
    Message { key: &'static str, at: usize, cause: String },
}

impl WireError {
    pub fn hint(&self) -> String {
        "send the messages as the provider's API takes them, and check that the format names that API".into()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReplyError {
    /// The provider sent an error in place of a reply, or of the rest of one.
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error("the stream ended before the reply did")]
    Cut,
    #[error("{0}")]
    Malformed(String),
}

impl From<Flaw> for ReplyError {
    fn from(flaw: Flaw) -> Self {
        Self::Malformed(flaw.0)
    }
}
