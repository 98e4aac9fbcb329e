//! The session that a chat is with.

use console::style;
use tersely_engine::ErrorKind;
use tersely_sandbox::printable;
use tersely_server::ApiError;

use crate::client::Client;

pub struct Chat<'a> {
    pub client: &'a Client,
    /// The session's, in the API.
    pub path: String,
    pub model: Option<String>,
}

pub fn is(error: &anyhow::Error, kind: ErrorKind) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.code == kind)
}

/// What is not the model's goes to standard error, so that a pipe gets the replies alone.
pub fn note(text: &str) {
    eprintln!("{}", style(printable(text)).for_stderr().dim());
}
