//! The quality guard. It checks the text as it will be stored, after any cap.
//!
//! Identifiers and the open request need no audit here: the record holds them verbatim.

use tersely_transcript::tokens;

/// Shortens the longest sections until the text is within `budget`. Every heading stays.
pub(super) fn cap(text: &str, budget: u32) -> String {
    if tokens::of_text(text) <= budget {
        return text.to_owned();
    }
    let mut sections: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        match sections.last_mut() {
            Some(section) if !line.starts_with("## ") => section.push_str(line),
            _ => sections.push(line.to_owned()),
        }
    }
    let cap = tokens::fair_cap(sections.iter().map(|section| tokens::of_text(section) + 1), budget);
    let shorten = |section: &String| {
        let start = tokens::head(section, cap.saturating_sub(1));
        let whole_lines = start.rfind('\n').filter(|&end| start.len() < section.len() && end > start.len() / 2);
        start[..whole_lines.unwrap_or(start.len())].trim_end().to_owned()
    };
    sections.iter().map(shorten).collect::<Vec<_>>().join("\n")
}

/// The fault, if a required heading is missing or repeated.
pub(super) fn headings(text: &str, required: &str) -> Option<String> {
    let bare = |line: &str| line.trim_matches(['#', '*', ':', ' ', '\r']).to_lowercase();
    required.lines().find_map(|heading| match text.lines().filter(|line| bare(line) == bare(heading)).count() {
        0 => Some(format!("it lacks the heading \"{heading}\"")),
        1 => None,
        _ => Some(format!("it repeats the heading \"{heading}\"")),
    })
}
