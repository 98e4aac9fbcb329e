//! The line of a session that one operation works on, and its right to write there.
//!
//! A branch is taken under the session's lock, and belongs to that era: after a reset or a deletion it can
//! no longer be locked, so nothing begun before one is stored after it.

use std::sync::Arc;

use parking_lot::Mutex;
use tersely_store::{Row, Store};
use tersely_transcript::{Calibration, Entry, EntryId, Live};
use tokio_util::sync::CancellationToken;

use super::change::{Change, Era};
use super::edit::RowEdit;
use super::handle::{Locked, Session};
use super::queue::{Ticket, TurnGuard};
use crate::error::{EngineError, Result};
use crate::key::SessionKey;
use crate::owner::HistoryOwner;

#[derive(Clone)]
pub struct Branch {
    session: Arc<Session>,
    /// Set where a client holds the history; otherwise the branch follows the leaf.
    fixed_tip: Option<EntryId>,
    /// Set for a line beside the session's main conversation, which leaves the row's figures alone.
    side: Option<SideLine>,
    era: Era,
    abort: CancellationToken,
}

/// A subagent's history, or a one-off question.
#[derive(Clone)]
pub struct SideLine {
    /// Stands in for the row's.
    pub(crate) calibration: Arc<Mutex<Calibration>>,
    /// A subagent's own line for events, so that a slow extension holds up no other.
    deliveries: Option<Arc<tokio::sync::Mutex<()>>>,
}

impl SideLine {
    pub fn subagent(calibration: Calibration) -> Self {
        Self { deliveries: Some(Arc::default()), ..Self::question(calibration) }
    }

    pub fn question(calibration: Calibration) -> Self {
        Self { calibration: Arc::new(calibration.into()), deliveries: None }
    }

    /// A subagent's compactions are its own. A one-off question's serve the main conversation too.
    pub(crate) fn is_subagent(&self) -> bool {
        self.deliveries.is_some()
    }
}

impl Branch {
    /// The branch that an operator means: for a client's history, that of its latest request.
    pub fn current(locked: &Locked) -> Self {
        let session = locked.session().clone();
        let fixed_tip = locked.leaf().filter(|_| session.key().history_owner().has_parallel_branches()).cloned();
        Self { fixed_tip, side: None, era: locked.era(), abort: session.abort_signal(), session }
    }

    /// An abort since the turn was queued still holds.
    pub fn of_turn(locked: &Locked, turn: &TurnGuard) -> Self {
        Self { abort: turn.abort.clone(), ..Self::current(locked) }
    }

    /// The same branch, ending at this entry.
    pub fn at(self, tip: EntryId) -> Self {
        Self { fixed_tip: Some(tip), ..self }
    }

    pub fn on_side(self, side: SideLine) -> Self {
        Self { side: Some(side), ..self }
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub fn key(&self) -> &SessionKey {
        self.session.key()
    }

    pub fn owner(&self) -> HistoryOwner {
        self.key().history_owner()
    }

    pub(crate) fn side(&self) -> Option<&SideLine> {
        self.side.as_ref()
    }

    /// A place in the line in which this branch's events wait for the extensions.
    pub(crate) fn delivery_ticket(&self) -> Ticket<()> {
        let own = self.side.as_ref().and_then(|side| side.deliveries.as_ref());
        own.map_or_else(|| self.session.delivery_ticket(), Ticket::take)
    }

    /// Runs `work` unless the session is aborted first, or the engine stops.
    pub async fn abortable<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.abort.cancelled() => Err(EngineError::Aborted),
            done = work => done,
        }
    }

    pub async fn lock(&self) -> Result<Locked> {
        self.admit(self.session.lock_or_new().await?)
    }

    /// Takes its place in the line for the lock now, ahead of any later request.
    pub fn lock_in_order(&self) -> impl Future<Output = Result<Locked>> + use<> {
        let (branch, ticket) = (self.clone(), self.session.lock_ticket());
        async move { branch.admit(ticket.wait().await?) }
    }

    fn admit(&self, locked: Locked) -> Result<Locked> {
        if locked.era() == self.era { locked.existing() } else { Err(EngineError::Aborted) }
    }

    pub fn tip(&self, locked: &Locked) -> Option<EntryId> {
        self.fixed_tip.as_ref().or(locked.leaf()).cloned()
    }

    pub async fn live(&self) -> Result<Arc<Live>> {
        self.live_in(&mut self.lock().await?).await
    }

    pub async fn live_in(&self, locked: &mut Locked) -> Result<Arc<Live>> {
        let tip = self.tip(locked);
        locked.live(tip).await
    }

    /// The row and the live context, as of one moment.
    pub async fn snapshot(&self) -> Result<(Row, Arc<Live>)> {
        let mut locked = self.lock().await?;
        Ok((locked.row().clone(), self.live_in(&mut locked).await?))
    }

    /// The store, once its reads see every change so far, and the id of the transcript to read.
    pub async fn transcript(&self) -> Result<(&dyn Store, String)> {
        let session_id = self.lock().await?.row().session_id.clone();
        self.session.store().settled().await;
        Ok((&**self.session.store(), session_id))
    }

    /// The change that adds entries to this branch. A client's next request will not hold what Tersely
    /// adds, so that hangs beside its tip.
    pub fn addition(&self, entries: Vec<Entry>, edits: Vec<RowEdit>) -> Change<'static> {
        let Some(tip) = &self.fixed_tip else { return Change::Append { entries, edits } };
        Change::Graft {
            entries: entries.into_iter().map(|entry| Arc::new(entry.beside(tip))).collect(),
            leaf: None,
            edits,
        }
    }

    /// Commits an [addition](Branch::addition), and waits until it is on disk.
    pub async fn add(&self, entries: Vec<Entry>, edits: Vec<RowEdit>) -> Result<Vec<Arc<Entry>>> {
        let committed = self.lock().await?.commit(self.addition(entries, edits))?;
        committed.stored.await?;
        Ok(committed.entries)
    }
}
