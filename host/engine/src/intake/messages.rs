//! Takes messages into a history that the engine owns, and starts that history afresh when it is due.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_formats::harness;
use tersely_store::Row;
use tersely_transcript::{Body, Entry, EntryId, Message, Origin, tokens};

use super::freshness::{Freshness, row_after_reset};
use super::idempotency::{check_idempotency_key, is_same_message, reused_key, stored_under};
use super::preamble::Preamble;
use crate::error::{EngineError, Result};
use crate::key::SessionKey;
use crate::plugins::{Extensions, News, PluginRequest};
use crate::runtime::Clock;
use crate::session::{Branch, Change, Committed, Locked, RowEdit, Session, Sessions, TurnGuard};
use crate::settings::CurrentSettings;
use crate::summary::SessionSummary;

const SYSTEM_EVENT_TYPE: &str = "tersely.system-event";
const MAX_SYSTEM_EVENT_BYTES: usize = 4096;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Appended {
    pub session_id: String,
    /// One for each stored message.
    pub entry_ids: Vec<EntryId>,
}

#[derive(Clone)]
pub struct Intake {
    sessions: Sessions,
    settings: CurrentSettings,
    extensions: Extensions,
    clock: Clock,
}

impl Intake {
    pub(crate) fn new(sessions: Sessions, settings: CurrentSettings, extensions: Extensions, clock: Clock) -> Self {
        Self { sessions, settings, extensions, clock }
    }

    /// Appends messages at the leaf, creating the session if need be. They are on disk on return.
    pub async fn append(
        &self,
        key: &SessionKey,
        mut messages: Vec<Message>,
        idempotency_key: Option<String>,
    ) -> Result<Appended> {
        check_idempotency_key(idempotency_key.as_deref())?;
        messages.iter_mut().for_each(|message| message.idempotency_key.clone_from(&idempotency_key));
        self.append_once(key, messages.into_iter().map(Entry::unnumbered).collect(), idempotency_key.as_deref()).await
    }

    /// As [`Intake::append`], for entries that have ids of their own.
    pub async fn append_entries(&self, key: &SessionKey, entries: Vec<Entry>) -> Result<Appended> {
        self.append_once(key, entries, None).await
    }

    async fn append_once(
        &self,
        key: &SessionKey,
        mut entries: Vec<Entry>,
        idempotency_key: Option<&str>,
    ) -> Result<Appended> {
        key.history_owner().check_writable()?;
        let session = self.sessions.slot(key).await?;
        let spoken =
            entries.iter().position(|entry| entry.message().is_some_and(|m| harness::origin(m) == Origin::Person));
        // It waits for the running turn only if there is a reset to make.
        let mut turn = None;
        let locked = loop {
            let locked = session.lock_or_new().await?;
            let earlier = stored_under(&locked, idempotency_key).await?;
            if !earlier.is_empty() {
                let is_same = |(stored, sent): (&Arc<Entry>, &Entry)| {
                    stored.message().zip(sent.message()).is_some_and(|(stored, sent)| is_same_message(stored, sent))
                };
                let is_resent = earlier.len() == entries.len() && earlier.iter().zip(&entries).all(is_same);
                return if is_resent {
                    Ok(Appended::of(locked.row().session_id.clone(), &earlier))
                } else {
                    Err(reused_key())
                };
            }
            if spoken.is_none() || self.freshness(&locked, None) != Freshness::Stale {
                break locked;
            }
            drop(locked);
            match &turn {
                None => turn = Some(session.between_turns().await?),
                Some(turn) => drop(self.start_afresh(&session, turn).await?),
            }
        };

        let sizes = entries.iter().filter_map(Entry::message).map(|message| tokens::of_message(message));
        let mut edits = vec![RowEdit::ContextGrew(sizes.fold(0, u32::saturating_add))];
        if let Some(at) = spoken {
            entries.splice(at..at, waiting_system_events(locked.row()));
            edits.extend([RowEdit::SystemEventsDelivered, RowEdit::PersonSpoke { resumed: false }]);
        }
        let branch = Branch::current(&locked);
        let (session_id, added) = self.add(locked, &branch, entries, edits, PluginRequest::Session(None)).await?;
        Ok(Appended::of(session_id, &added))
    }

    /// Commits entries at the leaf and tells the extensions. It lets go of the lock, and waits for both.
    /// Gives the transcript's id and the entries as stored.
    pub async fn add(
        &self,
        mut locked: Locked,
        branch: &Branch,
        entries: Vec<Entry>,
        edits: Vec<RowEdit>,
        plugin_request: PluginRequest,
    ) -> Result<(String, Vec<Arc<Entry>>)> {
        let is_said = |entry: &Entry| entry.outgoing().is_some();
        let is_start = self.extensions.are_installed() && entries.iter().any(is_said) && {
            let live = branch.live_in(&mut locked).await?;
            live.compaction.is_none() && !live.tail.iter().any(|entry| is_said(entry))
        };
        let Committed { entries, stored } = locked.commit(Change::Append { entries, edits })?;
        let news = News::Added { entries: entries.clone(), is_start };
        let delivery = self.extensions.announce(&locked, branch, plugin_request, news, Some(stored));
        let session_id = locked.row().session_id.clone();
        drop(locked);
        delivery.wait().await.map(|()| (session_id, entries))
    }

    /// Queues a notice from the harness, such as a finished command, for the session's next message.
    /// It waits on the row, so it survives a restart, and a reset drops it.
    pub async fn queue_system_event(&self, key: &SessionKey, text: &str) -> Result<SessionSummary> {
        key.history_owner().check_writable()?;
        let text = text.trim().to_owned();
        if text.is_empty() || text.len() > MAX_SYSTEM_EVENT_BYTES {
            let hint = format!("give 1 to {MAX_SYSTEM_EVENT_BYTES} bytes");
            return Err(EngineError::invalid("the event is empty or too long", hint));
        }
        let locked = self.sessions.slot(key).await?.lock_or_new().await?;
        locked.finish(Change::edit(RowEdit::QueueSystemEvent(text))).await
    }

    /// `resumes` is the transcript that the sender has on screen.
    pub fn freshness(&self, locked: &Locked, resumes: Option<&str>) -> Freshness {
        if !locked.exists() {
            return Freshness::Fresh;
        }
        Freshness::of(&self.settings.get(), locked.session().key(), locked.row(), resumes, self.clock.now())
    }

    /// Ends whatever the session is doing, and starts it afresh.
    pub async fn reset(&self, key: &SessionKey) -> Result<SessionSummary> {
        key.history_owner().check_writable()?;
        let session = self.sessions.get(key).await?;
        session.abort();
        let turn = session.between_turns().await?;
        // It may have been deleted meanwhile.
        drop(session.lock().await?);
        self.start_afresh(&session, &turn).await
    }

    /// Gives the key a new transcript. The old one stays searchable.
    pub async fn start_afresh(&self, session: &Arc<Session>, turn: &TurnGuard) -> Result<SessionSummary> {
        let locked = session.lock_or_new().await?;
        let branch = Branch::of_turn(&locked, turn);
        let farewell = locked.exists().then(|| {
            self.extensions.announce(&locked, &branch, PluginRequest::Session(None), News::AboutToReset, None)
        });
        drop(locked);
        if let Some(delivery) = farewell {
            delivery.wait().await?;
        }

        let mut locked = session.lock_or_new().await?;
        // The caller gave its system prompt and tools once, and cannot know when a reset comes.
        let mut entries = Vec::new();
        if locked.row().inbox.has_setup.is_some() {
            let Preamble { system, tools } = Preamble::of(&*branch.live_in(&mut locked).await?);
            entries.extend(Preamble::default().update(system, Some(tools)).map(Arc::new));
        }
        let row = row_after_reset(session.key(), locked.row().clone()).into();
        locked.finish(Change::Reset { turn, row, entries }).await
    }
}

impl Appended {
    fn of(session_id: String, entries: &[Arc<Entry>]) -> Self {
        let messages = entries.iter().filter(|entry| entry.message().is_some());
        Self { session_id, entry_ids: messages.map(|entry| entry.id.clone()).collect() }
    }
}

/// The queued system events as one entry, to be committed with [`RowEdit::SystemEventsDelivered`].
pub fn waiting_system_events(row: &Row) -> Option<Entry> {
    let lines: Vec<_> = row.inbox.system_events.iter().map(|text| format!("[System event] {text}")).collect();
    (!lines.is_empty()).then(|| Entry::new(Body::custom_message(SYSTEM_EVENT_TYPE, lines.join("\n"), true)))
}
