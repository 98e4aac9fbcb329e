//! Scores the contexts of a replay for literal recall and for cost. Pure.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use tersely_compaction::{holds_name, names_in};
use tersely_engine::compact::CompactionResult;
use tersely_formats::harness;
use tersely_transcript::{Attempt, AttemptOutcome, Entry, EntryId, Message, Origin, Part, View};

const RECENT_NOTES: usize = 20;
const NOTE_CHARS: usize = 160;
/// A longer message was pasted, and a shorter line says too little to count.
const TYPED_CHARS: usize = 2000;
const LINE_CHARS: usize = 10;
const EXAMPLES: usize = 5;
/// As providers charge: a cached token costs a tenth of a fresh one, and output five times as much.
const CACHED_PRICE: f64 = 0.1;
const OUTPUT_PRICE: f64 = 5.0;

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    pub requests: u64,
    pub failed_requests: u64,
    pub compactions: u64,
    /// Compactions in which the provider failed or declined, and why it did the first time.
    pub provider_failures: u64,
    pub first_failure: Option<String>,
    /// The time in providers and hooks.
    pub compaction_ms: u64,
    /// Input tokens at the full price, the summary model's included.
    pub billed_tokens: u64,
    /// Names that a reply's tool calls took from earlier in the conversation.
    pub names: Loss,
    /// The lines that the user had typed, at each request.
    pub user_lines: Loss,
    /// The first lines of the agent's latest remarks, at each request.
    pub notes: Loss,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Loss {
    pub needed: u64,
    pub lost: u64,
    pub examples: Vec<Example>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Example {
    pub text: String,
    /// The reply whose request lacked it.
    pub entry_id: EntryId,
}

impl Loss {
    fn count(&mut self, text: &str, is_shown: bool, reply: &Entry) {
        self.needed += 1;
        self.lost += u64::from(!is_shown);
        if !is_shown && self.examples.len() < EXAMPLES && self.examples.iter().all(|example| example.text != text) {
            self.examples.push(Example { text: text.into(), entry_id: reply.id.clone() });
        }
    }

    fn add(&mut self, other: Self) {
        (self.needed, self.lost) = (self.needed + other.needed, self.lost + other.lost);
        self.examples.extend(other.examples);
        self.examples.truncate(EXAMPLES);
    }
}

impl Score {
    /// Adds another file's score.
    pub fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.failed_requests += other.failed_requests;
        self.compactions += other.compactions;
        self.provider_failures += other.provider_failures;
        self.first_failure = self.first_failure.take().or(other.first_failure);
        self.compaction_ms += other.compaction_ms;
        self.billed_tokens += other.billed_tokens;
        self.names.add(other.names);
        self.user_lines.add(other.user_lines);
        self.notes.add(other.notes);
    }
}

#[derive(Default)]
pub(super) struct Scorer {
    pub score: Score,
    window: u32,
    history_tokens: u64,
    names: HashSet<String>,
    /// Each line and note with the last entry that said it.
    lines: IndexMap<String, EntryId>,
    notes: VecDeque<(String, EntryId)>,
    last_request: Vec<Arc<Message>>,
    billed: f64,
}

impl Scorer {
    pub fn new(window: u32) -> Self {
        Self { window, ..Self::default() }
    }

    /// Notes what these entries add to the conversation.
    pub fn learn(&mut self, entries: &[Arc<Entry>]) {
        for (entry, message) in entries.iter().filter_map(|entry| Some((entry, entry.outgoing()?))) {
            self.history_tokens += u64::from(entry.tokens());
            self.names.extend(names_in(&message.full_text()).map(str::to_owned));
            let passages = harness::meaning(message).passages;
            let typed = passages.iter().filter(|passage| passage.kind.is_typed()).map(|passage| &*passage.text);
            let typed = typed.filter(|text| text.chars().count() <= TYPED_CHARS);
            let lines = typed.flat_map(str::lines).map(str::trim).filter(|line| line.chars().count() >= LINE_CHARS);
            self.lines.extend(lines.map(|line| (line.to_owned(), entry.id.clone())));
            if let Some(first) =
                message.text().trim().lines().next().filter(|_| harness::origin(message) == Origin::Model)
            {
                self.notes
                    .push_back((first.chars().take(NOTE_CHARS).collect::<String>().trim().into(), entry.id.clone()));
                self.notes.drain(..self.notes.len().saturating_sub(RECENT_NOTES));
            }
        }
    }

    /// Scores the request that was sent for `reply`.
    pub fn request(&mut self, view: &View, reply: &Entry) {
        let is_same =
            |(part, earlier): &(&Part, &Arc<Message>)| Arc::ptr_eq(&part.message, earlier) || part.message == **earlier;
        let cached: u32 =
            view.parts.iter().zip(&self.last_request).take_while(is_same).map(|(part, _)| part.tokens).sum();
        self.billed += f64::from(cached) * CACHED_PRICE + f64::from(view.tokens() - cached);
        self.last_request = view.messages();
        self.score.requests += 1;
        // Until then nothing has been at risk, and counting it would flatter every provider.
        if self.history_tokens <= u64::from(self.window / 2) {
            return;
        }

        let text = |parts: &[&Part]| parts.iter().map(|part| part.message.full_text()).collect::<Vec<_>>().join("\n");
        let (whole, changed): (Vec<_>, Vec<_>) = view.parts.iter().partition(|part| part.is_original());
        let kept: HashSet<_> = whole.iter().filter_map(|part| Some(&part.source.as_ref()?.id)).collect();
        let (whole, changed) = (text(&whole), text(&changed));
        let is_shown = |line: &str, id| kept.contains(id) || changed.contains(line) || whole.contains(line);
        self.lines.iter().for_each(|(line, id)| self.score.user_lines.count(line, is_shown(line, id), reply));
        self.notes.iter().for_each(|(note, id)| self.score.notes.count(note, is_shown(note, id), reply));

        let calls = reply.outgoing().into_iter().flat_map(|message| message.calls());
        let used: indexmap::IndexSet<_> = calls.flat_map(|call| call.strings()).flat_map(names_in).collect();
        for name in used.into_iter().filter(|name| self.names.contains(*name)) {
            self.score.names.count(name, holds_name(&changed, name) || holds_name(&whole, name), reply);
        }
    }

    pub fn compaction(&mut self, result: &CompactionResult, provider: &str) {
        self.score.compactions += u64::from(result.compacted);
        self.score.compaction_ms += result.attempts.iter().map(|attempt| attempt.duration_ms).sum::<u64>();
        let failed = |attempt: &&Attempt| attempt.provider == provider && attempt.outcome != AttemptOutcome::Ok;
        if let Some(failed) = result.attempts.iter().find(failed) {
            self.score.provider_failures += 1;
            self.score.first_failure.get_or_insert_with(|| failed.error.clone().unwrap_or_default());
        }
    }

    /// With the summary model's usage.
    pub fn finish(self, input: u64, output: u64) -> Score {
        Score { billed_tokens: (self.billed + input as f64 + output as f64 * OUTPUT_PRICE) as u64, ..self.score }
    }
}
