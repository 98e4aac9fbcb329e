//! Tells a client's retry from a second conversation that says the same.

use parking_lot::Mutex;
use tersely_transcript::EntryId;

/// The prompt of the last request that got no reply.
#[derive(Default)]
pub(crate) struct Retry(Mutex<Option<EntryId>>);

impl Retry {
    pub fn expect(&self, prompt: EntryId) {
        *self.0.lock() = Some(prompt);
    }

    /// Only one request gets it.
    pub fn take_if(&self, is_same: impl FnOnce(&EntryId) -> bool) -> Option<EntryId> {
        self.0.lock().take_if(|prompt| is_same(prompt))
    }
}
