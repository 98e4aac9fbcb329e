//! Reads a transcript's branches. A parent is always written before its child, so `seq` orders a walk.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rusqlite::{OptionalExtension, params};
use tersely_transcript::{Entry, EntryId, Tree};

use super::connection::Reader;
use super::entries::TranscriptTree;
use crate::error::{Result, StoreError};
use crate::query::Hidden;
use crate::write::PARENT_ENTRY;

const MAX_ANCESTORS: usize = 1000;

impl TranscriptTree<'_> {
    pub fn without<'b>(&'b self, hidden: &'b Hidden) -> Result<TranscriptTree<'b>> {
        Ok(match hidden {
            Hidden::Nothing => *self,
            Hidden::These(ids) => TranscriptTree { hidden: ids, ..*self },
            Hidden::WrittenFrom(id) => TranscriptTree { horizon: self.links(id)?.0, ..*self },
        })
    }

    /// The entry that many steps below `id`, or the end of its branch, taking the newest way at each fork.
    pub fn descend(&self, mut id: EntryId, steps: usize) -> Result<EntryId> {
        let mut select = self.db.prepare_cached(
            "SELECT id FROM entries INDEXED BY entries_by_parent
             WHERE transcript = ? AND parent_id = ? AND NOT side AND json ->> 'type' <> 'leaf' ORDER BY seq DESC",
        )?;
        for _ in 0..steps {
            let Some(child) = select.query_row(params![self.number, id], |row| row.get(0)).optional()? else { break };
            id = child;
        }
        Ok(id)
    }

    pub fn require(&self, id: &str) -> Result<Arc<Entry>> {
        self.entry(id)?.ok_or_else(|| StoreError::NoEntry(id.into()))
    }

    /// The branch that ends at `tip`, and then each that it goes on from in an earlier transcript,
    /// as far as those are still in the store.
    pub(crate) fn line(&self, tip: &str) -> Result<Vec<(Self, EntryId)>> {
        let (mut line, mut header) = (vec![(*self, tip.to_owned())], self.info()?.header);
        while line.len() <= MAX_ANCESTORS
            && let Some(tip) = header.extra.get(PARENT_ENTRY).and_then(|id| id.as_str()).map(str::to_owned)
            && let Some(Ok(parent)) = header.parent_session.map(|id| Reader { db: self.db }.transcript(&id))
            && parent.contains(&tip)?
        {
            header = parent.info()?.header;
            line.push((parent, tip));
        }
        Ok(line)
    }

    /// Those of `ids` that lead to any of `tips`, in this transcript or in those that it goes on from.
    pub fn originals(&self, tips: &[EntryId], ids: &[EntryId]) -> Result<Vec<Arc<Entry>>> {
        let mut found = HashMap::new();
        let lines = tips.iter().map(|tip| self.line(tip)).collect::<Result<Vec<_>>>()?;
        for (tree, tip) in lines.into_iter().flatten() {
            let missing: Vec<_> = ids.iter().filter(|&id| !found.contains_key(id)).cloned().collect();
            for id in tree.on_branch(&tip, &missing)? {
                found.insert(id.clone(), tree.require(&id)?);
            }
        }
        Ok(ids.iter().filter_map(|id| found.get(id).cloned()).collect())
    }

    /// The last entries of the newest `limit` branches, newest first.
    pub fn ends(&self, limit: u32) -> Result<Vec<Arc<Entry>>> {
        // A branch can end only just before a jump or at the newest entry, so the rest is not read.
        let sql = "WITH stops (at) AS (
                       SELECT seq FROM entries INDEXED BY jumps WHERE transcript = ?1 AND jump UNION ALL VALUES (?3)
                   )
                   SELECT json FROM entries AS tip WHERE seq IN (
                       SELECT (
                           SELECT seq FROM entries INDEXED BY entries_in_order
                           WHERE transcript = ?1 AND seq < at AND NOT side ORDER BY seq DESC LIMIT 1
                       ) FROM stops
                   ) AND NOT EXISTS (
                       SELECT 1 FROM entries INDEXED BY entries_by_parent
                       WHERE transcript = ?1 AND parent_id = tip.id AND NOT side
                   ) ORDER BY seq DESC LIMIT ?2";
        self.select(sql, params![self.number, limit, i64::MAX])
    }

    /// The entries up to `tip` and all that is anchored at them, as a tree of its own, in the order
    /// written. `None` if they hold more than `max_tokens`.
    pub fn whole_branch(&self, tip: &str, max_tokens: u32) -> Result<Option<Vec<Arc<Entry>>>> {
        let (mut entries, mut chain) = (BTreeMap::new(), HashSet::new());
        let (mut room, mut next) = (max_tokens, Some(tip.to_owned()));
        while let Some(id) = next {
            let entry = self.require(&id)?;
            let Some(left) = room.checked_sub(entry.tokens()) else { return Ok(None) };
            (room, next) = (left, entry.parent_id.clone());
            entries.insert(self.links(&id)?.0, entry);
            chain.insert(id.clone());
            for other in self.anchored(&id)?.into_iter().filter(|other| !chain.contains(&other.id)) {
                entries.insert(self.links(&other.id)?.0, Arc::new(Arc::unwrap_or_clone(other).beside(&id)));
            }
        }
        Ok(Some(entries.into_values().collect()))
    }

    /// The newest entries, within `max_tokens`, that lead to `from` and not to `to`. Oldest first.
    pub fn abandoned(&self, from: &str, to: Option<&str>, max_tokens: u32) -> Result<Vec<Arc<Entry>>> {
        let (mut entries, mut tokens) = (Vec::new(), 0_u32);
        let (mut left, mut kept) = (Some(from.to_owned()), to.map(str::to_owned));
        while let Some(id) = left.as_ref().filter(|_| left != kept && tokens < max_tokens) {
            let (seq, parent) = self.links(id)?;
            match kept.as_deref().map(|id| self.links(id)).transpose()? {
                Some((other, its_parent)) if other > seq => kept = its_parent,
                _ => {
                    let entry = self.require(id)?;
                    (tokens, left) = (tokens.saturating_add(entry.tokens()), parent);
                    entries.push(entry);
                }
            }
        }
        entries.reverse();
        Ok(entries)
    }
}
