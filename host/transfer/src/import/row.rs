//! Turns OpenClaw's session rows into Tersely's, and back.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tersely_store::{ModelUsage, Row};
use tersely_transcript::Extra;

const MARK: &str = "imported";
const MAX_ID_BYTES: usize = 128;
/// A path on another machine, and what a session's summary works out from the row.
const NOT_KEPT: [&str; 6] = ["sessionFile", "key", "kind", "archived", "pinned", "unread"];

/// What a row remembers of its import.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Mark {
    /// The row's `updatedAt` just after it. Any later write changes that.
    pub at: i64,
    /// How new the source's row was; none if it had no row for this transcript.
    pub as_of: Option<i64>,
}

impl Mark {
    /// The mark of a row that nothing has changed since its import.
    pub fn intact(row: &Row) -> Option<Self> {
        Self::deserialize(row.extra.get(MARK)?).ok().filter(|mark| mark.at == row.updated_at)
    }

    pub fn put(row: &mut Row, as_of: Option<i64>) {
        row.extra.insert(MARK.into(), json!(Self { at: row.updated_at, as_of }));
    }
}

/// A value of the wrong type costs only its own field, with a warning.
pub(super) fn from_openclaw(mut fields: Extra, warnings: &mut Vec<String>) -> Row {
    fields.retain(|name, value| !value.is_null() && !NOT_KEPT.contains(&name.as_str()));
    let fits = |name: &str, value: &Value| Row::deserialize(&json!({ name: value })).is_ok();
    if Row::deserialize(&fields).is_err() {
        fields.retain(|name, value| {
            // JavaScript's times can have a fraction.
            if let Some(number) = value.as_f64().filter(|_| !fits(name, value)) {
                *value = json!(number as i64);
            }
            let is_kept = fits(name, value);
            warnings.extend((!is_kept).then(|| format!("the row's {name:?} has the wrong type, and was left out")));
            is_kept
        });
    }
    let row = Row::deserialize(&fields).unwrap_or_default();
    // There `contextTokens` is the window, and `totalTokens` the size of the context.
    let usage = ModelUsage {
        context_window: row.usage.context_tokens,
        context_tokens: row.usage.total_tokens.and_then(|tokens| tokens.try_into().ok()),
        total_tokens: row.usage.input_tokens.map(|input| input.saturating_add(row.usage.output_tokens.unwrap_or(0))),
        ..row.usage
    };
    Row { usage, ..row }
}

pub(crate) fn to_openclaw(mut row: Row) -> Row {
    row.extra.shift_remove(MARK);
    let usage = ModelUsage {
        total_tokens: row.usage.context_tokens.map(u64::from),
        context_tokens: row.usage.context_window,
        context_window: None,
        calibration: None,
        ..row.usage
    };
    Row { usage, ..row }
}

/// The id itself, if it is safe as a file's name; otherwise one that is made from it.
pub(crate) fn safe_id(id: &str) -> String {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if is_plain && id.len() <= MAX_ID_BYTES && id.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return id.into();
    }
    uuid::Builder::from_random_bytes(xxhash_rust::xxh3::xxh3_128(id.as_bytes()).to_be_bytes()).into_uuid().to_string()
}
