//! The numbers that were fitted rather than derived, each with its reason.

/// One batch of an import holds the store's writer for about this much, so that other sessions go on meanwhile.
pub const BATCH_BYTES: u64 = 2 << 20;
/// The same, for small entries.
pub const BATCH_ENTRIES: usize = 2000;

/// Counting a context holds it in memory, so a longer transcript is counted when it is first used.
pub const MAX_COUNTED_ENTRIES: u32 = 10_000;

/// A reset's successor gets its header with its first turn, which follows at once.
pub const SUCCESSOR_WITHIN_MS: i64 = 30_000;
