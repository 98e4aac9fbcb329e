//! Reads Claude Code's settings as it does, and overrides them for one run.

use std::ffi::OsString;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempPath;
use tersely_gateway::config::overlay;

use crate::harness::arguments;
use crate::harness::site::{Launch, Variables, folder};
use crate::settings::Files;

pub const ALL_SOURCES: &str = "user,project,local";
pub const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

/// The user's arguments, and what they say about settings.
pub struct CommandLine<'a> {
    given: &'a [OsString],
    /// What the last `--settings` holds, which is the only one that counts.
    own: Value,
    own_file: Option<&'a Path>,
    own_at: Range<usize>,
}

impl<'a> CommandLine<'a> {
    pub fn read(given: &'a [OsString], files: &Files) -> Result<Self> {
        let Some(option) = arguments::values(given, &["--settings"]).pop() else {
            return Ok(Self { given, own: json!({}), own_file: None, own_at: 0..0 });
        };
        let own_file = Some(Path::new(option.value)).filter(|path| path.is_file());
        let own = match own_file {
            Some(file) => files.json(file)?,
            None => serde_json::from_str(option.value).context("--settings is neither a file nor JSON")?,
        };
        Ok(Self { given, own, own_file, own_at: option.at })
    }

    pub fn last(&self, option: &str) -> Option<&'a str> {
        arguments::values(self.given, &[option]).pop().map(|option| option.value)
    }

    /// The settings that it starts with.
    pub fn settings(&self, files: &Files) -> Result<Value> {
        let sources = match arguments::first_of(self.given, &["--restricted"]) {
            Some(_) => "",
            None => self.last("--setting-sources").unwrap_or(ALL_SOURCES),
        };
        let mut settings = read(files, sources)?;
        overlay(&mut settings, &self.own);
        Ok(settings)
    }

    /// Starts it with these variables. If its settings name one, only `--settings` outranks them.
    pub fn with(mut self, variables: Variables) -> Result<Launch> {
        let on_disk = self.settings(&Files::default())?;
        let mut launch = Launch { arguments: self.given.to_vec(), ..Launch::default() };
        if variables.iter().any(|(name, _)| on_disk["env"].get(name).is_some()) {
            variables.iter().for_each(|(name, value)| overlay(&mut self.own, &json!({ "env": { *name: value } })));
            launch.temporary_file = self.own_file.map(|file| copy_beside(file, &self.own)).transpose()?;
            let merged = launch.temporary_file.as_ref().map_or_else(|| self.own.to_string().into(), OsString::from);
            launch.arguments.splice(self.own_at, ["--settings".into(), merged]);
        }
        Ok(Launch { variables, ..launch })
    }
}

/// The file may hold a key, and its permission rules are relative to its folder.
fn copy_beside(file: &Path, settings: &Value) -> Result<TempPath> {
    let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
    let copy = tempfile::Builder::new().prefix(".tersely-").suffix(".json").tempfile_in(folder);
    let mut copy = copy.context("cannot write a copy of the --settings file beside it")?;
    copy.write_all(settings.to_string().as_bytes())?;
    Ok(copy.into_temp_path())
}

/// The files of `sources`, merged.
pub fn read(files: &Files, sources: &str) -> Result<Value> {
    let here = std::env::current_dir()?;
    let repository = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let layers = [
        ("user", user_file()?),
        ("project", here.join(".claude/settings.json")),
        ("local", here.join(".claude/settings.local.json")),
        ("local", repository.join(".claude/settings.local.json")),
    ];
    let mut settings = json!({ "env": files.json(&state_file()?)?["env"] });
    for (_, file) in layers.iter().filter(|(source, _)| sources.split(',').any(|given| given.trim() == *source)) {
        overlay(&mut settings, &files.json(file)?);
    }
    Ok(settings)
}

pub fn managed(files: &Files) -> Result<Value> {
    let drop_ins =
        std::fs::read_dir(Path::new(MANAGED_FOLDER).join("managed-settings.d")).into_iter().flatten().flatten();
    let mut layers: Vec<_> =
        drop_ins.map(|file| file.path()).filter(|file| file.extension() == Some("json".as_ref())).collect();
    layers.sort();
    layers.insert(0, Path::new(MANAGED_FOLDER).join("managed-settings.json"));
    // Its copy of what an organisation's server has set.
    layers.push(user_file()?.with_file_name("remote-settings.json"));
    let mut settings = json!({});
    for file in layers {
        overlay(&mut settings, &files.json(&file)?);
    }
    Ok(settings)
}

pub fn user_file() -> Result<PathBuf> {
    Ok(folder("CLAUDE_CONFIG_DIR", ".claude")?.join("settings.json"))
}

/// Where it keeps the MCP servers of all projects.
pub fn state_file() -> Result<PathBuf> {
    Ok(folder("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))
}
