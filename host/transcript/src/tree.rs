//! Access to a transcript tree.

use std::sync::Arc;

use crate::Entry;

/// The look-ups that a walk needs, from memory or from a store.
pub trait Tree {
    type Error;

    fn entry(&self, id: &str) -> Result<Option<Arc<Entry>>, Self::Error>;

    /// The entries whose `anchor_id` is `id`, oldest first.
    fn anchored(&self, id: &str) -> Result<Vec<Arc<Entry>>, Self::Error>;

    /// A number that is higher for each entry written. Clocks can stand still or go back; this cannot.
    fn sequence(&self, entry: &Entry) -> Result<i64, Self::Error>;
}
