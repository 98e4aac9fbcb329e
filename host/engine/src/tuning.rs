//! The numbers that were fitted rather than derived, each with its reason. Sizes are tokens unless named.
//! A fraction is given by its divisor.

use std::time::Duration;

// Windows.

/// Sizes the summary where no window is known: most models take this much. Nothing is refused for being larger.
pub const ASSUMED_WINDOW: u32 = 32_000;
/// For a summary model whose window is unknown: small enough for most local ones. A refusal lowers it further.
pub const CAUTIOUS_WINDOW: u32 = 16_000;
/// Below this, the shares of a window round to nothing.
pub const MIN_WINDOW: u32 = 256;
/// A refusal of a request smaller than this says nothing about the window.
pub const SMALLEST_GUESSED_WINDOW: u32 = 2000;
/// About how far below the window a coding agent compacts.
pub const CLIENT_RESERVE: u32 = 32_000;
/// Tersely compacts this much before such a client would, which gives the summary time to be written.
pub const CLIENT_LEAD_FRACTION: u32 = 16;
/// The most of a window that an output limit of Tersely's own choosing takes, however deep the thinking.
pub const MAX_REPLY_FRACTION: u32 = 3;
/// The most of a small window that a page of recall, a quoted branch or a flush's notes takes.
pub const INSERT_FRACTION: u32 = 8;
/// Every Claude model from 4.5 on gives this much.
pub const CLAUDE_MAX_OUTPUT: u32 = 64_000;
/// Images are budgeted apart from tokens: providers refuse bodies of 20 to 32 MB.
pub const MAX_MEDIA_BYTES: usize = 18 << 20;

// Recovery from refusals.

/// A refusal with no usable figure takes this much off the request.
pub const RETRY_CUT_FRACTION: u32 = 4;
/// The next compaction starts this far below that size, as it would below a caller's budget.
pub const RETRY_HEADROOM_FRACTION: u32 = 6;
/// With less of the window than this left beside a client's output, no summary would be of use.
pub const LEAST_CONTEXT_FRACTION: u32 = 8;
/// Three such cuts halve a request. One that is still refused has another fault.
pub const MAX_COMPACTIONS_PER_REQUEST: usize = 3;
/// Room for those, and for halving the images several times.
pub const MAX_SENDS: usize = 10;
/// No tokenizer counts more than this many times the estimate. A larger figure is of something else, such as the
/// provider's own tools.
pub const MAX_USAGE_RATIO: u32 = 3;
/// What a provider may add to any request, such as its prompt for tools.
pub const MAX_HIDDEN_PROMPT: u32 = 2000;

// Compaction.

/// How long a request that does not fit waits for a provider, before a stand-in serves. Clients give up soon after.
pub const MAX_SUMMARY_WAIT: Duration = Duration::from_secs(60);
/// The pause after a failed job doubles from the first to the second, so a broken provider costs little.
pub const JOB_BACKOFF: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));
/// How often work starts again because others changed the branch under it. One retry nearly always does.
pub const MAX_RETRIES_AFTER_CHANGE: usize = 8;
/// Windows of originals that a model reads again after a stand-in.
pub const REDO_WINDOWS_FOR_MODEL: u32 = 2;
/// And that the record takes in after another program's compaction, which costs far less.
pub const REDO_WINDOWS_FOR_RECORD: u32 = 16;
/// A context of this size gets a summary of at most 3,000 tokens, or about 12,000 characters. OpenClaw
/// adds notes of its own, and cuts the whole off at 16,000.
pub const STANDALONE_SUMMARY_BUDGET: u32 = 10_000;
/// A branch's summary is planned as for a context of at most this size, which gives it about 2,000 tokens.
pub const BRANCH_SUMMARY_SCALE: u32 = 22_000;
/// A branch that is quoted instead takes no more than its summary would.
pub const MAX_BRANCH_QUOTE: u32 = 2048;
/// A longer branch is not copied whole: the fork starts from a compacted context.
pub const MAX_FORK_TOKENS: u32 = 100_000;

// The memory flush.

/// The head start that it gets on a compaction. It has its own copy of the context in any case.
pub const FLUSH_LEAD: Duration = Duration::from_secs(2);
/// It starts at most this far below the threshold, so that a small window is not flushed from the start.
pub const FLUSH_LEAD_FRACTION: u32 = 4;
/// Of the model's window, for the conversation. The rest is for the prompt, the notes and a poor estimate.
pub const FLUSH_INPUT_EIGHTHS: u32 = 5;
/// Notes are read in later sessions, where they take room.
pub const MAX_FLUSH_NOTES: u32 = 2000;
/// After this many failures, the cycle goes without a flush.
pub const MAX_FLUSH_FAILURES: u64 = 3;

// Recall.

/// Enough to choose from.
pub const RECALL_HITS: usize = 8;
/// One answer to `expand`: most entries whole, without bringing on the next compaction.
pub const RECALL_PAGE: u32 = 4000;

// Memory.

/// A session leaves memory after this long unused. Loading it again costs as much as its live context.
pub const SESSION_IDLE: Duration = Duration::from_secs(120);
/// Past this many, the half that was used least recently leaves.
pub const SESSIONS_IN_MEMORY: usize = 1024;
/// Live contexts kept for one session: an agent's main conversation and its subagents.
pub const CACHED_BRANCHES: usize = 64;
/// A branch that a client has left would otherwise stay for as long as the session is in use.
pub const BRANCH_IDLE: Duration = Duration::from_secs(30);

// Matching a client's history.

/// Past this many groups, or four times a long request's, the memory starts afresh, which costs one slower request.
pub const MAX_REMEMBERED_GROUPS: usize = 20_000;
/// A long history is stored in slices of this size, between which other sessions can write.
pub const HISTORY_SLICE_BYTES: usize = 1 << 20;
/// How many ways on from one entry are searched for the original of a cleared message.
pub const MAX_SIBLINGS: u32 = 64;
/// Agents' placeholders for a cleared result are one short line.
pub const MAX_PLACEHOLDER_BYTES: usize = 200;

/// The failed requests of a session whose retries are recognised. A rate limit fails all of an agent's subagents at once.
pub(crate) const MAX_UNANSWERED: usize = 64;
