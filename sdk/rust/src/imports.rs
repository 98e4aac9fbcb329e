//! What a plugin can ask of Tersely.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::base::tersely::plugin as wit;
#[cfg(not(target_family = "wasm"))]
use crate::testing::stand_ins as sys;
use crate::{Error, Result};
#[cfg(target_family = "wasm")]
use wit as sys;
pub use wit::host::Level;

/// Writes a line to the plugin's log.
pub fn log(level: Level, message: impl Display) {
    sys::host::log(level, &message.to_string());
}

/// `plugins.entries.<id>.config`, which is `{}` if unset.
pub fn settings<T: DeserializeOwned>() -> Result<T> {
    serde_json::from_str(&sys::host::settings()).map_err(|error| Error::failed(format!("bad `config`: {error}")))
}

/// Tersely's estimate, by which budgets are checked.
pub fn count_tokens(text: &str) -> u32 {
    sys::host::count_tokens(text)
}

/// The plugin's own state on this branch of this session.
pub fn state<T: DeserializeOwned>() -> Result<Option<T>> {
    Ok(sys::host::get_state().map(|json| serde_json::from_str(&json)).transpose()?)
}

/// Replaces that state when the operation commits. A preview or a failed call discards it.
pub fn set_state(state: &impl Serialize) -> Result<()> {
    sys::host::set_state(&serde_json::to_string(state)?);
    Ok(())
}

/// The summary model. Needs the grant `model`.
pub mod model {
    use super::{Error, Result, sys, wit};
    pub use wit::model::{Completion, Prompt};

    impl Prompt {
        pub fn new(system: impl Into<String>, user: impl Into<String>, max_tokens: u32) -> Self {
            Self { system: system.into(), user: user.into(), max_tokens }
        }
    }

    /// The window in tokens, which a prompt and its answer must fit.
    pub fn window() -> Result<u32> {
        sys::model::window().map_err(Error::from_raw)
    }

    /// One call, with retries.
    pub fn complete(prompt: &Prompt) -> Result<Completion> {
        sys::model::complete(prompt).map_err(Error::from_raw)
    }

    /// Several calls at once. The answers are in the order of the prompts.
    pub fn complete_all(prompts: &[Prompt]) -> Vec<Result<Completion>> {
        sys::model::complete_all(prompts).into_iter().map(|answer| answer.map_err(Error::from_raw)).collect()
    }
}

/// The originals of this branch, compacted or not. Needs the grant `history`.
pub mod history {
    use super::{Error, Result, sys, wit};
    pub use wit::history::Hit;

    /// Finds entries by plain text, best first.
    pub fn search(query: &str, limit: u32) -> Result<Vec<Hit>> {
        sys::history::search(query, limit).map_err(Error::from_raw)
    }

    /// The entries with these ids. An id that is not on this branch is left out.
    pub fn read(ids: &[String]) -> Result<Vec<crate::Entry>> {
        sys::history::read(ids).map_err(Error::from_raw)
    }
}

/// Text files in the agent's workspace, by relative path.
pub mod workspace {
    use super::{Error, Result, sys};

    /// `None` if there is no such file. Needs the grant `workspace`.
    pub fn read(path: &str) -> Result<Option<String>> {
        sys::workspace::read(path).map_err(Error::from_raw)
    }

    /// Replaces a file when the operation commits. Needs the grant `workspace:write`.
    pub fn write(path: &str, text: &str) -> Result<()> {
        sys::workspace::write(path, text).map_err(Error::from_raw)
    }
}

/// HTTP to named hosts. Needs the grant `http:<host>`.
pub mod http {
    use super::{Error, Result, sys, wit};
    pub use wit::http::{Request, Response};

    impl Request {
        pub fn get(url: impl Into<String>) -> Self {
            Self { method: "GET".into(), url: url.into(), headers: Vec::new(), body: Vec::new() }
        }

        pub fn post(url: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
            Self { method: "POST".into(), body: body.into(), ..Self::get(url) }
        }

        pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.headers.push((name.into(), value.into()));
            self
        }
    }

    /// Any status is an answer; redirects are not followed.
    pub fn fetch(request: &Request) -> Result<Response> {
        sys::http::fetch(request).map_err(Error::from_raw)
    }
}
