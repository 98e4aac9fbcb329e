//! Tells a person's words from what an agent's harness sends in the user's role.

use serde::{Deserialize, Serialize};

use crate::{Block, Message, Role};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    Person,
    Harness,
    Model,
    Tool,
}

/// How harnesses open text of their own that they put in no tag.
const HARNESS_OPENINGS: [&str; 5] = [
    "# AGENTS.md instructions",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "Base directory for this skill:",
];

/// Tags in which a harness passes on what the person typed.
const QUOTING_TAGS: [&str; 4] = ["user_query", "user_message", "user_request", "command-args"];

impl Message {
    /// Who wrote the message: as its source says or, failing that, as its role and text show.
    pub fn origin(&self) -> Origin {
        self.written_by.unwrap_or_else(|| match self.role {
            Role::Assistant => Origin::Model,
            Role::ToolResult | Role::BashExecution => Origin::Tool,
            Role::User if self.text().trim().is_empty() || !self.typed().is_empty() => Origin::Person,
            _ => Origin::Harness,
        })
    }

    /// The passages that a person typed or pasted, without what the harness wrapped around them.
    pub fn typed(&self) -> Vec<&str> {
        if self.role != Role::User || self.written_by.is_some_and(|origin| origin != Origin::Person) {
            return Vec::new();
        }
        let mut passages = Vec::new();
        for text in self.content.iter().filter_map(Block::as_text) {
            unwrap_into(text, &mut passages);
        }
        passages.retain(|passage| !passage.is_empty());
        passages
    }
}

fn unwrap_into<'a>(text: &'a str, passages: &mut Vec<&'a str>) {
    let mut rest = text.trim();
    while let Some((tag, inner, after)) = leading_element(rest) {
        if QUOTING_TAGS.contains(&tag) {
            passages.push(inner.trim());
        }
        rest = after.trim_start();
    }
    if !HARNESS_OPENINGS.iter().any(|opening| rest.starts_with(opening)) {
        let own = rest.split_once("\n<system-reminder>").map_or(rest, |(own, _)| own);
        passages.push(own.trim_end());
    }
}

/// Harness tags have names of several words, such as `system-reminder`; pasted HTML does not.
fn leading_element(text: &str) -> Option<(&str, &str, &str)> {
    let (opening, rest) = text.strip_prefix('<')?.split_once('>')?;
    let tag = opening.split(' ').next()?;
    let is_name = tag.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-' || byte == b'_');
    if !is_name || !tag.contains(['-', '_']) {
        return None;
    }
    let (inner, after) = rest.split_once(&format!("</{tag}>"))?;
    Some((tag, inner, after))
}
