//! Says where the configuration is wrong, and what was probably meant.

use std::fmt;
use std::path::{Path, PathBuf};

use tersely_engine::EngineError;

#[derive(Debug, Clone, thiserror::Error)]
pub struct ConfigError {
    pub path: PathBuf,
    pub line: Option<usize>,
    /// Such as `agents.defaults.model`.
    pub key: Option<String>,
    pub problem: String,
    pub hint: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let key = self.key.as_ref().map(|key| format!("`{key}`: ")).unwrap_or_default();
        write!(f, "{}{line}: {key}{}", self.path.display(), self.problem)
    }
}

impl ConfigError {
    pub(crate) fn at(path: &Path, key: &str, problem: impl fmt::Display, hint: impl Into<String>) -> Self {
        Self { path: path.into(), line: None, key: Some(key.into()), problem: problem.to_string(), hint: hint.into() }
    }

    /// For a fault found after parsing: the line on which this string is first written.
    pub(crate) fn on_line_of(self, value: &str) -> Self {
        let text = std::fs::read_to_string(&self.path).unwrap_or_default();
        let holds = |line: &str| line.split(['"', '\'']).skip(1).step_by(2).any(|string| string == value);
        Self { line: text.lines().position(holds).map(|at| at + 1), ..self }
    }

    pub(super) fn syntax(path: &Path, cause: &json5::Error) -> Self {
        let position = cause.position().map(|position| format!(" at {position}")).unwrap_or_default();
        Self {
            path: path.into(),
            line: cause.position().map(|position| position.line + 1),
            key: None,
            problem: cause.to_string().trim_end_matches(&position).into(),
            hint: "the file is JSON5; look for a missing comma, quote or brace here or just above".into(),
        }
    }

    pub(super) fn content(path: &Path, cause: &serde_path_to_error::Error<json5::Error>) -> Self {
        let mut error = Self::syntax(path, cause.inner());
        error.key = Some(cause.path().to_string()).filter(|key| key != ".");
        error.hint = "docs/configuration.md gives each key's type".into();

        // serde words these as: unknown field `x`, expected one of `a`, `b`
        let problem = error.problem.clone();
        let mut names = problem.split('`').skip(1).step_by(2);
        if let (true, Some(found)) = (problem.starts_with("unknown "), names.next()) {
            let known: Vec<_> = names.collect();
            let likeness = |name: &str| strsim::jaro_winkler(&name.to_lowercase(), &found.to_lowercase());
            let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            error.hint = match nearest.filter(|name| likeness(name) > 0.8) {
                Some(name) => format!("did you mean `{name}`?"),
                None => format!("the choices here are {}", known.join(", ")),
            };
            let is_key = problem.starts_with("unknown field");
            error.problem = if is_key { "unknown key".into() } else { format!("unknown value `{found}`") };
        }
        error
    }
}

impl From<ConfigError> for EngineError {
    fn from(error: ConfigError) -> Self {
        Self::Misconfigured { problem: error.to_string(), hint: error.hint }
    }
}
