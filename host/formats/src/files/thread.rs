//! A transcript in the making, for formats whose later lines add to earlier messages.

use std::sync::Arc;

use tersely_transcript::{Body, Compaction, Entry, Header, Linker, Message, Pairs, Transcript};

use super::format::PI_VERSION;

#[derive(Default)]
pub(super) struct Thread {
    pub header: Header,
    /// What the next entry follows.
    pub leaf: Option<usize>,
    entries: Vec<Entry>,
    parents: Vec<Option<usize>>,
}

impl Thread {
    /// Adds an entry after the leaf, and gives its position.
    pub fn add(&mut self, timestamp: &str, body: impl Into<Body>) -> usize {
        let at = self.entries.len();
        let mut entry = Entry::with_id(id(at), timestamp.to_owned(), body);
        entry.parent_id = self.leaf.map(id);
        self.entries.push(entry);
        self.parents.push(self.leaf.replace(at));
        at
    }

    /// Adds a compaction that covers everything before it.
    pub fn add_compaction(&mut self, timestamp: &str, summary: String, tokens_before: u32) {
        self.add(timestamp, Body::Compaction(Box::new(Compaction { summary, tokens_before, ..Compaction::default() })));
    }

    /// Makes the next entry an alternative to the one at this position.
    pub fn rewind(&mut self, at: usize) {
        self.leaf = self.parents[at];
    }

    pub fn message(&mut self, at: usize) -> Option<&mut Message> {
        match &mut self.entries[at].body {
            Body::Message { message, .. } => Some(Arc::make_mut(message)),
            _ => None,
        }
    }

    pub fn finish(mut self) -> Transcript {
        if self.leaf != self.entries.len().checked_sub(1) {
            self.add("", Body::leaf(self.leaf.map(id)));
        }
        self.name_results();
        let mut transcript = Transcript::new(Header { version: Some(PI_VERSION), ..self.header });
        for entry in self.entries {
            transcript.push(entry);
        }
        transcript
    }

    fn name_results(&mut self) {
        let pairs = Pairs::of(self.entries.iter().map(|entry| entry.message().map(Arc::as_ref)));
        let mut names = Vec::new();
        for (entry, results) in self.entries.iter().zip(pairs.results) {
            let calls = entry.message().into_iter().flat_map(|message| message.calls());
            names.extend(calls.zip(results).filter_map(|(call, result)| Some((result?, call.name.clone()))));
        }
        for (at, name) in names {
            if let Some(result) = self.message(at) {
                result.tool_name = Some(name);
            }
        }
    }
}

fn id(at: usize) -> String {
    Linker::id_at(at + 1)
}
