//! pi and opencode each get a script, since only the running agent knows which model is in use and where it is.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::site::Site;

const CLIENT: &str = include_str!("scripts/client.js");
const SERVER_PLACEHOLDER: &str = "JSON.parse(\"SERVER\")";
const IMPORT: &str = "import { connect } from \"./client.js\";\n";

/// The agent's script and the client that it imports, as one file.
pub fn bundle(site: &Site, script: &str) -> Result<String> {
    let client = CLIENT.replace("export async function", "async function");
    let client = client.replace(SERVER_PLACEHOLDER, &site.recall_server()?.to_string());
    Ok(format!("{client}\n{}", script.replace(IMPORT, "")))
}

/// The bundle in a file for one run, unless `tersely setup` has put it where the agent finds it.
pub fn for_one_run(site: &Site, script: &str, installed: Option<&Path>) -> Result<Option<TempPath>> {
    let text = bundle(site, script)?;
    let there = installed.map(|file| site.files.text(file)).transpose()?.flatten();
    if there.is_some_and(|there| there.lines().next() == text.lines().next()) {
        return Ok(None);
    }
    let file = tempfile::Builder::new().prefix("tersely-").suffix(".js").tempfile();
    let mut file = file.context("cannot write a temporary file")?;
    file.write_all(text.as_bytes())?;
    Ok(Some(file.into_temp_path()))
}
