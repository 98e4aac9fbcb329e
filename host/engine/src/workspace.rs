//! The agent's workspace: its standing instructions, and its daily notes.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{EngineError, Result};
use crate::files::{create_private_folder, private_file};
use crate::key::SessionKey;
use crate::request::ResolvedRequest;
use crate::settings::{AgentSettings, WorkspaceAccess};

pub(crate) struct Workspace {
    folder: PathBuf,
    agent: Arc<AgentSettings>,
}

impl Workspace {
    pub fn of(request: &ResolvedRequest, key: &SessionKey) -> Self {
        let (folders, agent) = (&request.settings.folders, request.agent.clone());
        let configured = agent.workspace.as_ref().map(|path| folders.resolve(path));
        Self { folder: configured.unwrap_or_else(|| folders.workspace(key.agent())), agent }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The sections of `AGENTS.md` that every summary is to repeat.
    pub async fn rules(&self, now: i64) -> Option<String> {
        let wanted = &self.agent.compaction.post_compaction_sections;
        if wanted.is_empty() || self.agent.workspace_access == WorkspaceAccess::None {
            return None;
        }
        let path = self.folder.join("AGENTS.md");
        let read = tokio::fs::read_to_string(&path).await;
        let text = read.inspect_err(|error| tracing::warn!(%error, "cannot read {}", path.display())).ok()?;
        Some(sections(&text, wanted).replace("YYYY-MM-DD", &self.agent.local_time(now).date().to_string()))
    }

    /// Appends to today's file in one write, so that sessions which flush at once do not mix.
    pub fn add_notes(&self, key: &SessionKey, notes: &str, now: i64) -> Result<()> {
        let (folder, now) = (self.folder.join("memory"), self.agent.local_time(now));
        create_private_folder(&folder)?;
        let path = folder.join(format!("{}.md", now.date()));
        let text = format!("\n## {} {key}\n\n{}\n", now.strftime("%H:%M"), notes.trim());
        let written = private_file().append(true).open(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(EngineError::file("write", path))
    }
}

/// Each section under one of these headings, with its subsections, once and in the file's order.
fn sections(markdown: &str, wanted: &[String]) -> String {
    let (mut text, mut inside, mut in_code) = (String::new(), None, false);
    for line in markdown.trim_start_matches('\u{feff}').lines() {
        in_code ^= line.trim_start().starts_with("```");
        let title = line.trim_start_matches('#');
        let level = line.len() - title.len();
        if level > 0 && title.starts_with(' ') && !in_code && inside.is_none_or(|open| level <= open) {
            inside =
                wanted.iter().any(|name| name.trim().to_lowercase() == title.trim().to_lowercase()).then_some(level);
        }
        if inside.is_some() {
            text.extend([line, "\n"]);
        }
    }
    text
}
