//! Searching and reading the branch's originals.

use super::Context;
use crate::Grant;
use crate::bindings::history::{Hit, Host};
use crate::bindings::types::{Entry, Error};

const MAX_HITS: u32 = 1000;
const MAX_IDS: usize = 1000;

impl Host for Context {
    async fn search(&mut self, query: String, limit: u32) -> Result<Vec<Hit>, Error> {
        self.require(Grant::History)?;
        let history = self.scope.history.clone();
        let hits = self.delegate(async move { history.search(&query, limit.min(MAX_HITS)).await }).await?;
        Ok(hits.into_iter().map(|(entry_id, snippet)| Hit { entry_id, snippet }).collect())
    }

    async fn read(&mut self, ids: Vec<String>) -> Result<Vec<Entry>, Error> {
        self.require(Grant::History)?;
        if ids.len() > MAX_IDS {
            return Err(Error::Failed(format!("one read takes at most {MAX_IDS} ids")));
        }
        // Repeating the id of a large entry must not multiply it in the host's memory.
        let ids: Vec<_> = ids.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect();
        let history = self.scope.history.clone();
        Ok(crate::bindings::entries(&self.delegate(async move { history.read(&ids).await }).await?))
    }
}
