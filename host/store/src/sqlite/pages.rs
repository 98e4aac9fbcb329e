//! Reads a transcript's entries as stored, a bounded amount at a time.

use rusqlite::{OptionalExtension, params};
use serde_json::value::RawValue;
use tersely_transcript::EntryId;

use super::entries::TranscriptTree;
use super::tuning::{LINES_BYTES, MAX_ENTRY_PAGE_BYTES};
use crate::error::{Result, StoreError};
use crate::query::{Page, PageEnd, Sequence};

impl TranscriptTree<'_> {
    pub fn page(&self, end: PageEnd, limit: usize) -> Result<Page> {
        match end {
            PageEnd::Leaf => self.branch_page(self.info()?.leaf, limit),
            PageEnd::Before(id) => self.branch_page(self.links(&id)?.1, limit),
            PageEnd::Near { entry_id, ahead } => self.branch_page(Some(self.descend(entry_id, ahead)?), limit),
            PageEnd::Written { before } => self.written_page(before.as_deref(), limit),
        }
    }

    /// The newest `limit` entries of the branch that ends at `last`.
    fn branch_page(&self, last: Option<EntryId>, limit: usize) -> Result<Page> {
        let mut select =
            self.db.prepare_cached("SELECT parent_id, json FROM entries WHERE transcript = ? AND id = ?")?;
        let (mut page, mut bytes, mut next) = (Page::default(), 0, last);
        while let Some(id) = next.take_if(|_| page.entries.len() < limit && bytes < MAX_ENTRY_PAGE_BYTES) {
            let found = select.query_row(params![self.number, id], |row| row.try_into()).optional()?;
            let (parent, json): (Option<EntryId>, String) = found.ok_or_else(|| StoreError::NoEntry(id.clone()))?;
            bytes += json.len();
            page.entries.push(RawValue::from_string(json)?);
            page.next = parent.is_some().then_some(id);
            next = parent;
        }
        page.entries.reverse();
        Ok(page)
    }

    /// The newest `limit` entries of every branch that were written before `before`.
    fn written_page(&self, before: Option<&str>, limit: usize) -> Result<Page> {
        let end = before.map_or(Ok(i64::MAX), |id| self.links(id).map(|(seq, _)| seq))?;
        let mut select = self
            .db
            .prepare_cached("SELECT id, json FROM entries WHERE transcript = ? AND seq < ? ORDER BY seq DESC")?;
        let mut rows = select.query([self.number, end])?;
        let (mut page, mut bytes, mut oldest) = (Page::default(), 0, None);
        while let Some(row) = rows.next()? {
            if page.entries.len() == limit || bytes >= MAX_ENTRY_PAGE_BYTES {
                page.next = oldest;
                break;
            }
            let json: String = row.get(1)?;
            bytes += json.len();
            page.entries.push(RawValue::from_string(json)?);
            oldest = row.get(0)?;
        }
        page.entries.reverse();
        Ok(page)
    }

    pub fn lines_after(&self, after: Sequence) -> Result<Vec<(Sequence, String)>> {
        let mut select =
            self.db.prepare_cached("SELECT seq, json FROM entries WHERE transcript = ? AND seq > ? ORDER BY seq")?;
        let (mut rows, mut lines, mut bytes) = (select.query([self.number, after.0])?, Vec::new(), 0);
        while bytes < LINES_BYTES
            && let Some(row) = rows.next()?
        {
            let (seq, json): (i64, String) = row.try_into()?;
            bytes += json.len();
            lines.push((Sequence(seq), json));
        }
        Ok(lines)
    }

    /// The JSON of every entry of every branch, in the order written.
    pub fn lines(&self) -> impl Iterator<Item = Result<String>> {
        let (mut last, mut batch) = (Sequence::default(), Vec::new().into_iter());
        std::iter::from_fn(move || {
            if batch.len() == 0 {
                match self.lines_after(last) {
                    Ok(lines) => batch = lines.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
            let json;
            (last, json) = batch.next()?;
            Some(Ok(json))
        })
    }
}
