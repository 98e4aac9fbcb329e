//! Calls the API for a subcommand, and prints its answer.

use anyhow::Result;
use axum::http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tersely_gateway::Home;

use crate::client::{Client, escape};
use crate::output::{print_json, spinner};

/// What every subcommand is run with.
pub struct Call {
    pub home: Home,
    pub json: bool,
}

impl Call {
    pub async fn ask(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let _working = spinner("Working");
        Client::with(self.home.clone(), async |client| client.call(method, path, &body).await).await
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Client::with(self.home.clone(), async |client| client.get(path).await).await
    }

    pub async fn post(&self, key: &str, action: &str, body: Value) -> Result<Value> {
        self.ask(Method::POST, &format!("{}/{action}", path(key)), body).await
    }

    /// Prints an answer as JSON, or has `readable` print it.
    pub fn print<T: DeserializeOwned>(&self, answer: Value, readable: impl FnOnce(T) -> Result<()>) -> Result<()> {
        if self.json { print_json(&answer) } else { readable(serde_json::from_value(answer)?) }
    }
}

pub fn path(key: &str) -> String {
    format!("/v1/sessions/{}", escape(key))
}

/// The parameters that are set, as a query string.
pub fn query<const N: usize>(parameters: [(&str, Option<String>); N]) -> String {
    let set = parameters.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", escape(&value?))));
    set.collect::<Vec<_>>().join("&")
}
