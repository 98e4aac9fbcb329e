//! One thing to import.

use super::place::Wanted;
use super::source::Source;

/// A transcript that was found, and where it should go.
pub(super) struct Item {
    /// For people: its file, or its place in a database.
    pub name: String,
    pub source: Source,
    pub wanted: Wanted,
    /// In place of the header's.
    pub session_id: Option<String>,
    /// About how large it is.
    pub bytes: u64,
    pub warnings: Vec<String>,
}

impl Item {
    pub fn new(name: String, source: Source, wanted: Wanted) -> Self {
        Self { name, source, wanted, session_id: None, bytes: 0, warnings: Vec::new() }
    }
}
