//! pi and opencode each get a script, since only the running agent knows which model is in use and where it is.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::site::{Installed, Launch, Plan, Site};
use crate::route::variable;
use crate::settings::{Applied, Edit, Files};

const HEADER: &str =
    "// Written by Tersely, to send this agent's requests through its proxy. `tersely setup AGENT --undo` removes it.";
const SERVER: &str = "const SERVER = ";
const CLIENT: &str = include_str!("scripts/client.js");
/// Set for a run that brings a script of its own, so that the installed one stands back.
const RUN_VARIABLE: &str = "TERSELY_RUN_SCRIPT";

pub fn setup(site: &Site, script: &str, file: &Path) -> Result<Plan> {
    Ok(Plan { edits: vec![Edit::write(file, bundle(site, script, true)?)], route: None })
}

/// The bundle in a temporary file, unless `tersely setup` has put this very one where the agent finds it.
pub fn for_one_run(site: &Site, script: &str, installed: Option<&Path>) -> Result<Launch> {
    let there = installed.map(|file| Files::default().text(file)).transpose()?.flatten();
    if there == Some(bundle(site, script, true)?) && variable(RUN_VARIABLE).is_none() {
        return Ok(Launch::default());
    }
    let file = tempfile::Builder::new().prefix("tersely-").suffix(".js").tempfile();
    let mut file = file.context("cannot write a temporary file")?;
    file.write_all(bundle(site, script, false)?.as_bytes())?;
    let variables = vec![(RUN_VARIABLE, "1".into())];
    Ok(Launch { variables, temporary_file: Some(file.into_temp_path()), ..Launch::default() })
}

pub fn installed(file: &Path) -> Option<Installed> {
    let text = Files::default().text(file).ok()??;
    let server = text.strip_prefix(HEADER)?.lines().find_map(|line| line.strip_prefix(SERVER)?.strip_suffix(';'))?;
    Installed::of(&serde_json::from_str(server).ok()?)
}

pub fn recognise(file: &Path) -> Result<Vec<Applied>> {
    Ok(Files::default().text(file)?.map(|text| Edit::write(file, text).found(None)).into_iter().collect())
}

/// One module: two constants, the client that reads them, and the agent's script that calls the client.
fn bundle(site: &Site, script: &str, is_installed: bool) -> Result<String> {
    let server = site.recall_server()?;
    let stands_back = if is_installed { format!("Boolean(process.env.{RUN_VARIABLE})") } else { "false".into() };
    Ok(format!("{HEADER}\n\n{SERVER}{server};\nconst STANDS_BACK = {stands_back};\n\n{CLIENT}\n{script}"))
}
