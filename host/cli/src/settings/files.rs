//! Settings files, with changes held in memory until all of them are known to work.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde_json::Value;
use tersely_engine::EngineError;

use super::{json, toml};
use crate::output::hinted;

const BOM: &str = "\u{feff}";
const MAX_LINKS: usize = 40;

#[derive(Default)]
pub struct Files {
    /// In the order of their first change. None for a file that is to go.
    changed: Vec<(PathBuf, Option<String>)>,
}

impl Files {
    /// Without its byte order mark. None if there is no file.
    pub fn text(&self, file: &Path) -> Result<Option<String>> {
        match self.changed.iter().find(|(path, _)| path == file) {
            Some((_, text)) => Ok(text.clone()),
            None => Ok(read(file)?.map(|text| text.trim_start_matches(BOM).to_owned())),
        }
    }

    /// An empty object if there is no file.
    pub fn json(&self, file: &Path) -> Result<Value> {
        json::parse(&self.text(file)?.unwrap_or_default()).map_err(broken(file))
    }

    /// An empty object if there is no file.
    pub fn toml(&self, file: &Path) -> Result<Value> {
        toml::parse(&self.text(file)?.unwrap_or_default()).map_err(broken(file))
    }

    /// For a program that takes neither comments nor trailing commas.
    pub fn require_plain_json(&self, file: &Path) -> Result<()> {
        self.json(file)?;
        let Some(text) = self.text(file)?.filter(|text| !text.trim().is_empty()) else { return Ok(()) };
        let refuse = |cause| anyhow!("the agent takes plain JSON, with no comment or trailing comma: {cause}");
        serde_json::from_str::<Value>(&text).map(drop).map_err(refuse).map_err(broken(file))
    }

    pub fn change(&mut self, file: &Path, text: Option<String>) {
        match self.changed.iter_mut().find(|(path, _)| path == file) {
            Some((_, old)) => *old = text,
            None => self.changed.push((file.to_owned(), text)),
        }
    }

    /// Writes the files that differ.
    pub fn commit(self) -> Result<()> {
        for (file, text) in self.changed {
            let old = read(&file)?;
            let bom = if old.as_ref().is_some_and(|old| old.starts_with(BOM)) { BOM } else { "" };
            let new = text.map(|text| format!("{bom}{text}"));
            if new != old {
                let target = behind_links(&file);
                let done = new.map_or_else(|| fs::remove_file(&target), |text| replace(&target, &text));
                done.map_err(EngineError::file("write", file))?;
            }
        }
        Ok(())
    }
}

pub(super) fn broken(file: &Path) -> impl Fn(anyhow::Error) -> anyhow::Error {
    move |cause| hinted(format!("{} is not valid: {cause}", file.display()), "correct it; Tersely has not changed it")
}

fn read(file: &Path) -> Result<Option<String>> {
    match fs::read_to_string(file) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        read => Ok(Some(read.map_err(EngineError::file("read", file))?)),
    }
}

/// People keep such files among their dotfiles. A link's target need not exist yet.
fn behind_links(file: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(file.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default()
}

/// In one step, so that neither the agent nor a power cut finds half of it. A new file is its owner's alone.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(file) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(file).map(drop).map_err(|failure| failure.error)
}
