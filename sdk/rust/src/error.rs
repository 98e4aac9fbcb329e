//! The error that imports return and exports pass on.

use std::fmt;

use crate::bindings::base::tersely::plugin::types::Error as Raw;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call gave no answer. `?` turns any other error into [`Error::Failed`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The plugin chose not to act; the next provider is tried.
    Declined(String),
    /// A grant is missing or used up. The text names the key that would allow the call.
    Denied(String),
    /// Anything else.
    Failed(String),
}

impl Error {
    pub fn declined(reason: impl Into<String>) -> Self {
        Self::Declined(reason.into())
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::Failed(reason.into())
    }

    pub(crate) fn from_raw(raw: Raw) -> Self {
        match raw {
            Raw::Declined(text) => Self::Declined(text),
            Raw::Denied(text) => Self::Denied(text),
            Raw::Failed(text) => Self::Failed(text),
        }
    }

    pub(crate) fn into_raw(self) -> Raw {
        match self {
            Self::Declined(text) => Raw::Declined(text),
            Self::Denied(text) => Raw::Denied(text),
            Self::Failed(text) => Raw::Failed(text),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Declined(text) | Self::Denied(text) | Self::Failed(text)) = self;
        f.write_str(text)
    }
}

// This is why `Error` cannot itself implement `std::error::Error`.
impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::Failed(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}
