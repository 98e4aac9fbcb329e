//! Full-text search over the originals.
//!
//! Indexing trails the writes, so that no turn pays for it; a search first catches up.

use std::collections::HashMap;
use std::fmt::Write;

use regex::RegexBuilder;
use rusqlite::params;
use tersely_transcript::{Entry, EntryId};

use super::connection::{Reader, Writer};
use super::database::SqliteStore;
use super::import::STAGING_KEY;
use super::tuning::{BRANCH_SEARCH_DEPTH, INDEX_STEP_BYTES, SNIPPET_BYTES};
use crate::error::Result;
use crate::query::{Hit, SearchScope};
use crate::searchable::searchable;

/// What follows each word of a query, and what joins them.
const LOOSENINGS: [(&str, &str); 3] = [("", " AND "), ("*", " AND "), ("", " OR ")];
const QUERY_WORDS: usize = 32;

impl SqliteStore {
    /// Indexes the entries that are not searchable yet, in steps between which others can write.
    pub(super) async fn catch_up_index(&self) -> Result<()> {
        while self.tidy(|writer| writer.index_step()).await? {}
        Ok(())
    }

    /// Entries with all the words of `query`; failing that, with words that start so; failing that, with any.
    /// Best first.
    pub(super) async fn find(&self, query: &str, scope: SearchScope, limit: usize) -> Result<Vec<Hit>> {
        self.catch_up_index().await?;
        let words: Vec<String> = query.split_whitespace().take(QUERY_WORDS).map(str::to_owned).collect();
        self.read(move |reader| {
            let mut tries = LOOSENINGS.iter().map(|looseness| reader.search(&words, looseness, &scope, limit));
            tries.find(|hits| !hits.as_ref().is_ok_and(Vec::is_empty)).unwrap_or(Ok(Vec::new()))
        })
        .await
    }
}

impl Writer<'_> {
    /// Whether there may be more to index.
    fn index_step(&self) -> Result<bool> {
        let mut select = self.db.prepare_cached(
            "SELECT seq, transcript, json FROM entries WHERE seq > (SELECT indexed_seq FROM totals) ORDER BY seq",
        )?;
        let mut insert = self.db.prepare_cached("INSERT INTO search (rowid, text, scope) VALUES (?, ?, ?)")?;
        let (mut rows, mut bytes, mut last) = (select.query([])?, 0, None);
        while bytes < INDEX_STEP_BYTES
            && let Some(row) = rows.next()?
        {
            let (seq, transcript, json): (i64, i64, String) = row.try_into()?;
            let text = serde_json::from_str(&json).map(|entry| searchable(&entry)).unwrap_or_default();
            if !text.is_empty() {
                insert.execute(params![seq, segmented(&text), format!("t{transcript}")])?;
            }
            (bytes, last) = (bytes + json.len(), Some(seq));
        }
        if let Some(last) = last {
            self.db.prepare_cached("UPDATE totals SET indexed_seq = ?")?.execute([last])?;
        }
        Ok(bytes >= INDEX_STEP_BYTES)
    }
}

impl Reader<'_> {
    fn search(
        &self,
        words: &[String],
        looseness: &(&str, &str),
        scope: &SearchScope,
        limit: usize,
    ) -> Result<Vec<Hit>> {
        let Some(expression) = self.expression(words, looseness, scope)? else { return Ok(Vec::new()) };
        let mut matches = self.db.prepare_cached(
            "SELECT seq, transcript, id, score FROM (
                 SELECT rowid AS found, -bm25(search, 1, 0) AS score
                 FROM search WHERE search MATCH ? ORDER BY score DESC, rowid DESC LIMIT ?
             ) JOIN entries ON seq = found ORDER BY score DESC, seq DESC",
        )?;
        let depth = if matches!(scope, SearchScope::Branches { .. }) { BRANCH_SEARCH_DEPTH } else { limit as i64 };
        let mut found: Vec<(i64, i64, EntryId, f64)> =
            matches.query_map(params![expression, depth], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
        if let SearchScope::Branches { session_id, tips } = scope {
            // An entry that was copied along the line counts once, in the newest transcript.
            let mut homes = HashMap::new();
            for tip in tips {
                for (tree, tip) in self.transcript(session_id)?.line(tip)? {
                    let own =
                        found.iter().filter(|(_, number, id, _)| *number == tree.number && !homes.contains_key(id));
                    let own: Vec<_> = own.map(|(_, _, id, _)| id.clone()).collect();
                    homes.extend(tree.on_branch(&tip, &own)?.into_iter().map(|id| (id, tree.number)));
                }
            }
            found.retain(|(_, number, id, _)| homes.get(id) == Some(number));
        }
        found.into_iter().take(limit).map(|(seq, _, _, score)| self.hit(seq, score, words)).collect()
    }

    /// Each word is a quoted phrase, so nothing in it is FTS5 syntax. `None` if nothing can match.
    fn expression(
        &self,
        words: &[String],
        (ending, joiner): &(&str, &str),
        scope: &SearchScope,
    ) -> Result<Option<String>> {
        let phrase = |word: &String| format!("\"{}\"{ending}", segmented(word).replace(['"', '\0'], " "));
        let mut expression = format!("text: ({})", words.iter().map(phrase).collect::<Vec<_>>().join(joiner));
        let (operator, transcripts) = match scope {
            _ if words.is_empty() => return Ok(None),
            SearchScope::Everything => {
                ("NOT", [self.transcript_numbers(None)?, self.transcript_numbers(Some(STAGING_KEY))?].concat())
            }
            SearchScope::Branches { session_id, tips } => {
                // Every branch of a transcript goes on from the same earlier ones.
                let Some(tip) = tips.first() else { return Ok(None) };
                ("AND", self.transcript(session_id)?.line(tip)?.iter().map(|(tree, _)| tree.number).collect())
            }
            SearchScope::Key(key) => ("AND", self.transcript_numbers(Some(key))?),
        };
        if transcripts.is_empty() {
            return Ok(matches!(scope, SearchScope::Everything).then_some(expression));
        }
        let names: Vec<_> = transcripts.iter().map(|number| format!("t{number}")).collect();
        let _ = write!(expression, " {operator} scope: ({})", names.join(" OR "));
        Ok(Some(expression))
    }

    fn hit(&self, seq: i64, score: f64, words: &[String]) -> Result<Hit> {
        let mut select = self.db.prepare_cached(
            "SELECT key, session_id, json FROM entries JOIN transcripts ON transcripts.id = transcript WHERE seq = ?",
        )?;
        let (key, session_id, json): (_, _, String) = select.query_row([seq], |row| row.try_into())?;
        let entry: Entry = serde_json::from_str(&json)?;
        let role = entry.outgoing().map(|message| message.role).unwrap_or_default();
        let snippet = snippet(&searchable(&entry), words);
        Ok(Hit { key, session_id, entry_id: entry.id, role, timestamp: entry.timestamp, snippet, score })
    }
}

/// Scripts that put no space between words are indexed a character at a time, and found as phrases.
fn segmented(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character) {
            // Thai to Myanmar, Khmer, symbols to Hangul, more ideographs and emoji.
            0x0e00..=0x109f | 0x1780..=0x17ff | 0x2190..=0xd7ff | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x1f000.. => {
                spaced.extend([' ', character, ' ']);
            }
            _ => spaced.push(character),
        }
    }
    spaced
}

/// The text around the longest word of the query that it holds, on one line.
fn snippet(text: &str, words: &[String]) -> String {
    let find = |word: &String| {
        let pattern = RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build().ok()?;
        pattern.find(text).map(|found| (found.len(), found.start()))
    };
    let at = words.iter().filter_map(find).max().map_or(0, |(_, start)| start);
    let (start, end) =
        (text.floor_char_boundary(at.saturating_sub(SNIPPET_BYTES.0)), text.ceil_char_boundary(at + SNIPPET_BYTES.1));
    let line = text[start..end].split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{}{line}{}", if start > 0 { "…" } else { "" }, if end < text.len() { "…" } else { "" })
}
