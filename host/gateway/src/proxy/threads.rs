//! Where each of the agents' threads stands, so that a call to recall finds the history that made it.
//!
//! A thread is one line of history: an agent's main conversation, or a subagent's. Nothing here is
//! stored, as a thread's next request brings it back, and a call always follows a request.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::Value;
use tersely_engine::SessionKey;
use tersely_formats::harness::request::{CallSource, Client};
use tersely_transcript::{Calibration, EntryId, Message};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::tuning::MAX_THREADS;

/// Only calls to tools whose names end so are remembered.
const RECALL_TOOLS: [&str; 2] = ["search", "expand"];

/// By the agent's own id for each.
#[derive(Default)]
pub(crate) struct Threads(Mutex<IndexMap<String, Thread>>);

struct Thread {
    place: Place,
    /// The id and the arguments of each call in the last reply that may be to recall.
    calls: Vec<(String, Value)>,
    /// Cancelled once the last request has been answered, or has failed.
    answered: CancellationToken,
    /// A subagent's. That of the main thread is in the session's row.
    calibration: Option<Arc<Mutex<Calibration>>>,
    last_request: Instant,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub key: SessionKey,
    pub thread: String,
    /// The main thread of its conversation, which may be this one.
    pub main_thread: String,
    /// The end of its last request.
    pub tip: EntryId,
}

/// A request that has not been answered yet.
pub(super) struct Unanswered {
    thread: String,
    tip: EntryId,
    _answered: DropGuard,
}

impl Threads {
    pub(super) fn begin(
        &self,
        client: &Client,
        key: &SessionKey,
        tip: &EntryId,
        calibration: Option<Arc<Mutex<Calibration>>>,
    ) -> Unanswered {
        let mut threads = self.0.lock();
        if threads.len() >= MAX_THREADS {
            threads.sort_by_key(|_, thread| std::cmp::Reverse(thread.last_request));
            threads.truncate(MAX_THREADS / 2);
        }
        let (id, answered) = (client.thread().to_owned(), CancellationToken::new());
        let place =
            Place { key: key.clone(), thread: id.clone(), main_thread: client.conversation.into(), tip: tip.clone() };
        let thread =
            Thread { place, calls: Vec::new(), answered: answered.clone(), calibration, last_request: Instant::now() };
        threads.insert(id.clone(), thread);
        Unanswered { thread: id, tip: tip.clone(), _answered: answered.drop_guard() }
    }

    pub(super) fn answer(&self, request: Unanswered, reply: &Message) {
        let calls = reply.calls().filter(|call| RECALL_TOOLS.iter().any(|name| call.name.ends_with(name)));
        let mut threads = self.0.lock();
        if let Some(thread) = threads.get_mut(&request.thread).filter(|thread| thread.place.tip == request.tip) {
            thread.calls = calls.map(|call| (call.id.clone(), call.arguments.clone())).collect();
        }
    }

    /// The calibration that a subagent's thread has had so far.
    pub(super) fn calibration(&self, thread: &str) -> Option<Arc<Mutex<Calibration>>> {
        self.0.lock().get(thread)?.calibration.clone()
    }

    pub fn place(&self, thread: &str) -> Option<Place> {
        self.0.lock().get(thread).map(|thread| thread.place.clone())
    }

    /// The thread that made a call, if exactly one can have.
    pub async fn caller(&self, source: CallSource<'_>, arguments: &Value) -> Option<Place> {
        let id = match source {
            CallSource::Thread(thread) => return self.place(thread),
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

    fn callers(&self, id: &str, arguments: &Value) -> Vec<Place> {
        let has_call = |thread: &&Thread| thread.calls.iter().any(|call| call.0 == id && call.1 == *arguments);
        self.0.lock().values().filter(has_call).map(|thread| thread.place.clone()).collect()
    }
}
