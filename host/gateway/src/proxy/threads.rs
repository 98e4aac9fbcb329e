//! Where each of the agents' threads stands, so that a call to recall finds the history that made it.
//!
//! A thread is one line of history: an agent's main conversation, or a subagent's. Nothing here is
//! stored, as a thread's next request brings it back, and a call always follows a request.

use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::Value;
use tersely_engine::SessionKey;
use tersely_engine::recall::RecallTool;
use tersely_engine::session::SideLine;
use tersely_formats::harness::request::{CallSource, Client};
use tersely_transcript::{EntryId, Message};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::tuning::MAX_THREADS;

#[derive(Default)]
pub(crate) struct Threads(Mutex<IndexMap<ThreadId, Thread>>);

/// The agent's own ids. Two conversations can give a subagent the same one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ThreadId {
    pub conversation: String,
    pub thread: String,
}

impl ThreadId {
    pub fn of(client: &Client) -> Self {
        Self { conversation: client.conversation.into(), thread: client.thread().into() }
    }

    /// The main thread of its conversation, which may be this one.
    pub fn main(&self) -> Self {
        Self { thread: self.conversation.clone(), ..self.clone() }
    }
}

struct Thread {
    place: Place,
    /// The id and the arguments of each call in the last reply that may be to recall.
    calls: Vec<(String, Value)>,
    /// Cancelled once the last request has been answered, or has failed.
    answered: CancellationToken,
    /// None for the main thread, whose figures are in the session's row.
    subagent: Option<SideLine>,
    last_request: Instant,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub key: SessionKey,
    pub id: ThreadId,
    /// The end of its last request.
    pub tip: EntryId,
}

/// A request that has not been answered yet.
pub(super) struct Unanswered {
    thread: ThreadId,
    tip: EntryId,
    _answered: DropGuard,
}

impl Threads {
    pub(super) fn begin(
        &self,
        client: &Client,
        key: &SessionKey,
        tip: &EntryId,
        subagent: Option<SideLine>,
    ) -> Unanswered {
        let mut threads = self.0.lock();
        if threads.len() >= MAX_THREADS {
            threads.sort_by_key(|_, thread| std::cmp::Reverse(thread.last_request));
            threads.truncate(MAX_THREADS / 2);
        }
        let (id, answered) = (ThreadId::of(client), CancellationToken::new());
        let place = Place { key: key.clone(), id: id.clone(), tip: tip.clone() };
        let thread =
            Thread { place, calls: Vec::new(), answered: answered.clone(), subagent, last_request: Instant::now() };
        threads.insert(id.clone(), thread);
        Unanswered { thread: id, tip: tip.clone(), _answered: answered.drop_guard() }
    }

    pub(super) fn answer(&self, request: Unanswered, reply: &Message) {
        // Harnesses put their own prefix before a tool's name.
        let calls = reply.calls().filter(|call| RecallTool::ALL.iter().any(|tool| call.name.ends_with(tool.name())));
        let mut threads = self.0.lock();
        if let Some(thread) = threads.get_mut(&request.thread).filter(|thread| thread.place.tip == request.tip) {
            thread.calls = calls.map(|call| (call.id.clone(), call.arguments.clone())).collect();
        }
    }

    pub(super) fn subagent(&self, thread: &ThreadId) -> Option<SideLine> {
        self.0.lock().get(thread)?.subagent.clone()
    }

    pub fn place(&self, thread: &ThreadId) -> Option<Place> {
        self.0.lock().get(thread).map(|thread| thread.place.clone())
    }

    /// The thread that made a call, if exactly one can have.
    pub async fn caller(&self, source: CallSource<'_>, arguments: &Value) -> Option<Place> {
        let id = match source {
            CallSource::Thread(thread) => return self.only_place(|it| it.place.id.thread == thread),
            CallSource::Call(id) => id,
        };
        // An agent may run a call while the rest of the reply is still streaming.
        let answered = |thread: &Thread| thread.answered.clone().cancelled_owned();
        let mut replies: FuturesUnordered<_> =
            self.0.lock().values().filter(|thread| !thread.answered.is_cancelled()).map(answered).collect();
        loop {
            match self.callers(id, arguments).as_slice() {
                [] => replies.next().await?,
                [only] => return Some(only.clone()),
                // Some servers number their calls, and a guess could open another conversation.
                _ => return None,
            }
        }
    }

    fn only_place(&self, is_wanted: impl Fn(&Thread) -> bool) -> Option<Place> {
        let threads = self.0.lock();
        let mut wanted = threads.values().filter(|thread| is_wanted(thread));
        wanted.next().filter(|_| wanted.next().is_none()).map(|thread| thread.place.clone())
    }

    fn callers(&self, id: &str, arguments: &Value) -> Vec<Place> {
        let has_call = |thread: &&Thread| thread.calls.iter().any(|call| call.0 == id && call.1 == *arguments);
        self.0.lock().values().filter(has_call).map(|thread| thread.place.clone()).collect()
    }
}
