//! Tells the key of a transcript file that no row names. In doubt it gives none, since a wrong key
//! would put one person's words among another's.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::Value;
use tersely_engine::SessionKey;

use super::item::Item;
use super::place::{Wanted, millis};
use super::source::Source;
use crate::tuning::SUCCESSOR_WITHIN_MS;

/// The stamp in the name of a reset archive: ISO 8601, with `-` for `:`.
pub(crate) const RESET_STAMP: &str = "%Y-%m-%dT%H-%M-%S%.3fZ";

#[derive(Default)]
pub(super) struct Keys {
    by_session_id: HashMap<String, SessionKey>,
    /// When each transcript began, and its key if that is known.
    starts: BTreeMap<(i64, String), Option<SessionKey>>,
}

impl Keys {
    pub fn note_present(&mut self, item: &Item) {
        let Wanted::Present(key, row) = &item.wanted else { return };
        let family = row.extra.get("usageFamilySessionIds").and_then(Value::as_array).into_iter().flatten();
        let ids = family.filter_map(Value::as_str).chain(row.lineage.previous_session_id.as_deref());
        self.by_session_id.extend(ids.map(|id| (id.to_owned(), key.clone())));
        let began = item.source.header().and_then(|header| millis(&header.timestamp));
        self.starts.extend(began.map(|began| ((began, row.session_id.clone()), Some(key.clone()))));
    }

    /// A row may list its earlier ids. Failing that, a reset belongs to the one transcript that began
    /// just after it, so resets must be asked about newest first.
    pub fn of_earlier(&mut self, name: &str, path: &Path) -> Option<SessionKey> {
        let header = Source::File(path.into()).header()?;
        let by_time = reset_time(name).and_then(|reset| {
            let mut next = self.starts.range((reset, String::new())..(reset + SUCCESSOR_WITHIN_MS, String::new()));
            next.next().filter(|_| next.next().is_none())?.1.clone()
        });
        let key = self.by_session_id.get(&header.id).cloned().or(by_time);
        self.starts.extend(millis(&header.timestamp).map(|began| ((began, header.id), key.clone())));
        key
    }
}

pub(super) fn reset_time(name: &str) -> Option<i64> {
    let (date, time) = name.split_once(".reset.")?.1.trim_end_matches(".zst").split_once('T')?;
    millis(&format!("{date}T{}", time.replace('-', ":")))
}
