//! One change to a settings file, and what it takes to undo it.
//!
//! An undo touches only what still has the value that Tersely gave it, so the user's later changes stay.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::files::broken;
use super::{Files, json, toml};
use crate::output::hinted;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub file: PathBuf,
    change: Change,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Change {
    Set {
        path: Vec<String>,
        value: Value,
    },
    /// To a list in a JSON file.
    Add {
        path: Vec<String>,
        item: Value,
    },
    /// A file of Tersely's own, whose first line says so.
    Write {
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub edit: Edit,
    /// The value that was replaced.
    before: Option<Value>,
    /// How many keys of the path were there already. None if the file was not.
    existing_keys: Option<usize>,
}

impl Edit {
    pub fn set(file: &Path, path: impl IntoIterator<Item = impl Into<String>>, value: impl Into<Value>) -> Self {
        let path = path.into_iter().map(Into::into).collect();
        Self { file: file.into(), change: Change::Set { path, value: value.into() } }
    }

    pub fn add(file: &Path, path: impl IntoIterator<Item = impl Into<String>>, item: impl Into<Value>) -> Self {
        let path = path.into_iter().map(Into::into).collect();
        Self { file: file.into(), change: Change::Add { path, item: item.into() } }
    }

    pub fn write(file: &Path, text: String) -> Self {
        Self { file: file.into(), change: Change::Write { text } }
    }

    /// None if the file has it already, which an undo must then leave alone.
    pub fn apply(self, files: &mut Files) -> Result<Option<Applied>> {
        let old = files.text(&self.file)?;
        let (new, before, existing_keys) = match &self.change {
            Change::Write { text } if old.as_ref().is_some_and(|old| old.lines().next() != text.lines().next()) => {
                return Err(hinted(format!("{} is not Tersely's", self.file.display()), "rename that file"));
            }
            Change::Write { text } => (Ok(text.clone()), None, 0),
            Change::Set { path, value } | Change::Add { path, item: value } => {
                let (settings, text) = (self.settings(files)?, old.as_deref().unwrap_or_default());
                let before = at(&settings, path);
                let existing_keys = (1..=path.len()).take_while(|&keys| at(&settings, &path[..keys]).is_some()).count();
                match self.change {
                    _ if self.holds_in(&settings) => return Ok(None),
                    Change::Add { .. } => (json::add(text, path, value), None, existing_keys),
                    _ => (self.set_in(text, path, Some(value)), before.cloned(), existing_keys),
                }
            }
        };
        files.change(&self.file, Some(new.map_err(broken(&self.file))?));
        Ok(Some(Applied { edit: self, before, existing_keys: old.map(|_| existing_keys) }))
    }

    fn holds_in(&self, settings: &Value) -> bool {
        match &self.change {
            Change::Set { path, value } => at(settings, path) == Some(value),
            Change::Add { path, item } => {
                at(settings, path).and_then(Value::as_array).is_some_and(|list| list.contains(item))
            }
            Change::Write { .. } => false,
        }
    }

    fn is_toml(&self) -> bool {
        self.file.extension().is_some_and(|extension| extension == "toml")
    }

    fn settings(&self, files: &Files) -> Result<Value> {
        if self.is_toml() { files.toml(&self.file) } else { files.json(&self.file) }
    }

    fn set_in(&self, text: &str, path: &[String], value: Option<&Value>) -> Result<String> {
        match (value, self.is_toml()) {
            (Some(value), true) => toml::set(text, path, value),
            (Some(value), false) => json::set(text, path, value),
            (None, true) => toml::remove(text, path),
            (None, false) => json::remove(text, path),
        }
    }
}

impl Applied {
    /// False if the user has since given it another value, which stays.
    pub fn undo(&self, files: &mut Files) -> Result<bool> {
        let Self { edit, before, existing_keys } = self;
        let Some(text) = files.text(&edit.file)? else { return Ok(true) };
        let (path, undone) = match &edit.change {
            Change::Write { text: written } => {
                let is_ours = text.lines().next() == written.lines().next();
                files.change(&edit.file, Some(text).filter(|_| !is_ours));
                return Ok(is_ours);
            }
            Change::Add { path, item } => (path, json::take(&text, path, item)),
            Change::Set { path, .. } => match edit.settings(files)? {
                settings if edit.holds_in(&settings) => (path, edit.set_in(&text, path, before.as_ref())),
                settings => return Ok(at(&settings, path) == before.as_ref()),
            },
        };
        files.change(&edit.file, Some(undone.map_err(broken(&edit.file))?));

        // What was created to hold it goes too, unless it now holds more.
        for keys in (existing_keys.unwrap_or(0) + 1..=path.len()).rev() {
            if at(&edit.settings(files)?, &path[..keys]).is_some_and(|held| *held == json!({}) || *held == json!([])) {
                let text = files.text(&edit.file)?.unwrap_or_default();
                files.change(&edit.file, Some(edit.set_in(&text, &path[..keys], None)?));
            }
        }
        if existing_keys.is_none() && files.text(&edit.file)?.is_some_and(|text| matches!(text.trim(), "" | "{}")) {
            files.change(&edit.file, None);
        }
        Ok(true)
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.edit.change {
            Change::Set { path, value } => write!(f, "{} = {value}", path.join("."))?,
            Change::Add { path, item } => write!(f, "{item} in {}", path.join("."))?,
            Change::Write { text } => write!(f, "a script of {} lines", text.lines().count())?,
        }
        match &self.before {
            // A server's entry can hold a token.
            Some(Value::Object(_)) => write!(f, ", in place of your own"),
            Some(before) => write!(f, ", in place of {before}"),
            None => Ok(()),
        }
    }
}

fn at<'a>(settings: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(settings, |value, key| value.get(key))
}
