//! What names an entry.

/// Unique within one transcript; a fork copies ids.
pub type EntryId = String;
