//! Gives a key a new transcript. The old one stays in the store, and stays searchable.

use std::sync::Arc;

use tersely_sandbox::Event;
use tersely_store::Row;

use crate::branch::Branch;
use crate::history::refuse_proxy;
use crate::session::Session;
use crate::{Gateway, Result, SessionKey, SessionSummary};

impl Gateway {
    /// Ends whatever the session is doing, and starts it afresh.
    pub async fn reset(&self, key: &SessionKey) -> Result<SessionSummary> {
        refuse_proxy(key)?;
        let session = self.session(key).await?;
        session.abort();
        let _turn = session.queue.lock().await;
        self.roll_over(&session).await
    }

    /// Ends the session's turns and compactions, running or waiting. What they stored stays.
    pub async fn abort(&self, key: &SessionKey) -> Result<()> {
        self.session(key).await.map(|session| session.abort())
    }

    /// The caller holds the session's queue.
    pub(crate) async fn roll_over(&self, session: &Arc<Session>) -> Result<SessionSummary> {
        if !self.plugins.extensions().is_empty() {
            let branch = Branch::at_leaf(session.clone());
            let model = self.model_of(&session.key, &branch.row().await?, None).unwrap_or_default();
            let event = Event::BeforeReset(branch.live().await?.tail.clone());
            self.notify(&branch, &self.setting(&session.key, model, 0, None).await?, &[event]).await?;
        }
        let mut locked = session.lock().await?;
        session.end_era();
        locked.row = fresh(std::mem::take(&mut locked.row));
        let (pending, summary) = (locked.start_transcript(None, Vec::new()), locked.summary());
        drop(locked);
        pending.await?;
        Ok(summary)
    }
}

/// Keeps what a person chose, and clears what was counted.
fn fresh(row: Row) -> Row {
    Row {
        session_started_at: None,
        input_tokens: None,
        output_tokens: None,
        total_tokens: None,
        context_tokens: None,
        compaction_count: 0,
        memory_flush: None,
        memory_flush_at: None,
        memory_flush_compaction_count: None,
        forked_from_parent: None,
        ..row
    }
}
