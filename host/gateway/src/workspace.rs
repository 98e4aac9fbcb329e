//! The agent's workspace: its standing instructions, and its daily notes.

use std::io::Write;
use std::path::PathBuf;

use crate::config::{AgentSettings, WorkspaceAccess};
use crate::home::{create_private_folder, private_file};
use crate::{Gateway, GatewayError, Result, SessionKey};

impl Gateway {
    pub(crate) fn workspace(&self, key: &SessionKey, agent: &AgentSettings) -> PathBuf {
        let configured = agent.workspace.as_ref().map(|path| self.home.resolve(path));
        configured.unwrap_or_else(|| self.home.agent(key.agent()).join("workspace"))
    }

    /// The sections of `AGENTS.md` that every summary is to repeat.
    pub(crate) async fn workspace_rules(&self, key: &SessionKey, agent: &AgentSettings) -> Option<String> {
        let wanted = &agent.compaction.post_compaction_sections;
        if wanted.is_empty() || agent.workspace_access == WorkspaceAccess::None {
            return None;
        }
        let path = self.workspace(key, agent).join("AGENTS.md");
        let read = tokio::fs::read_to_string(&path).await;
        let text = read.inspect_err(|error| tracing::warn!(%error, "cannot read {}", path.display())).ok()?;
        Some(sections(&text, wanted).replace("YYYY-MM-DD", &agent.local_time(self.now()).date().to_string()))
    }

    /// Appends to today's file in one write, so that sessions which flush at once do not mix.
    pub(crate) fn add_notes(&self, key: &SessionKey, agent: &AgentSettings, notes: &str) -> Result<()> {
        let (folder, now) = (self.workspace(key, agent).join("memory"), agent.local_time(self.now()));
        create_private_folder(&folder)?;
        let path = folder.join(format!("{}.md", now.date()));
        let text = format!("\n## {} {key}\n\n{}\n", now.strftime("%H:%M"), notes.trim());
        let written = private_file().append(true).open(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(GatewayError::file("write", path))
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
