//! The numbers that were fitted rather than derived, each with its reason.

use std::time::Duration;

// Housekeeping.

/// A changed file is taken up within a second, and an idle daemon's looking costs nothing to speak of.
pub const TICK: Duration = Duration::from_millis(500);
/// Large requests leave holes in the heap, which would add up.
pub const TRIM_TICKS: u64 = 20;
/// Indexing is cheaper in bulk, so a busy store's waits for a lull, though no longer than this.
pub const INDEX_TICKS: u64 = 20;

// Maintenance.

/// Limits of age are in hours and days, so an idle daemon need look no more often.
pub const MAINTENANCE_PERIOD: Duration = Duration::from_secs(600);
/// However fast sessions are created, passes are this far apart.
pub const MAINTENANCE_PAUSE: Duration = Duration::from_secs(1);
/// And they take a twentieth of the time at most.
pub const MAINTENANCE_REST_FACTOR: u32 = 19;
/// A limit that cannot be met stays so, and should not fill the log.
pub const WARNING_PERIOD: Duration = Duration::from_secs(3600);
/// Sessions worked on at once, so that they share commits. It leaves readers free for requests.
pub const SESSIONS_AT_ONCE: usize = 4;
/// Free pages and WAL below this are left for the next writes to reuse.
pub const SLACK_BYTES: u64 = 16 << 20;
/// No archive takes this long to write.
pub const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
// Turns.

/// After this many rounds of `search` and `expand` in a row, the model has to answer without them.
pub const MAX_RECALL_ROUNDS: usize = 8;

// The proxy.

/// As much of a body as is read to see whether it is a refusal. A stream's first events repeat the tools.
pub const PEEK_BYTES: usize = 1 << 20;
/// An error's body follows its status at once, unless the connection hangs.
pub const ERROR_WAIT: Duration = Duration::from_secs(10);
/// The longest that a stream's opening events are held back. An overflow is reported well within it.
pub const OUTPUT_WAIT: Duration = Duration::from_secs(3);
/// How long a call to recall waits for the end of the reply that made it, which may be a long one.
pub const REPLY_WAIT: Duration = Duration::from_secs(120);
/// Past this many of the agents' threads, the half that has been quiet for longest is forgotten.
pub const MAX_THREADS: usize = 1024;

// Inspection.

/// How far back a chart or a report of losses looks, so that a page of the console loads at once.
pub const STRETCH_ENTRIES: usize = 4000;
/// About one point of a chart for every few pixels, besides those at which the context shrank.
pub const CHART_POINTS: usize = 300;
/// Each line and name is searched for in the whole context, so only this many of the newest are.
pub const MAX_SEARCHES: usize = 8000;
/// Rows read at a time for a list that is filtered.
pub const FILTER_BATCH: usize = 1000;

/// The commands whose resending is recognised, across all sessions. A retry comes within minutes.
pub(crate) const MAX_ANSWERED_COMMANDS: usize = 1024;
