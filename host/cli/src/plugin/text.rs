//! Small helpers for what the plugin commands print.

use tersely_sandbox::Grant;

pub fn joined(grants: &[Grant]) -> String {
    if grants.is_empty() { "none".into() } else { grants.iter().map(Grant::to_string).collect::<Vec<_>>().join(", ") }
}

pub fn indented(text: &str, columns: usize) -> String {
    text.lines().map(|line| format!("{:columns$}{line}", "")).collect::<Vec<_>>().join("\n")
}
