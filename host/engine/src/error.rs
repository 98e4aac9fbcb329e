//! What can go wrong, each with its code for programs and its next step for people.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_formats::wire::ErrorClass;
use tersely_models::ModelError;
use tersely_sandbox::PluginError;
use tersely_store::StoreError;

pub type Result<T, E = EngineError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum EngineError {
    #[error("{problem}")]
    Invalid { problem: String, hint: String },
    #[error("there is no session {0:?}")]
    NoSession(String),
    #[error("the session has no checkpoint {0:?}")]
    NoCheckpoint(String),
    #[error("no tool call with the id {id:?} awaits a result")]
    UnknownCall { id: String, awaited: Vec<String> },
    #[error("{problem}")]
    Conflict { problem: String, hint: String },
    #[error("the session was still busy after {0} ms")]
    Busy(u64),
    #[error("the work was aborted")]
    Aborted,
    #[error("the context cannot fit: {cause}")]
    Overflow { cause: String, hint: String, by_hook: bool },
    #[error("no model is configured")]
    NoModel,
    #[error("{} is in use by another Tersely process", .0.display())]
    Locked(PathBuf),
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: Arc<std::io::Error> },
    #[error("{problem}")]
    Misconfigured { problem: String, hint: String },
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Plugin(#[from] PluginError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What a program can act on. It is the `code` of an API error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    TooLarge,
    UnknownToolCall,
    Conflict,
    Busy,
    Aborted,
    ContextOverflow,
    NotConfigured,
    RateLimited,
    ProviderTimeout,
    ProviderError,
    DiskFull,
    Storage,
}

/// Tersely makes its own folders as it needs them, so a path that leads nowhere is one that a caller gave.
fn is_bad_path(cause: &std::io::Error) -> bool {
    use std::io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
    matches!(cause.kind(), NotFound | NotADirectory | InvalidFilename | InvalidInput)
}

impl EngineError {
    pub fn invalid(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Invalid { problem: problem.into(), hint: hint.into() }
    }

    pub fn conflict(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Conflict { problem: problem.into(), hint: hint.into() }
    }

    /// For `map_err` on a file operation.
    pub fn file(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File { action, path: path.into(), cause: Arc::new(cause) }
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Invalid { .. } | Self::Plugin(_) => ErrorKind::InvalidRequest,
            Self::NoSession(_)
            | Self::NoCheckpoint(_)
            | Self::Store(StoreError::NoEntry(_) | StoreError::NoTranscript(_)) => ErrorKind::NotFound,
            Self::UnknownCall { .. } => ErrorKind::UnknownToolCall,
            Self::Conflict { .. } | Self::Store(StoreError::Changed) => ErrorKind::Conflict,
            Self::Busy(_) | Self::Locked(_) => ErrorKind::Busy,
            Self::Aborted => ErrorKind::Aborted,
            Self::Overflow { .. } => ErrorKind::ContextOverflow,
            Self::NoModel | Self::Misconfigured { .. } | Self::Model(ModelError::MissingKey { .. }) => {
                ErrorKind::NotConfigured
            }
            Self::Model(ModelError::BadName { .. } | ModelError::BadPath { .. }) => ErrorKind::InvalidRequest,
            Self::Model(ModelError::UnknownProvider { .. }) => ErrorKind::NotFound,
            Self::Model(ModelError::TimedOut { .. }) => ErrorKind::ProviderTimeout,
            Self::Model(error) => match error.refusal().map(|refusal| refusal.class) {
                Some(ErrorClass::RateLimit) => ErrorKind::RateLimited,
                _ => ErrorKind::ProviderError,
            },
            Self::Store(StoreError::TooDeep) => ErrorKind::InvalidRequest,
            Self::Store(error) if matches!(error.root(), StoreError::DiskFull) => ErrorKind::DiskFull,
            Self::File { cause, .. } if cause.kind() == std::io::ErrorKind::StorageFull => ErrorKind::DiskFull,
            Self::File { cause, .. } if is_bad_path(cause) => ErrorKind::InvalidRequest,
            Self::Store(_) | Self::File { .. } => ErrorKind::Storage,
        }
    }

    pub fn hint(&self) -> String {
        match self {
            Self::Invalid { hint, .. }
            | Self::Conflict { hint, .. }
            | Self::Misconfigured { hint, .. }
            | Self::Overflow { hint, .. } => hint.clone(),
            Self::NoSession(_) => "`tersely sessions` lists the keys; appending entries creates a session".into(),
            Self::NoCheckpoint(_) => "`tersely sessions checkpoints KEY` lists them".into(),
            Self::UnknownCall { awaited, .. } if awaited.is_empty() => "no call is open; send a `message`".into(),
            Self::UnknownCall { awaited, .. } => format!("the open calls are {}", awaited.join(", ")),
            Self::Busy(_) => "try again, or abort the session's running turn".into(),
            Self::Aborted => "what was already stored stays; send the request again to go on".into(),
            Self::NoModel => "set `agents.defaults.model` in config.json5, such as \"ollama/qwen3:8b\"".into(),
            Self::Locked(_) => "use the daemon that is running, stop it, or set TERSELY_HOME to another folder".into(),
            Self::File { .. } => "check the path, its permissions and the free space".into(),
            Self::Model(error) => error.hint(),
            Self::Plugin(error) => error.hint(),
            Self::Store(error) => error.hint(),
        }
    }
}
