//! The list of what `tersely setup` has changed in an agent's settings, kept in the state folder.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use tersely_gateway::Home;

use crate::harness::Harness;
use crate::output::hinted;
use crate::route::Route;
use crate::settings::{Applied, Files};

pub struct Record {
    pub changes: Vec<Applied>,
    /// None if there is no list. The changes are then those that were recognised in the agent's settings.
    pub file: Option<PathBuf>,
    /// The name after `@` in the base URL that the agent has now.
    pub session: Option<String>,
}

impl Record {
    pub fn file_of(home: &Home, agent: Harness) -> PathBuf {
        home.path().join(format!("setup-{}.json", agent.name()))
    }

    pub fn read(home: &Home, agent: Harness) -> Result<Self> {
        let (files, installed) = (Files::default(), agent.installed());
        let session = installed.as_ref().and_then(|installed| installed.route.as_ref()?.session.clone());
        // The set-up may have been made from another state folder.
        for home in std::iter::once(home).chain(installed.as_ref().map(|installed| &installed.home)) {
            let file = Self::file_of(home, agent);
            if let Some(text) = files.text(&file)? {
                let damaged = |cause| hinted(format!("{} is damaged: {cause}", file.display()), "delete it");
                return Ok(Self { changes: serde_json::from_str(&text).map_err(damaged)?, file: Some(file), session });
            }
        }
        let changes = installed.map(|installed| agent.recognise(&installed)).transpose()?;
        Ok(Self { changes: changes.unwrap_or_default(), file: None, session })
    }

    /// Gives `files` the user's own values again. Returns the changes that stay, since the user has edited them.
    pub fn undo(&self, files: &mut Files) -> Result<Vec<&Applied>> {
        let mut left: Vec<_> = self.changes.iter().rev().collect();
        // After a set-up that failed halfway a key is listed twice, and only one of the two has its value.
        for _ in 0..2 {
            for change in std::mem::take(&mut left) {
                if !change.undo(files, are_routes)? {
                    left.push(change);
                }
            }
        }
        Ok(left)
    }
}

/// An address at the proxy is of no use without the set-up, even if the user has edited it.
fn are_routes(given: &Value, now: &Value) -> bool {
    [given, now].into_iter().all(|url| url.as_str().and_then(Route::parse).is_some())
}
