//! Imports one transcript.
//!
//! A new one is written in batches under a key that no session has, and gets its own key and its
//! row in the same write as its last batch. So it appears whole or not at all. One that the store
//! already has is compared with its source, and gains only the entries that it lacks.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_store::{Pending, Row, STAGING_KEY, Store, StoreError, Writer};
use tersely_transcript::{Entry, EntryId, Header, Live, Tree, View};

use super::place::{IfTaken, Place, Wanted};
use super::row::{Mark, safe_id};
use super::source::{Pass, Source};
use crate::{Event, Gateway, GatewayError, Result, SessionKey};

/// Counting a context holds it in memory, so a longer transcript is counted when it is first used.
const MAX_COUNTED_ENTRIES: u32 = 10_000;

/// A transcript that was found, and where it should go.
pub(super) struct Item {
    /// For people: its file, or its place in a database.
    pub name: String,
    pub source: Source,
    pub wanted: Wanted,
    /// In place of the header's.
    pub session_id: Option<String>,
    /// About how large it is.
    pub bytes: u64,
    pub warnings: Vec<String>,
}

impl Item {
    pub fn new(name: String, source: Source, wanted: Wanted) -> Self {
        Self { name, source, wanted, session_id: None, bytes: 0, warnings: Vec::new() }
    }
}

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

/// The transcript that the batches go to.
#[derive(Clone)]
struct Target {
    /// With the session id that it has, or will get.
    header: Header,
    outcome: Outcome,
    /// Its id until it is published.
    writing_id: String,
    now: i64,
}

impl Gateway {
    pub(super) async fn import_item(&self, item: Item) -> Result<Imported> {
        let Item { name, source, wanted, session_id, bytes, mut warnings } = item;
        let (mut pass, now) = (source.open().await?, self.now());
        let mut header = pass.header.clone();
        let mut place = Place::of(wanted, &name, &mut header, now)?;
        let own_id = session_id.or(Some(header.id.clone())).filter(|id| !id.is_empty());
        let base = safe_id(own_id.as_deref().unwrap_or(place.key.as_str()));
        let store = self.store(place.key.agent())?;

        let outcome;
        (header.id, outcome) = self.find_transcript(&store, &source, &base, &mut place).await?;
        if outcome == Outcome::Imported {
            place.key = find_key(&store, &place).await?;
            let changed = own_id.filter(|id| *id != header.id);
            warnings.extend(
                changed.map(|_| "its session id is taken, or unfit for a file's name; it got a new one".into()),
            );
        }
        let staged = (outcome == Outcome::Imported).then(|| format!("staged {}", uuid::Uuid::new_v4()));
        let target = Target { writing_id: staged.unwrap_or(header.id.clone()), header, outcome, now };

        // The next batch is read while the one before is being written.
        let (mut writing, mut entries, mut added, mut shown) = (None::<Pending<u32>>, 0, 0, 0);
        let last = loop {
            let batch;
            (pass, batch) = pass.next().await?;
            let is_first = writing.is_none();
            if let Some(pending) = writing.take() {
                added += pending.await?;
            }
            entries += batch.entries.len() as u32;
            let read = if batch.is_last { bytes } else { pass.bytes_read().min(bytes) };
            self.transfers.advance(read - std::mem::replace(&mut shown, read));
            let target = target.clone();
            let write = move |writer: &Writer| target.add(writer, batch.entries, is_first);
            if batch.is_last {
                break write;
            }
            writing = Some(store.write(write));
        };

        let (leaf, more) = pass.ending();
        warnings.extend(more);
        let (key, has_row, session_id) = (place.key.clone(), place.as_of.is_some(), target.header.id.clone());
        let session = self.session_slot(&key)?;
        let finish = session.bypass(move |writer| Ok((last(writer)?, target.finish(writer, place, entries, leaf)?)));
        let (more, follows) = finish.await?;
        added += more;

        let locked = session.lock().await?;
        let current = locked.row.session_id == session_id;
        if added > 0 {
            self.emit(Event::SessionChanged { session: locked.summary().into(), appended: added as usize });
        }
        if outcome == Outcome::Imported && has_row && !current {
            warnings.push("the key has a conversation of its own; this one is kept as an earlier transcript".into());
        } else if outcome == Outcome::Extended && !follows {
            warnings.push("the session went on both here and in the source, whose new entries are a branch".into());
        }
        let (key, format) = (key.to_string(), pass.format.to_string());
        Ok(Imported { name, key, session_id, format, outcome, current, entries, added, warnings })
    }

    /// The first of `base`, `base-2` and so on that is free or already holds this conversation.
    async fn find_transcript(
        &self,
        store: &Store,
        source: &Source,
        base: &str,
        place: &mut Place,
    ) -> Result<(String, Outcome)> {
        let mut number = 0;
        loop {
            number += 1;
            let (id, wanted) = (numbered(base, number), numbered(base, number));
            let holder = store.read(move |reader| {
                let key = reader.transcript(&wanted)?.info()?.key;
                Ok((reader.row(&key)?, key))
            });
            let (row, key) = match holder.await {
                Err(StoreError::NoTranscript(_)) => return Ok((id, Outcome::Imported)),
                holder => holder?,
            };
            let key = SessionKey::parse(&key)?;
            let may_stay = key == place.key || place.takes_any_key();
            if (may_stay || row.is_some_and(|row| place.rehomes(&key, &row)))
                && let Some(outcome) = compare(store, &id, source.open().await?).await?
            {
                if may_stay {
                    place.key = key;
                } else {
                    let (from, to) = (key.to_string(), place.key.to_string());
                    self.session_slot(&key)?.bypass(move |writer| writer.move_transcripts(&from, &to)).await?;
                    self.emit(Event::SessionDeleted { key: key.to_string() });
                }
                return Ok((id, outcome));
            }
        }
    }
}

impl Target {
    /// Stores the entries that are missing, and leaves the leaf where it is.
    fn add(&self, writer: &Writer, entries: Vec<Arc<Entry>>, is_first: bool) -> tersely_store::Result<u32> {
        if is_first && self.outcome == Outcome::Imported {
            let header = Header { id: self.writing_id.clone(), ..self.header.clone() };
            writer.create_transcript(STAGING_KEY, &header, self.now)?;
        }
        let (tree, mut missing) = (writer.transcript(&self.writing_id)?, Vec::new());
        for entry in entries {
            if self.outcome == Outcome::Imported || !tree.contains(&entry.id)? {
                missing.push(entry);
            }
        }
        if !missing.is_empty() {
            writer.append(&self.writing_id, &missing, tree.info()?.leaf.as_deref(), self.now)?;
        }
        Ok(missing.len() as u32)
    }

    /// Sets the leaf and the row. Says whether the transcript holds only what its source does.
    fn finish(
        &self,
        writer: &Writer,
        place: Place,
        entries: u32,
        leaf: Option<EntryId>,
    ) -> tersely_store::Result<bool> {
        let (key, id, tree) = (place.key.as_str(), &self.header.id, writer.transcript(&self.writing_id)?);
        let (is_new, follows) = (self.outcome == Outcome::Imported, tree.info()?.entries == entries);
        if is_new {
            writer.publish(&self.writing_id, key, id)?;
        }
        if follows && self.outcome != Outcome::Unchanged {
            let is_there = |claimed: &Option<EntryId>| claimed.iter().all(|id| tree.contains(id).unwrap_or(false));
            writer.append(id, &[], place.leaf.clone().filter(is_there).unwrap_or(leaf).as_deref(), self.now)?;
        }
        let before = writer.row(key)?;
        let takes_over = match &before {
            Some(row) => place.replaces(row, writer.transcript(&row.session_id)?.info()?.entries, is_new),
            None => true,
        };
        if takes_over {
            let row = match before {
                // A lone transcript brings no row, so the labels and settings of the empty session stay.
                Some(row) if place.if_taken == IfTaken::Refuse => Row {
                    updated_at: self.now,
                    session_started_at: Some(self.now),
                    last_interaction_at: None,
                    context_tokens: None,
                    ..row
                },
                _ => place.row,
            };
            let mut row = Row { session_id: id.clone(), ..row };
            if row.context_tokens.is_none() && entries <= MAX_COUNTED_ENTRIES {
                row.context_tokens = Some(View::of(&Live::of(&tree, tree.info()?.leaf.as_deref())?).tokens());
            }
            Mark::put(&mut row, place.as_of);
            writer.put_row(key, &row)?;
        }
        Ok(follows)
    }
}

/// None if the source is another conversation: it starts elsewhere, or says other things under the same ids.
async fn compare(store: &Store, session_id: &str, mut pass: Pass) -> Result<Option<Outcome>> {
    let (mut outcome, mut is_first) = (Outcome::Unchanged, true);
    loop {
        let batch;
        (pass, batch) = pass.next().await?;
        let session_id = session_id.to_owned();
        let has_new = store.read(move |reader| {
            let (tree, mut has_new) = (reader.transcript(&session_id)?, false);
            let said = |entry: &Entry| entry.message().map(|message| message.full_text());
            for (at, entry) in batch.entries.iter().enumerate() {
                match tree.entry(&entry.id)? {
                    Some(stored) if said(&stored) == said(entry) => {}
                    None if !is_first || at > 0 || tree.info()?.entries == 0 => has_new = true,
                    _ => return Ok(None),
                }
            }
            Ok(Some(has_new))
        });
        match has_new.await? {
            None => return Ok(None),
            Some(true) => outcome = Outcome::Extended,
            Some(false) => {}
        }
        if batch.is_last {
            return Ok(Some(outcome));
        }
        is_first = false;
    }
}

/// The key for a transcript that the store does not have yet.
async fn find_key(store: &Store, place: &Place) -> Result<SessionKey> {
    let mut number = 0;
    loop {
        number += 1;
        let key = SessionKey::parse(&numbered(place.key.as_str(), number))?;
        let name = key.to_string();
        let is_taken = store.read(move |reader| match reader.row(&name)? {
            Some(row) => Ok(reader.transcript(&row.session_id)?.info()?.entries > 0),
            None => Ok(false),
        });
        if place.if_taken == IfTaken::KeepBeside || !is_taken.await? {
            return Ok(key);
        }
        if place.if_taken == IfTaken::Refuse {
            return Err(GatewayError::conflict(format!("{key} has another conversation"), "choose a new key"));
        }
    }
}

fn numbered(name: &str, number: u32) -> String {
    if number == 1 { name.into() } else { format!("{name}-{number}") }
}
