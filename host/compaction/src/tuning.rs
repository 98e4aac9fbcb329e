//! The fitted numbers of compaction, each with its reason. Sizes are in tokens unless a name says otherwise.

// How full a window may get.

/// Counts are estimates; a margin of this fraction of the window spares most requests a refusal.
pub const MARGIN_DIVISOR: u32 = 50;
/// The reply's fraction of the window, where a request does not say.
pub const REPLY_DIVISOR: u32 = 8;
/// The fraction of a small window that lies past the threshold: the reply's room, and as much for a tool's result.
pub const RESERVE_DIVISOR: u32 = 4;
/// The least gap between the threshold and what fits, which the conversation may use while the compaction runs.
pub const HEADROOM_DIVISOR: u32 = 12;
/// The same gap within a caller's budget, which has no reserve to widen it.
pub const BUDGET_HEADROOM_DIVISOR: u32 = 6;
/// The default gap between the threshold and the window: a quarter of a large window would go unused.
pub const MAX_RESERVE: u32 = 20_000;
/// Few replies are longer. In a window of 200,000 it puts the threshold at 165,000, about where agents put theirs.
pub const LONG_REPLY: u32 = 16_000;

// The plan.

/// The newest messages that stay whole, as a percentage of the room at the threshold, less the instructions that stay.
pub const TAIL_SHARE: u32 = 9;
/// The summary's percentage of the same room. With the tail, it leaves over half for the work that follows.
pub const SUMMARY_SHARE: u32 = 30;
/// A threshold compaction that would cover less than this is not worth a cold prompt cache.
pub const WORTHWHILE_SHARE: u32 = 25;
/// In a large window, more verbatim history would only be paid for again with each request.
pub const MAX_TAIL: u32 = 20_000;
/// The same for the summary, which also has to be written while the conversation goes on.
pub const MAX_SUMMARY: u32 = 16_000;
/// Fewer tokens than this cannot hold a sentence about the work.
pub const MIN_SUMMARY: u32 = 30;
/// A caller's focus text goes into each call to the summary model, and must leave room for the history.
pub const MAX_FOCUS_CHARS: usize = 4000;

// Trimming.

/// A message is never clipped below this, so that its start and the note fit.
pub const MIN_CLIP: u32 = 60;
/// Old tool results above this size are clipped to three quarters of it.
pub const SOFT_LIMIT: u32 = 1200;
/// Results after this many of the newest replies are in use, and stay.
pub const RECENT_REPLIES: usize = 3;

// `summarizeInStages`.

/// More calls at once run into providers' rate limits.
pub const PARALLEL_CALLS: usize = 4;
/// Caps `qualityGuard.maxRetries`, since each retry is a paid call.
pub const MAX_RETRIES: u32 = 3;
/// How often a window that proves too large is lowered.
pub const MAX_SHRINKS: usize = 4;
/// Thinking counts against the output limit, so the limit is well above the text's budget.
pub const THINKING_ROOM: u32 = 4000;
/// An output limit that thinking used up is multiplied by this, up to the ceiling.
pub const OUTPUT_GROWTH: u32 = 4;
/// Few models can write more in one reply.
pub const OUTPUT_CEILING: u32 = 64_000;
/// With less history than this in each call, the calls would be mostly prompt.
pub const MIN_CHUNK: u32 = 300;

// What stays verbatim.

/// How much of an instruction that got no room the record quotes.
pub const CITED_TOKENS: u32 = 40;

// What the record takes in.

/// A longer user message is probably pasted. Its ends are kept first, and the rest as room allows.
pub const TYPED_CHARS: usize = 2400;
/// The ends of a pasted message, where the user's own words are.
pub const PASTE_TOKENS: u32 = 130;
/// The newest pastes that are also kept at length, as the work is likely still about them.
pub const WHOLE_PASTES: usize = 2;
/// A longer reply is more than an acknowledgement.
pub const ACKNOWLEDGEMENT_TOKENS: u32 = 80;
/// What is kept of an answer: its ends, which have the conclusion.
pub const REPLY_TOKENS: u32 = 150;
/// Answers that are remembered. Older ones are left to the provider's account.
pub const MAX_REPLIES: usize = 12;
/// Dead ends that are remembered, so that the agent does not try them again. Older ones are seldom still near.
pub const MAX_FAILURES: usize = 6;
/// Attachments and left-out instructions that are named. Recall finds the rest.
pub const MAX_LABELS: usize = 20;
/// The least that the record remembers: one compaction for a tiny budget must not cost later ones what they have room
/// for.
pub const MIN_MEMORY: u32 = 2000;
/// Bounds the stored list of files, above what a summary has room to show.
pub const MAX_FILES: usize = 300;

// The record's work in hand.

/// Bounds the stored list. An agent's own is far shorter.
pub const MAX_TODOS: usize = 200;
/// An item is a line or two; a longer one is a pasted text.
pub const TODO_TOKENS: u32 = 120;
/// Subagents that are remembered, enough for a wide fan-out.
pub const MAX_TASKS: usize = 16;
/// The end of a reply that is searched for a question, and the most that is kept of one.
pub const QUESTION_TOKENS: u32 = 600;
/// Before a question, the choices that it is about; after it, those that it lists.
pub const QUESTION_CONTEXT: (u32, u32) = (200, 150);
/// Outputs with a new id that are remembered. Later work refers to the newest.
pub const MAX_PRINTED: usize = 8;
/// Output with more ids than this lists things, and has not just made one.
pub const FEW_IDS: usize = 4;
/// The bytes around an id that say what it is of.
pub const ID_CONTEXT: usize = 60;

// The record's choice among the user's messages.

/// From this novelty on, a message is not one of a series.
pub const NOVEL: f32 = 0.55;
/// Two messages are on one subject if the shorter has this much of its weight in rare terms that they share.
pub const SHARED: f32 = 0.2;
/// Words that start alike are taken for forms of one word.
pub const STEM_CHARS: usize = 4;
/// A term in more messages than this ties none of them together, which also keeps the work linear.
pub const MAX_RARE: usize = 24;

// The record's names.

/// The bytes in a name. A shorter word is seldom one, and a longer one is encoded data.
pub const LENGTHS: std::ops::RangeInclusive<usize> = 6..=200;
/// A text with this many names gives each about 0.7 of the usual weight.
pub const CROWD: f32 = 300.0;
/// Below this weight a name is not worth its tokens, even where there is room. One plain mention is 100.
pub const NOISE: u32 = 30;
/// Only a text with this few names singles one out as lasting.
pub const FEW: usize = 8;
/// The first names of a conversation tend to be its subject, so this many never age.
pub const FIRST_LASTING: usize = 6;
/// All the names that do not age, which must leave room for recent ones.
pub const MAX_LASTING: usize = 20;
