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
    /// At the end of a text file.
    Line {
        line: String,
    },
    /// A file of Tersely's own.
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
    /// That value as it was written, in a TOML file.
    spelling: Option<String>,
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

    pub fn line(file: &Path, line: String) -> Self {
        Self { file: file.into(), change: Change::Line { line } }
    }

    /// As a change that was made earlier, of which there is no record.
    pub fn found(self, before: Option<Value>) -> Applied {
        Applied { edit: self, before, spelling: None, existing_keys: None }
    }

    /// Whether the file has it. One that cannot be read has not.
    pub fn holds(&self, files: &Files) -> bool {
        let Ok(Some(now)) = files.text(&self.file) else { return false };
        let value_at = |path| at(&self.settings(files).ok()?, path).cloned();
        match &self.change {
            Change::Set { path, value } => value_at(path).as_ref() == Some(value),
            Change::Add { path, item } => {
                value_at(path).as_ref().and_then(Value::as_array).is_some_and(|list| list.contains(item))
            }
            Change::Line { line } => now.lines().any(|it| it == line),
            Change::Write { text } => now == *text,
        }
    }

    /// Whether one of the two would replace the other.
    pub fn has_place_of(&self, other: &Self) -> bool {
        self.file == other.file
            && match (&self.change, &other.change) {
                (Change::Set { path, .. }, Change::Set { path: other, .. }) => path == other,
                (Change::Write { .. }, Change::Write { .. }) => true,
                (change, other) => change == other,
            }
    }

    /// None if the file has it already, which an undo must then leave alone.
    pub fn apply(self, files: &mut Files) -> Result<Option<Applied>> {
        if self.holds(files) {
            return Ok(None);
        }
        let old = files.text(&self.file)?;
        let (text, mut before, mut spelling, mut existing_keys) = (old.as_deref().unwrap_or_default(), None, None, 0);
        let new = match &self.change {
            Change::Write { .. } if old.is_some() => {
                let problem = format!("{} is not Tersely's, or you have changed it", self.file.display());
                return Err(hinted(problem, "move that file away"));
            }
            Change::Write { text } => Ok(text.clone()),
            Change::Line { line } if text.is_empty() || text.ends_with('\n') => Ok(format!("{text}{line}\n")),
            Change::Line { line } => Ok(format!("{text}\n{line}")),
            Change::Add { path, item } => {
                existing_keys = keys_present(&self.settings(files)?, path);
                json::add(text, path, item)
            }
            Change::Set { path, value } => {
                let settings = self.settings(files)?;
                (before, existing_keys) = (at(&settings, path).cloned(), keys_present(&settings, path));
                if self.is_toml() {
                    spelling = toml::spelling(text, path).map_err(broken(&self.file))?;
                }
                self.set_in(text, path, Some(value))
            }
        };
        files.change(&self.file, Some(new.map_err(broken(&self.file))?));
        Ok(Some(Applied { edit: self, before, spelling, existing_keys: old.map(|_| existing_keys) }))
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
    /// False if the user has since given it another value, which stays unless it `is_variant` of the one given.
    pub fn undo(&self, files: &mut Files, is_variant: impl Fn(&Value, &Value) -> bool) -> Result<bool> {
        let Self { edit, before, spelling, existing_keys } = self;
        let Some(text) = files.text(&edit.file)? else { return Ok(true) };
        let (path, undone) = match &edit.change {
            Change::Write { text: written } if text != *written => return Ok(false),
            Change::Write { .. } => (&[][..], Ok(String::new())),
            Change::Line { line } => (&[][..], Ok(without_line(&text, line))),
            Change::Add { path, item } => (&path[..], json::take(&text, path, item)),
            Change::Set { path, value } => match (at(&edit.settings(files)?, path), spelling) {
                (now, _) if now == before.as_ref() => return Ok(true),
                (now, _) if !now.is_some_and(|now| now == value || is_variant(value, now)) => return Ok(false),
                (_, Some(spelling)) => (&path[..], toml::restore(&text, path, spelling)),
                (_, None) => (&path[..], edit.set_in(&text, path, before.as_ref())),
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

    pub fn describe_undo(&self) -> String {
        match (&self.edit.change, self.replaced()) {
            (Change::Set { path, .. }, Some(own)) => format!("{} is back to {own}", path.join(".")),
            (Change::Set { path, .. }, None) => format!("{} is removed", path.join(".")),
            (Change::Add { path, .. }, _) => format!("Tersely's entry in {} is removed", path.join(".")),
            (Change::Line { .. }, _) => "Tersely's line is removed".into(),
            (Change::Write { .. }, _) => "the script is removed".into(),
        }
    }

    /// Only a number is shown: a URL or a server's entry can hold a key.
    fn replaced(&self) -> Option<String> {
        self.before.as_ref().map(|own| if own.is_number() { own.to_string() } else { "your own value".into() })
    }
}

impl fmt::Display for Applied {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.edit.change {
            Change::Set { path, value } => write!(f, "{} = {value}", path.join("."))?,
            Change::Add { path, item } => write!(f, "{item} in {}", path.join("."))?,
            Change::Line { line } => f.write_str(line)?,
            Change::Write { text } => write!(f, "a script of {} lines", text.lines().count())?,
        }
        self.replaced().map_or(Ok(()), |own| write!(f, ", in place of {own}"))
    }
}

fn without_line(text: &str, line: &str) -> String {
    match text.strip_suffix(&format!("\n{line}")) {
        Some(rest) => rest.into(),
        None => text.split_inclusive('\n').filter(|it| it.trim_end() != line).collect(),
    }
}

fn keys_present(settings: &Value, path: &[String]) -> usize {
    (1..=path.len()).take_while(|&keys| at(settings, &path[..keys]).is_some()).count()
}

fn at<'a>(settings: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(settings, |value, key| value.get(key))
}
