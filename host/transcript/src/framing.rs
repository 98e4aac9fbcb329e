//! The words around text that reaches a model in the user's role, though no user wrote it.

use crate::Message;

/// What stands before a summary.
pub const SUMMARY_LEAD: &str = include_str!("../prompts/summary-lead.md");
pub(crate) const BRANCH_LEAD: &str = include_str!("../prompts/branch-lead.md");
pub(crate) const SHELL_LEAD: &str = "[The user ran a shell command]";

pub(crate) fn framed(lead: &str, summary: &str) -> Message {
    Message::harness(format!("{lead}\n{}", fence("summary", summary)))
}

/// Puts `text` between tags that it cannot close, in any letter case.
pub fn fence(tag: &str, text: &str) -> String {
    let mut fenced = format!("<{tag}>\n");
    for (at, piece) in text.split('<').enumerate() {
        let name = piece.trim_start_matches(|c: char| c == '/' || c.is_whitespace());
        let closes =
            piece.trim_start().starts_with('/') && name.get(..tag.len()).is_some_and(|n| n.eq_ignore_ascii_case(tag));
        if at > 0 {
            fenced.push(if closes { '[' } else { '<' });
        }
        fenced.push_str(piece);
    }
    fenced + "\n</" + tag + ">"
}
