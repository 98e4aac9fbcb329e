//! What one operation offers a plugin, and what the plugin has written in it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tersely_compaction::Model;
use tersely_transcript::{Entry, EntryId};

use crate::files::replace_file;

/// What the operation has to offer. The plugin reaches only what its grants allow.
#[derive(Clone)]
pub struct Scope {
    /// The plugin's latest state on this branch.
    pub state: Option<Value>,
    pub model: Option<Arc<dyn Model>>,
    pub history: Arc<dyn History>,
    pub workspace: PathBuf,
}

/// No state, model, history or workspace.
impl Default for Scope {
    fn default() -> Self {
        Self { state: None, model: None, history: Arc::new(Vec::new()), workspace: PathBuf::new() }
    }
}

/// The originals of one branch.
#[async_trait]
pub trait History: Send + Sync {
    /// Ids with snippets, best first.
    async fn search(&self, query: &str, limit: u32) -> Result<Vec<(EntryId, String)>, String>;

    /// An id that is not on the branch is left out.
    async fn read(&self, ids: &[EntryId]) -> Result<Vec<Arc<Entry>>, String>;
}

/// A branch that is in no store, such as a transcript file's. A hit holds every word; the newest come first.
#[async_trait]
impl History for Vec<Arc<Entry>> {
    async fn search(&self, query: &str, limit: u32) -> Result<Vec<(EntryId, String)>, String> {
        let query = query.to_lowercase();
        let words: Vec<_> = query.split_whitespace().collect();
        let hits = self.iter().rev().filter_map(|entry| {
            let text = entry.outgoing()?.text();
            let lower = text.to_lowercase();
            let first = words.first().filter(|_| words.iter().all(|word| lower.contains(word)))?;
            let line = text.lines().find(|line| line.to_lowercase().contains(first))?;
            Some((entry.id.clone(), crate::log::head(line)))
        });
        Ok(hits.take(limit as usize).collect())
    }

    async fn read(&self, ids: &[EntryId]) -> Result<Vec<Arc<Entry>>, String> {
        Ok(self.iter().filter(|entry| ids.contains(&entry.id)).cloned().collect())
    }
}

/// What a plugin wrote. Nothing has happened until the operation commits it.
#[derive(Debug, Clone, Default)]
pub struct Effects {
    /// The new state, if it differs from the one that the plugin was given.
    pub state: Option<Value>,
    /// Text by path in the workspace.
    pub files: BTreeMap<PathBuf, Arc<str>>,
    pub(crate) workspace: PathBuf,
}

impl Effects {
    /// Replaces each file atomically. Blocks.
    pub fn write_files(&self) -> io::Result<()> {
        self.files.iter().try_for_each(|(path, text)| replace_file(&self.workspace, path, text))
    }
}
