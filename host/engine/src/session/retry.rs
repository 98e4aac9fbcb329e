//! Tells a client's retry from a second conversation that says the same.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tersely_transcript::EntryId;

use crate::tuning::MAX_UNANSWERED;

/// The prompts of the newest requests that got no reply.
#[derive(Default)]
pub(crate) struct Retry(Mutex<VecDeque<EntryId>>);

impl Retry {
    pub fn expect(&self, prompt: EntryId) {
        let mut prompts = self.0.lock();
        prompts.push_front(prompt);
        prompts.truncate(MAX_UNANSWERED);
    }

    /// Only one request gets each.
    pub fn take_if(&self, is_same: impl Fn(&EntryId) -> bool) -> Option<EntryId> {
        let mut prompts = self.0.lock();
        prompts.iter().position(is_same).and_then(|at| prompts.remove(at))
    }
}
