//! What a check found, and what would mend it.

use std::path::PathBuf;

use serde::Serialize;
use tersely_engine::EngineError;

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// `config`, `files`, `store`, `plugin`, `model` or `agent`.
    pub area: &'static str,
    pub level: Level,
    pub message: String,
    pub hint: Option<String>,
    pub fix: Option<Fix>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum Fix {
    RemoveSettings { keys: Vec<&'static str> },
    MakePrivate { path: PathBuf },
}

impl Finding {
    pub fn ok(area: &'static str, message: String) -> Self {
        Self { area, level: Level::Ok, message, hint: None, fix: None }
    }

    pub fn warning(area: &'static str, message: String, hint: impl Into<String>) -> Self {
        Self { area, level: Level::Warning, message, hint: Some(hint.into()), fix: None }
    }

    pub fn error(area: &'static str, error: &EngineError) -> Self {
        Self { level: Level::Error, ..Self::warning(area, error.to_string(), error.hint()) }
    }

    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}
