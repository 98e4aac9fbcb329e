//! The numbers that were fitted rather than derived, each with its reason.

/// An append changes a few bytes in each of a dozen pages and the WAL takes them whole, so they are small.
pub const PAGE_BYTES: i64 = 2048;

/// The WAL is cut back to this size once a checkpoint has emptied it.
pub const WAL_BYTES: i64 = 8 << 20;

/// Reads at once. Each has a connection, with its own descriptors and cache.
pub const READERS: usize = 8;
/// Writes that share one commit, at most, so that the first of them does not wait long for the last.
pub const WRITES_PER_COMMIT: usize = 256;

/// A page of entries ends early once it holds this much, so that screenshots cannot make it huge.
pub const MAX_ENTRY_PAGE_BYTES: usize = 16 << 20;
/// An export or an archive holds about this much of a transcript in memory.
pub const LINES_BYTES: usize = 1 << 20;

// Housekeeping goes in steps of these sizes, so that no other write waits long for it.
pub const INDEX_STEP_BYTES: usize = 512 << 10;
pub const PURGE_STEP_BYTES: i64 = 1 << 20;
pub const PURGE_STEP_ENTRIES: i64 = 256;
pub const SHRINK_STEP_PAGES: u32 = 256;

/// Other branches may hold the best matches, so a branch's search looks at this many.
pub const BRANCH_SEARCH_DEPTH: i64 = 2000;
/// Before and after the match: enough to tell whether the entry is worth reading.
pub const SNIPPET_BYTES: (usize, usize) = (60, 180);
