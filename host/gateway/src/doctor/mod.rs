//! Checks the configuration, the files, the stores, the plugins and the models in use.
//!
//! [`examine`] changes nothing and needs no lock, so it works beside a daemon and when none can
//! start. A finding may carry a [`Fix`], which is applied only on request.

mod config;
mod files;
mod services;

use std::path::PathBuf;

use serde::Serialize;

pub use files::network_mount;

use crate::{GatewayError, Home, Result};

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// `config`, `files`, `store`, `plugin` or `model`.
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

/// What can be told from the files alone. These are the findings that have fixes.
pub fn examine_files(home: &Home) -> Vec<Finding> {
    config::retired(home).into_iter().chain(files::exposed(home)).collect()
}

/// Unless `offline`, each model that the configuration names gets one request of a few tokens.
pub async fn examine(home: &Home, offline: bool) -> Vec<Finding> {
    let mut findings = examine_files(home);
    findings.extend(files::stores(home));
    match config::without_retired(home) {
        Ok(config) => findings.extend(services::examine(home, config, offline).await),
        Err(error) => findings.insert(0, Finding::error("config", &error)),
    }
    findings
}

impl Fix {
    /// Says what was done.
    pub fn apply(&self, home: &Home) -> Result<String> {
        match self {
            Self::RemoveSettings { keys } => config::remove(home).map(|()| format!("removed {}", keys.join(", "))),
            Self::MakePrivate { path } => {
                files::make_private(path).map(|()| format!("made {} private", path.display()))
            }
        }
    }
}

impl Finding {
    fn ok(area: &'static str, message: String) -> Self {
        Self { area, level: Level::Ok, message, hint: None, fix: None }
    }

    fn warning(area: &'static str, message: String, hint: impl Into<String>) -> Self {
        Self { area, level: Level::Warning, message, hint: Some(hint.into()), fix: None }
    }

    fn error(area: &'static str, error: &GatewayError) -> Self {
        Self { level: Level::Error, ..Self::warning(area, error.to_string(), error.hint()) }
    }

    fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}
