//! The line of a session that one operation works on.

use std::sync::Arc;

use tersely_store::{Pending, Row, TranscriptTree};
use tersely_transcript::{Entry, EntryId, Live};
use tokio_util::sync::CancellationToken;

use crate::session::{Locked, Session};
use crate::{GatewayError, Result};

#[derive(Clone)]
pub(crate) struct Branch {
    pub session: Arc<Session>,
    /// Set where a proxy's client holds the history; otherwise the branch follows the leaf.
    fixed_tip: Option<EntryId>,
    /// A subagent's work is not counted in the session's row.
    pub is_subagents: bool,
    era: u64,
    abort: CancellationToken,
}

impl Branch {
    pub fn at_leaf(session: Arc<Session>) -> Self {
        Self { era: session.era(), abort: session.abort_signal(), fixed_tip: None, is_subagents: false, session }
    }

    pub fn at(session: Arc<Session>, tip: EntryId) -> Self {
        Self { fixed_tip: Some(tip), ..Self::at_leaf(session) }
    }

    pub fn of_subagent(session: Arc<Session>, tip: EntryId) -> Self {
        Self { is_subagents: true, ..Self::at(session, tip) }
    }

    /// The branch that an operator means: for a proxy session, that of its latest request.
    pub async fn current(session: Arc<Session>) -> Result<Self> {
        let latest = if session.key.is_proxy() { session.lock().await?.leaf.clone() } else { None };
        Ok(Self { fixed_tip: latest, ..Self::at_leaf(session) })
    }

    /// The same branch after any reset since it was taken. An abort since then still holds.
    pub fn renewed(&self) -> Self {
        Self { era: self.session.era(), ..self.clone() }
    }

    pub fn follows_leaf(&self) -> bool {
        self.fixed_tip.is_none()
    }

    /// Runs `work` unless the session is aborted or reset first, or the gateway stops.
    pub async fn abortable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.abort.cancelled() => Err(GatewayError::Aborted),
            done = work => done,
        }
    }

    pub async fn lock(&self) -> Result<Locked<'_>> {
        let locked = self.session.lock().await?;
        if self.session.era() == self.era { Ok(locked) } else { Err(GatewayError::Aborted) }
    }

    pub fn tip(&self, locked: &Locked) -> Option<EntryId> {
        self.fixed_tip.clone().or_else(|| locked.leaf.clone())
    }

    pub async fn live(&self) -> Result<Arc<Live>> {
        self.live_in(&mut self.lock().await?).await
    }

    pub async fn live_in(&self, locked: &mut Locked<'_>) -> Result<Arc<Live>> {
        let tip = self.tip(locked);
        locked.live(tip).await
    }

    pub async fn row(&self) -> Result<Row> {
        Ok(self.lock().await?.row.clone())
    }

    /// Reads the session's transcript, with every write so far.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&TranscriptTree) -> tersely_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let session_id = self.lock().await?.row.session_id.clone();
        self.session.store.settled().await;
        Ok(self.session.store.read(move |reader| work(&reader.transcript(&session_id)?)).await?)
    }

    /// Adds entries to the branch and changes the row, and waits until that is on disk.
    pub async fn commit(&self, entries: Vec<Entry>, edit: impl FnOnce(&mut Row)) -> Result<Vec<Arc<Entry>>> {
        let (entries, pending) = {
            let mut locked = self.lock().await?;
            edit(&mut locked.row);
            self.add(&mut locked, entries)
        };
        pending.await?;
        Ok(entries)
    }

    /// A client's next request will not hold what Tersely adds, so that hangs beside its tip.
    pub fn add(&self, locked: &mut Locked, entries: Vec<Entry>) -> (Vec<Arc<Entry>>, Pending<()>) {
        let Some(tip) = &self.fixed_tip else { return locked.append(entries) };
        let entries: Vec<_> = entries.into_iter().map(|entry| Arc::new(entry.beside(tip))).collect();
        (entries.clone(), locked.save(entries))
    }
}
