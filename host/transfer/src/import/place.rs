//! Decides which key a transcript belongs to, and whether it becomes that key's present one. Pure.

use serde::Deserialize;
use tersely_engine::{Result, SessionKey};
use tersely_store::{Lineage, Marks, Row};
use tersely_transcript::{EntryId, Header};

use super::row::Mark;

/// The header's field in which an archive or an export says where its transcript belongs.
pub(crate) const CLAIM: &str = "tersely";
/// How a key starts that is made from a file's name.
const MADE_UP: &str = "import:";
const MAX_STEM_CHARS: usize = 100;

/// Where a transcript should go, as its source or the caller says.
#[derive(Debug, Clone)]
pub(super) enum Wanted {
    /// The present transcript of this key, with its row.
    Present(SessionKey, Box<Row>),
    /// One that the key had before.
    Earlier(SessionKey),
    /// This key, or none.
    Exactly(SessionKey),
    /// A key of its own in this agent, named after its file.
    Anywhere { agent: String, archived: bool },
}

#[derive(Debug, Clone)]
pub(super) struct Place {
    pub key: SessionKey,
    /// For the key, if this becomes its present transcript.
    pub row: Row,
    /// How new that row is. None for an earlier transcript, which replaces nothing.
    pub as_of: Option<i64>,
    pub if_taken: IfTaken,
    /// Set where the file's own order does not give the leaf.
    pub leaf: Option<Option<EntryId>>,
}

/// What happens if the key already has a conversation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum IfTaken {
    KeepBeside,
    Refuse,
    NumberTheKey,
}

#[derive(Deserialize)]
struct Claim {
    key: String,
    row: Option<Row>,
}

impl Place {
    /// Takes the claim out of the header, if it has one.
    pub fn of(wanted: Wanted, name: &str, header: &mut Header, now: i64) -> Result<Self> {
        let claim = header.extra.shift_remove(CLAIM).unwrap_or_default();
        let leaf = claim.get("leaf").map(|leaf| leaf.as_str().map(str::to_owned));
        let lineage = Lineage { session_started_at: Some(now), ..Lineage::default() };
        let new = Row { updated_at: now, lineage, ..Row::default() };
        let hidden = Row { marks: Marks { archived_at: Some(now), ..Marks::default() }, ..new.clone() };
        let (key, row, as_of, if_taken) = match (wanted, Claim::deserialize(claim).ok()) {
            (Wanted::Exactly(key), _) => (key, new, Some(0), IfTaken::Refuse),
            (Wanted::Present(key, mut row), _) => {
                row.lineage.session_started_at = row.lineage.session_started_at.or(millis(&header.timestamp));
                let updated_at = if row.updated_at > 0 { row.updated_at } else { now };
                let as_of = Some(row.updated_at);
                (key, Row { updated_at, ..*row }, as_of, IfTaken::KeepBeside)
            }
            // With its old time, the next cleanup would take it away again.
            (_, Some(Claim { key, row: Some(row) })) => {
                let as_of = Some(row.updated_at);
                (SessionKey::parse(&key)?, Row { updated_at: now, ..row }, as_of, IfTaken::KeepBeside)
            }
            (_, Some(Claim { key, row: None })) => (SessionKey::parse(&key)?, hidden, None, IfTaken::KeepBeside),
            (Wanted::Earlier(key), None) => (key, hidden, None, IfTaken::KeepBeside),
            (Wanted::Anywhere { agent, archived }, None) => {
                let key = SessionKey::parse(&format!("agent:{agent}:{MADE_UP}{}", stem(name)))?;
                (key, if archived { hidden } else { new }, Some(0), IfTaken::NumberTheKey)
            }
        };
        Ok(Self { key, row, as_of, if_taken, leaf })
    }

    /// Whether it is enough that the store has the transcript, under whatever key.
    pub fn takes_any_key(&self) -> bool {
        self.if_taken == IfTaken::NumberTheKey || self.as_of.is_none()
    }

    /// Whether the transcript moves here from a key that an import made up for want of its row.
    pub fn rehomes(&self, key: &SessionKey, row: &Row) -> bool {
        self.if_taken == IfTaken::KeepBeside && key.rest().starts_with(MADE_UP) && Mark::intact(row).is_some()
    }

    /// Whether the key's row, whose transcript has this many entries, gives way to this one.
    /// A conversation does so only if it is an older import that nothing has touched since.
    pub fn replaces(&self, row: &Row, entries: u32, is_new: bool) -> bool {
        let is_outdated =
            self.if_taken == IfTaken::KeepBeside && Mark::intact(row).is_some_and(|m| m.as_of < self.as_of);
        is_outdated || (entries == 0 && is_new && self.as_of.is_some())
    }
}

pub(super) fn millis(timestamp: &str) -> Option<i64> {
    timestamp.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_millisecond)
}

/// A file's name without its folders and extensions, as part of a key.
fn stem(name: &str) -> String {
    let file = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let stem = &file[..file.to_ascii_lowercase().find(".json").unwrap_or(file.len())];
    let words = stem.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)).filter(|word| !word.is_empty());
    let stem: String = words.collect::<Vec<_>>().join("-").chars().take(MAX_STEM_CHARS).collect();
    if stem.is_empty() { "transcript".into() } else { stem }
}
