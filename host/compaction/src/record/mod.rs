//! The record: what code, and not a model, keeps of the covered history.
//!
//! Each compaction stores this state and the next adds to it from the originals, so nothing in
//! it is ever a copy of a copy. The state is a few times what can be shown, and no more.

mod absorb;
mod calls;
mod names;
mod quotes;
mod render;
mod reread;
mod work;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tersely_transcript::{Compaction, EntryId, Packed};

use crate::carry::Opening;
use names::Names;
pub use names::{holds_name, names_in};
use quotes::Quote;
pub(crate) use render::Layout;
pub(crate) use reread::account_in;
use work::Work;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Record {
    /// The two counts of an [`Opening`]; none until the first compaction.
    leading: Option<usize>,
    prompt: Option<usize>,
    /// The size of everything covered so far.
    pub tokens: u32,
    /// The first and the last entry covered.
    span: Option<(EntryId, EntryId)>,
    /// The start of each instruction for which there was no room.
    left_out: Vec<Quote>,
    /// The newest request in full, and whether the agent's last word was an answer to it.
    request: Option<Quote>,
    answered: bool,
    /// Whether the agent has yet to reply to it at all.
    just_asked: bool,
    work: Work,
    /// The user's messages, oldest first.
    said: Vec<Quote>,
    /// How many more have left the state.
    forgotten: usize,
    replies: Vec<Quote>,
    /// Least recently touched first.
    files: IndexMap<String, Access>,
    /// The labels of documents, search results and the like, oldest first.
    attachments: Vec<Quote>,
    failures: Vec<Failed>,
    names: Names,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    Read,
    Changed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Failed {
    id: EntryId,
    call: String,
    error: String,
}

impl Record {
    pub fn resume(last: Option<&Compaction>) -> Self {
        let Some(last) = last else { return Self::default() };
        let stored = last.provenance.as_ref().and_then(|made| serde_json::from_str(made.record.json()).ok());
        stored.unwrap_or(Self { leading: Some(0), ..Self::default() })
    }

    pub fn opening(&self) -> Option<Opening> {
        self.leading.map(|all| Opening { prompt: self.prompt.unwrap_or(all), all })
    }

    pub fn save(&self, opening: Opening) -> Packed {
        Packed::of(&serde_json::json!(Self {
            leading: Some(opening.all),
            prompt: Some(opening.prompt),
            ..self.clone()
        }))
    }
}
