//! Why a plugin cannot be used, and why one of its calls gave no answer.

use tersely_compaction::Failure;
use tersely_transcript::AttemptOutcome;

use crate::bindings::types;
use crate::log::head;
use crate::source::MAX_COMPONENT_MB;
use crate::{CONTRACT_VERSION, Export, Source};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum PluginError {
    #[error("cannot load the plugin {from}: {fault}")]
    Load { from: Source, fault: LoadFault },
    #[error("there is no provider `{id}`; the plugins that provide summaries are: {}", known.join(", "))]
    Unknown { id: String, known: Vec<String> },
    #[error("plugin `{id}` is not a provider: it exports only {}", Export::list(exports))]
    NotAProvider { id: String, exports: Vec<Export> },
    #[error("plugin `{id}` is disabled")]
    Disabled { id: String },
}

impl PluginError {
    pub fn hint(&self) -> String {
        match self {
            Self::Load { fault, .. } => fault.hint(),
            Self::Unknown { .. } => "name one of them or a .wasm file, or add one with `tersely plugin install`".into(),
            Self::NotAProvider { .. } => "hooks and extensions run once installed; see `tersely plugin list`".into(),
            Self::Disabled { id } => format!("set `plugins.entries.{id}.enabled` to true"),
        }
    }
}

impl From<PluginError> for Failure {
    fn from(error: PluginError) -> Self {
        Self::new(error.to_string()).with_hint(error.hint())
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum LoadFault {
    #[error("{0}")]
    Unreadable(String),
    #[error("it is larger than {MAX_COMPONENT_MB} MB")]
    TooLarge,
    #[error("it is not a WebAssembly component")]
    NotWasm,
    #[error("it is a core WebAssembly module, not a component")]
    CoreModule,
    #[error("it is not a valid component: {0}")]
    Invalid(String),
    #[error("it was built for tersely:plugin@{version}, and this Tersely has {CONTRACT_VERSION}: {cause}")]
    Version { version: String, cause: String },
    #[error("it does not follow the plugin contract: {0}")]
    Contract(String),
    #[error("it did not start: {0}")]
    Start(String),
    #[error("its id is `{actual}`, but the configuration lists it as `{expected}`")]
    WrongId { expected: String, actual: String },
    #[error("its id `{id}` is taken by {by}")]
    Duplicate { id: String, by: Source },
}

impl LoadFault {
    fn hint(&self) -> String {
        match self {
            Self::Unreadable(_) => "check the path; `tersely plugin build DIR` writes DIR/plugin.wasm".into(),
            Self::TooLarge | Self::NotWasm | Self::Invalid(_) => {
                "a plugin is the .wasm file that `tersely plugin build` writes; build or download it again".into()
            }
            Self::CoreModule => {
                "build it with `tersely plugin build`, or wrap it with `wasm-tools component new`".into()
            }
            Self::Version { .. } => "upgrade Tersely, or rebuild the plugin with this one's `plugin build`".into(),
            Self::Contract(_) | Self::Start(_) => "compare it with a fresh one from `tersely plugin new`".into(),
            Self::WrongId { expected, actual } => {
                format!("rename `plugins.entries.{expected}` to `plugins.entries.{actual}`")
            }
            Self::Duplicate { .. } => "remove one of the two, or rebuild it with another id".into(),
        }
    }
}

impl From<std::io::Error> for LoadFault {
    fn from(error: std::io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// Why a call gave no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CallFault {
    #[error("{0}")]
    Declined(String),
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Trapped(String),
    /// `key` is the setting that holds the limit.
    #[error("it passed its limit of {limit} {unit}")]
    Limit { limit: u128, unit: &'static str, key: &'static str },
}

impl CallFault {
    pub fn limit(limit: impl Into<u128>, unit: &'static str, key: &'static str) -> Self {
        Self::Limit { limit: limit.into(), unit, key }
    }

    /// `last_words` is what the guest printed or logged before a crash.
    pub fn explain(self, id: &str, function: &str, last_words: impl FnOnce() -> String) -> Failure {
        let (outcome, verb, hint) = match self {
            Self::Declined(_) => (AttemptOutcome::Declined, "declined", None),
            Self::Failed(_) => (AttemptOutcome::Failed, "failed", None),
            Self::Trapped(_) => {
                (AttemptOutcome::Crashed, "crashed", Some("`tersely plugin test` may reproduce it".into()))
            }
            Self::Limit { key, .. } => (
                AttemptOutcome::Crashed,
                "was stopped",
                Some(format!("if it needs more, raise `plugins.entries.{id}.{key}`")),
            ),
        };
        let mut message = format!("plugin `{id}` {verb} in {function}: {self}");
        if outcome == AttemptOutcome::Crashed {
            message += &last_words();
        }
        Failure { outcome, message, hint }
    }
}

impl From<types::Error> for CallFault {
    fn from(error: types::Error) -> Self {
        match error {
            types::Error::Declined(text) => Self::Declined(head(&text)),
            types::Error::Denied(text) | types::Error::Failed(text) => Self::Failed(head(&text)),
        }
    }
}
