//! One session's state in memory, through which every write to it goes.
//!
//! A change is applied here and queued for the store in one step, under a lock that is never held
//! across a model or plugin call. So the two agree whether or not the caller waits for the disk.
//! If a write fails, the state is read from the store again.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tersely_store::{PARENT_ENTRY, Pending, Row, Store, TranscriptTree, Writer};
use tersely_transcript::{Body, Entry, EntryId, Header, Live};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, Notify, broadcast};
use tokio_util::sync::CancellationToken;

use crate::compact::Jobs;
use crate::proxy::Matches;
use crate::{Clock, Event, Gateway, GatewayError, Result, SessionKey, SessionSummary};

/// Live contexts kept for one session. Only the proxy has more than one branch in use.
const CACHED_BRANCHES: usize = 64;
/// A branch that a client has left would otherwise stay for as long as the session is in use.
const BRANCH_IDLE: Duration = Duration::from_secs(30);

pub(crate) struct Session {
    pub key: SessionKey,
    pub store: Store,
    /// Held for a whole turn. It is fair, so turns run in the order in which they came.
    pub queue: Arc<Mutex<()>>,
    pub jobs: parking_lot::Mutex<Jobs>,
    state: Mutex<Option<State>>,
    /// Counts resets, so that work begun before one cannot write after it.
    era: AtomicU64,
    abort: parking_lot::Mutex<CancellationToken>,
    stopping: CancellationToken,
    events: broadcast::Sender<Event>,
    upkeep: Arc<Notify>,
    clock: Clock,
}

pub(crate) struct State {
    pub row: Row,
    pub leaf: Option<EntryId>,
    pub matches: Matches,
    /// Whether the next turn has an automatic compaction to tell of.
    pub unannounced_compaction: bool,
    /// The number of the last message.
    pub numbered: u32,
    /// Most recently used last.
    lives: Vec<(Arc<Live>, Instant)>,
    failures_seen: u64,
}

/// The transcript that a fork or a successor goes on from.
pub(crate) struct Parent {
    pub session_id: String,
    /// Its entries up to this one are the new transcript's history, though they were not all copied.
    pub entry_id: Option<EntryId>,
    /// Its summaries cite messages up to this number, so the new transcript's come after.
    pub numbered: u32,
}

pub(crate) struct Locked<'a> {
    session: &'a Session,
    state: MappedMutexGuard<'a, State>,
}

impl Session {
    pub fn new(key: SessionKey, store: Store, gateway: &Gateway) -> Self {
        Self {
            key,
            store,
            queue: Arc::default(),
            jobs: Default::default(),
            state: Mutex::default(),
            era: AtomicU64::default(),
            abort: gateway.stopping.child_token().into(),
            stopping: gateway.stopping.clone(),
            events: gateway.events.clone(),
            upkeep: gateway.upkeep.wanted.clone(),
            clock: gateway.clock.clone(),
        }
    }

    /// For a session that no subscriber should hear of.
    pub fn unannounced(self) -> Self {
        Self { events: broadcast::channel(1).0, ..self }
    }

    pub async fn lock(&self) -> Result<Locked<'_>> {
        self.locked(self.load().await?)
    }

    pub async fn lock_or_create(&self) -> Result<Locked<'_>> {
        let mut state = self.load().await?;
        let is_new = state.is_none();
        state.get_or_insert_with(|| State::new(Row::default(), None, self.store.failures()));
        let mut locked = self.locked(state)?;
        if is_new {
            drop(locked.start_transcript(None, Vec::new()));
        }
        Ok(locked)
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.load().await?.is_some())
    }

    /// Starts the session with this row and these entries, in one write. False if it exists already.
    pub async fn create(&self, row: Row, parent: Option<Parent>, entries: Vec<Arc<Entry>>) -> Result<bool> {
        let mut state = self.load().await?;
        if state.is_some() {
            return Ok(false);
        }
        *state = Some(State::new(row, None, self.store.failures()));
        let pending = self.locked(state)?.start_transcript(parent, entries);
        Ok(pending.await.map(|()| true)?)
    }

    /// Writes straight to the store while no one else can, and reads the state afresh afterwards.
    pub async fn bypass<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Writer) -> tersely_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut state = self.state.lock().await;
        *state = None;
        Ok(self.store.write(work).await?)
    }

    /// Cancelled by the next abort, reset or shutdown.
    pub fn abort_signal(&self) -> CancellationToken {
        self.abort.lock().clone()
    }

    /// Ends the running and waiting turns and compactions.
    pub fn abort(&self) {
        std::mem::replace(&mut *self.abort.lock(), self.stopping.child_token()).cancel();
    }

    pub fn era(&self) -> u64 {
        self.era.load(Ordering::SeqCst)
    }

    /// Makes every [`Branch`](crate::branch::Branch) taken so far unable to write.
    pub fn end_era(&self) {
        self.era.fetch_add(1, Ordering::SeqCst);
    }

    fn locked<'a>(&'a self, state: MutexGuard<'a, Option<State>>) -> Result<Locked<'a>> {
        let state =
            MutexGuard::try_map(state, Option::as_mut).map_err(|_| GatewayError::NoSession(self.key.to_string()))?;
        Ok(Locked { session: self, state })
    }

    async fn load(&self) -> Result<MutexGuard<'_, Option<State>>> {
        let mut state = self.state.lock().await;
        if state.as_ref().is_none_or(|state| state.failures_seen != self.store.failures()) {
            self.store.settled().await;
            let (key, failures) = (self.key.clone(), self.store.failures());
            let read = self.store.read(move |reader| {
                let Some(row) = reader.row(key.as_str())? else { return Ok(None) };
                let leaf = reader.transcript(&row.session_id)?.info()?.leaf;
                Ok(Some(State { numbered: reader.last_number(key.as_str())?, ..State::new(row, leaf, failures) }))
            });
            *state = read.await?;
        }
        Ok(state)
    }
}

impl State {
    fn new(row: Row, leaf: Option<EntryId>, failures_seen: u64) -> Self {
        Self {
            row,
            leaf,
            matches: Matches::default(),
            unannounced_compaction: false,
            numbered: 0,
            lives: Vec::new(),
            failures_seen,
        }
    }
}

impl Locked<'_> {
    /// The live context of the branch that ends at `tip`.
    pub async fn live(&mut self, tip: Option<EntryId>) -> Result<Arc<Live>> {
        let live = match self.lives.iter().position(|(live, _)| live.leaf == tip) {
            Some(at) => self.lives.remove(at).0,
            None => Arc::new(self.read(move |tree| Live::of(tree, tip.as_deref())).await?),
        };
        self.lives.retain(|(_, used)| used.elapsed() < BRANCH_IDLE);
        if self.lives.len() >= CACHED_BRANCHES {
            self.lives.remove(0);
        }
        self.lives.push((live.clone(), Instant::now()));
        Ok(live)
    }

    /// Appends entries one after another at the leaf.
    pub fn append(&mut self, entries: Vec<Entry>) -> (Vec<Arc<Entry>>, Pending<()>) {
        let mut leaf = self.leaf.clone();
        let link = |mut entry: Entry| {
            if entry.id.is_empty() {
                self.numbered += 1;
                entry.id = Entry::numbered_id(self.numbered);
            }
            entry.parent_id = leaf.replace(entry.id.clone());
            Arc::new(entry)
        };
        let entries: Vec<_> = entries.into_iter().map(link).collect();
        self.leaf = leaf;
        (entries.clone(), self.save(entries))
    }

    /// Stores entries that already have their parents, with the row and the leaf as they are now.
    pub fn save(&mut self, entries: Vec<Arc<Entry>>) -> Pending<()> {
        self.write(None, entries)
    }

    /// Gives the key a new transcript that holds `entries`. The one before stays in the store.
    pub fn start_transcript(&mut self, parent: Option<Parent>, entries: Vec<Arc<Entry>>) -> Pending<()> {
        let mut header = Header::new(uuid::Uuid::new_v4().to_string());
        if let Some(parent) = parent {
            header.parent_session = Some(parent.session_id);
            header.extra.extend(parent.entry_id.map(|id| (PARENT_ENTRY.into(), id.into())));
            self.numbered = parent.numbered;
        }
        self.row.session_id = header.id.clone();
        self.row.session_started_at = self.row.session_started_at.or(Some((self.session.clock)()));
        self.leaf = entries.iter().rfind(|entry| !entry.is_side()).map(|entry| entry.id.clone());
        (self.lives, self.matches) = Default::default();
        self.session.upkeep.notify_one();
        self.write(Some(header), entries)
    }

    /// Goes on in one of the key's transcripts, from `leaf`.
    pub fn resume_transcript(&mut self, session_id: String, leaf: Option<EntryId>) -> Pending<()> {
        (self.row.session_id, self.leaf) = (session_id, leaf);
        (self.lives, self.matches) = Default::default();
        self.save(Vec::new())
    }

    /// Reads the transcript, with every write so far, and lets no other come meanwhile.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&TranscriptTree) -> tersely_store::Result<T> + Send + 'static,
    ) -> Result<T> {
        let session_id = self.row.session_id.clone();
        self.session.store.settled().await;
        Ok(self.session.store.read(move |reader| work(&reader.transcript(&session_id)?)).await?)
    }

    /// Stores the row, lets go of the lock, and waits until the row is on disk.
    pub async fn finish(mut self) -> Result<SessionSummary> {
        let (pending, summary) = (self.save(Vec::new()), self.summary());
        drop(self);
        Ok(pending.await.map(|()| summary)?)
    }

    pub fn summary(&self) -> SessionSummary {
        SessionSummary::new(self.session.key.to_string(), self.row.clone())
    }

    fn write(&mut self, header: Option<Header>, entries: Vec<Arc<Entry>>) -> Pending<()> {
        self.extend_lives(&entries);
        self.numbered = self.numbered.max(Entry::last_number(&entries));
        self.row.updated_at = (self.session.clock)();
        let (key, row, leaf, appended) = (self.session.key.clone(), self.row.clone(), self.leaf.clone(), entries.len());
        let numbered = self.numbered;
        let pending = self.session.store.write(move |writer| {
            if let Some(header) = header {
                writer.create_transcript(key.as_str(), &header, row.updated_at)?;
                writer.reserve_numbers(&header.id, numbered)?;
            }
            writer.append(&row.session_id, &entries, leaf.as_deref(), row.updated_at)?;
            writer.put_row(key.as_str(), &row)
        });
        if self.session.events.receiver_count() > 0 {
            let event = Event::SessionChanged { session: self.summary().into(), appended };
            let events = self.session.events.clone();
            self.session.store.after_writes(move || drop(events.send(event)));
        }
        pending
    }

    fn extend_lives(&mut self, entries: &[Arc<Entry>]) {
        for entry in entries {
            let moves_the_start =
                entry.anchor_id.is_some() || matches!(entry.body, Body::Reset { .. } | Body::Leaf { .. });
            if moves_the_start {
                return self.lives.clear();
            }
            if let Some((live, _)) = self.lives.iter_mut().rfind(|(live, _)| live.leaf == entry.parent_id) {
                Arc::make_mut(live).push(entry.clone());
            }
        }
    }
}

impl Deref for Locked<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
