//! Imports one transcript.
//!
//! A new one is written in batches under a key that no session has, and gets its own key and its
//! row in the same write as its last batch. So it appears whole or not at all. One that the store
//! already has is compared with its source, and gains only the entries that it lacks.

use serde::{Deserialize, Serialize};
use tersely_engine::session::{Change, Locked, Sessions};
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_store::{ImportBatch, ImportEnd, Pending, Row, Store, StoreError, TranscriptInfo};
use tersely_transcript::Entry;

use super::item::Item;
use super::place::{IfTaken, Place};
use super::row::{Mark, safe_id};
use super::source::{Pass, Source};
use crate::queue::Running;
use crate::tuning::MAX_COUNTED_ENTRIES;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub name: String,
    pub key: String,
    pub session_id: String,
    pub format: String,
    pub outcome: Outcome,
    /// Whether it is the key's present transcript, rather than an earlier one.
    pub current: bool,
    /// In the source, without the header.
    pub entries: u32,
    /// How many of them the store did not have.
    pub added: u32,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Imported,
    /// The source has grown since it was imported.
    Extended,
    Unchanged,
}

pub(super) async fn import_item(running: &Running, sessions: &Sessions, item: Item, now: i64) -> Result<Imported> {
    let Item { name, source, wanted, session_id, bytes, mut warnings } = item;
    let mut pass = source.open().await?;
    let mut header = pass.header.clone();
    let mut place = Place::of(wanted, &name, &mut header, now)?;
    let own_id = session_id.or(Some(header.id.clone())).filter(|id| !id.is_empty());
    let base = safe_id(own_id.as_deref().unwrap_or(place.key.as_str()));
    let store = sessions.stores().open(place.key.agent()).await?;

    let (session_id, outcome) = find_transcript(sessions, &*store, &source, &base, &mut place).await?;
    let is_new = outcome == Outcome::Imported;
    if is_new {
        place.key = find_key(&*store, &place).await?;
        let changed = own_id.filter(|id| *id != session_id);
        warnings
            .extend(changed.map(|_| "its session id is taken, or unfit for a file's name; it got a new one".into()));
    }
    let writing_id = if is_new { format!("staged {}", uuid::Uuid::new_v4()) } else { session_id.clone() };
    let mut header = is_new.then_some(header);

    // The next batch is read while the one before is being written.
    let (mut writing, mut entries, mut added, mut shown) = (None::<Pending<usize>>, 0, 0, 0);
    let staged = loop {
        let read;
        (pass, read) = pass.next().await?;
        if let Some(pending) = writing.take() {
            added += pending.await?;
        }
        entries += read.entries.len() as u32;
        let done = if read.is_last { bytes } else { pass.bytes_read().min(bytes) };
        running.advance(done - std::mem::replace(&mut shown, done));
        let batch = ImportBatch { session_id: writing_id.clone(), header: header.take(), entries: read.entries, now };
        match outcome {
            _ if !read.is_last => writing = Some(store.import_batch(batch)),
            Outcome::Imported => {
                added += batch.entries.len();
                break Some(batch);
            }
            Outcome::Extended => {
                added += store.import_batch(batch).await?;
                break None;
            }
            Outcome::Unchanged => break None,
        }
    };
    let (leaf, more) = pass.ending();
    warnings.extend(more);

    let mut locked = sessions.slot(&place.key).await?.lock_or_new().await?;
    // Whether the transcript holds only what its source does.
    let follows = is_new || locked.settled_store().await.transcript(&session_id).await?.entries == entries;
    let moves_leaf = follows && outcome != Outcome::Unchanged;
    let leaves = place.leaf.clone().into_iter().chain([leaf]).filter(|_| moves_leaf).collect();
    let (key, has_row) = (place.key.to_string(), place.as_of.is_some());
    let row = new_row(&locked, place, &session_id, is_new, now).await?;
    let current = row.is_some() || locked.row().session_id == session_id;
    if row.is_some() || outcome != Outcome::Unchanged {
        let counts_context =
            row.as_ref().is_some_and(|row| row.usage.context_tokens.is_none()) && entries <= MAX_COUNTED_ENTRIES;
        let end = ImportEnd {
            key: key.clone(),
            session_id: session_id.clone(),
            staged,
            leaves,
            row,
            counts_context,
            added,
            now,
        };
        locked.commit(Change::Import(end.into()))?.stored.await?;
    }
    if is_new && has_row && !current {
        warnings.push("the key has a conversation of its own; this one is kept as an earlier transcript".into());
    } else if outcome == Outcome::Extended && !follows {
        warnings.push("the session went on both here and in the source, whose new entries are a branch".into());
    }
    Ok(Imported {
        name,
        key,
        session_id,
        format: pass.format.to_string(),
        outcome,
        current,
        entries,
        added: added as u32,
        warnings,
    })
}

/// The key's row, if the transcript becomes its present one.
async fn new_row(locked: &Locked, place: Place, session_id: &str, is_new: bool, now: i64) -> Result<Option<Row>> {
    let mut row = place.row.clone();
    if locked.exists() {
        let present = locked.settled_store().await.transcript(&locked.row().session_id).await?;
        if !place.replaces(locked.row(), present.entries, is_new) {
            return Ok(None);
        }
        // A lone transcript brings no row, so the labels and settings of the empty session stay.
        if place.if_taken == IfTaken::Refuse {
            row = Row { updated_at: now, ..locked.row().clone() };
            (row.lineage.session_started_at, row.inbox.last_interaction_at, row.usage.context_tokens) =
                (Some(now), None, None);
        }
    }
    row.session_id = session_id.into();
    Mark::put(&mut row, place.as_of);
    Ok(Some(row))
}

/// The first of `base`, `base-2` and so on that is free or already holds this conversation.
async fn find_transcript(
    sessions: &Sessions,
    store: &dyn Store,
    source: &Source,
    base: &str,
    place: &mut Place,
) -> Result<(String, Outcome)> {
    let mut number = 0;
    loop {
        number += 1;
        let id = numbered(base, number);
        let stored = match store.transcript(&id).await {
            Err(StoreError::NoTranscript(_)) => return Ok((id, Outcome::Imported)),
            stored => stored?,
        };
        let key = SessionKey::parse(&stored.key)?;
        let may_stay = key == place.key || place.takes_any_key();
        if (may_stay || store.row(&stored.key).await?.is_some_and(|row| place.rehomes(&key, &row)))
            && let Some(outcome) = compare(store, &stored, source.open().await?).await?
        {
            if may_stay {
                place.key = key;
            } else {
                let mut locked = sessions.lock(&key).await?;
                locked.commit(Change::MoveTo(place.key.clone()))?.stored.await?;
            }
            return Ok((id, outcome));
        }
    }
}

/// None if the source is another conversation: it starts elsewhere, or says other things under the same ids.
async fn compare(store: &dyn Store, transcript: &TranscriptInfo, mut pass: Pass) -> Result<Option<Outcome>> {
    let said = |entry: &Entry| entry.message().map(|message| message.full_text());
    let (mut outcome, mut must_match) = (Outcome::Unchanged, transcript.entries > 0);
    loop {
        let batch;
        (pass, batch) = pass.next().await?;
        let ids: Vec<_> = batch.entries.iter().map(|entry| entry.id.clone()).collect();
        let mut stored = store.entries(&transcript.header.id, &ids).await?.into_iter().peekable();
        for entry in &batch.entries {
            let is_root = std::mem::take(&mut must_match);
            match stored.next_if(|stored| stored.id == entry.id) {
                Some(stored) if said(&stored) == said(entry) => {}
                None if !is_root => outcome = Outcome::Extended,
                _ => return Ok(None),
            }
        }
        if batch.is_last {
            return Ok(Some(outcome));
        }
    }
}

/// The key for a transcript that the store does not have yet.
async fn find_key(store: &dyn Store, place: &Place) -> Result<SessionKey> {
    let mut number = 0;
    loop {
        number += 1;
        let key = SessionKey::parse(&numbered(place.key.as_str(), number))?;
        if place.if_taken == IfTaken::KeepBeside
            || store.transcript_of(key.as_str(), None).await?.is_none_or(|present| present.entries == 0)
        {
            return Ok(key);
        }
        if place.if_taken == IfTaken::Refuse {
            return Err(EngineError::conflict(format!("{key} has another conversation"), "choose a new key"));
        }
    }
}

fn numbered(name: &str, number: u32) -> String {
    if number == 1 { name.into() } else { format!("{name}-{number}") }
}
