//! Why a model could not be called, and what to do about it.

use tersely_formats::wire::{ErrorClass, Refusal};

/// `model` is `provider/id`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// `status` is absent when the error came in the middle of a reply.
    #[error("`{model}` refused the request{}: {}", .status.map(|s| format!(" ({s})")).unwrap_or_default(), .refusal.message)]
    Refused { refusal: Refusal, status: Option<u16>, model: String },
    #[error("cannot reach provider `{provider}` at {address}: {cause}")]
    Unreachable { provider: String, address: String, cause: String },
    #[error("`{model}` sent nothing for {seconds} s")]
    TimedOut { model: String, seconds: u64 },
    #[error("the reply of `{model}` broke off before its end")]
    CutStream { model: String },
    #[error("the reply of `{model}` cannot be read: {cause}")]
    BadReply { model: String, cause: String },
    #[error("provider `{provider}` needs a key, and {variable} is not set")]
    MissingKey { provider: String, variable: String },
    #[error("there is no provider `{id}`")]
    UnknownProvider { id: String, known: Vec<String> },
    #[error("`{name}` is not a model name")]
    BadName { name: String },
    #[error("`models.providers.{provider}.{key}` {problem}")]
    BadSetting { provider: String, key: String, problem: &'static str },
    #[error("the path leads outside the address of provider `{provider}`")]
    BadPath { provider: String },
}

impl ModelError {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal),
            _ => None,
        }
    }

    pub fn hint(&self) -> String {
        match self {
            Self::Refused { refusal, status, model } => refusal_hint(refusal, *status, model),
            Self::Unreachable { provider, .. } => format!("start the server, or check {}", key(provider, "baseUrl")),
            Self::TimedOut { model, .. } => format!("try again, or raise {}", key(model, "timeoutSeconds")),
            Self::CutStream { .. } => "try again; no part of the reply was kept".into(),
            Self::BadReply { model, .. } => format!("check {} and {}", key(model, "api"), key(model, "baseUrl")),
            Self::MissingKey { provider, variable } => {
                format!("set {variable} where Tersely starts, or set {}", key(provider, "apiKey"))
            }
            Self::UnknownProvider { id, known } => {
                format!("use one of {}, or set {}", known.join(", "), key(id, "baseUrl"))
            }
            Self::BadName { .. } => "write it as provider/id, such as `ollama/qwen3:8b`".into(),
            Self::BadSetting { .. } => "correct it in config.json5".into(),
            Self::BadPath { .. } => "use the provider's own path, such as /v1/chat/completions, with no `..`".into(),
        }
    }
}

fn refusal_hint(refusal: &Refusal, status: Option<u16>, model: &str) -> String {
    match (refusal.class, status) {
        (ErrorClass::ContextOverflow, _) => "compact the session, or use a model with a larger window".into(),
        (ErrorClass::PayloadTooLarge, _) => "send fewer or smaller images and files".into(),
        (ErrorClass::OutputLimit, _) => format!("lower {}", key(model, "maxTokens")),
        (ErrorClass::Signature, _) => "try again without the earlier thinking blocks".into(),
        _ if refusal.is_final() => "check the account's balance and quota with the provider".into(),
        (ErrorClass::RateLimit, _) | (_, None | Some(500..)) => "wait and try again, or name a fallback model".into(),
        (_, Some(401 | 403)) => format!("check {}", key(model, "apiKey")),
        (_, Some(300..=399 | 404 | 405)) => format!("check the model's id, {} and its `api`", key(model, "baseUrl")),
        _ => "correct what the provider's message names, or use another model".into(),
    }
}

/// A setting of the provider that `name` is or starts with.
fn key(name: &str, setting: &str) -> String {
    format!("`models.providers.{}.{setting}`", name.split('/').next().unwrap_or(name))
}
