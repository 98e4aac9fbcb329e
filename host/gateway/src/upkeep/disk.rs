//! Keeps an agent's database and archive folder within the disk budget, the least lossy way first.
//!
//! Sizes come from the database's pages and the folder's files, and are taken again after each removal.
//! An archive file is removed only if the operator has set `resetArchiveRetention`.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tersely_store::{Archive, Earlier, ListPosition, Reader};

use super::plan::Chosen;
use super::{Action, Limit, Pass, Terms, Verb};
use crate::config::Span;
use crate::{GatewayError, Result, SessionKey};

/// Free pages and WAL below this are left for the next writes to reuse.
const SLACK_BYTES: u64 = 16 << 20;
/// No archive takes this long to write.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// What is in the archive folder.
#[derive(Default)]
pub(super) struct Files {
    /// Of every file, whoever put it there.
    pub bytes: u64,
    /// When each archive was written, its path and its size. Oldest first.
    archives: VecDeque<(i64, PathBuf, u64)>,
    unfinished: Vec<(PathBuf, u64)>,
}

impl Files {
    fn list(folder: &Path) -> Self {
        let mut files = Self::default();
        for file in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let Some(about) = file.metadata().ok().filter(std::fs::Metadata::is_file) else { continue };
            let name = file.file_name().to_string_lossy().into_owned();
            let age = about.modified().ok().and_then(|at| at.elapsed().ok());
            files.bytes += about.len();
            if name.starts_with(Archive::PARTIAL) && age > Some(ABANDONED_AFTER) {
                files.unfinished.push((file.path(), about.len()));
            }
            files.archives.extend(Archive::written_at(&name).map(|at| (at, file.path(), about.len())));
        }
        files.archives.make_contiguous().sort();
        files
    }
}

/// What the budget may move out of the database.
enum Evictable {
    Transcript(Earlier),
    Listed(Chosen),
    Archived(Chosen),
}

impl Pass<'_> {
    /// A large folder is slow to list, so an unasked pass lists it only if a limit applies to it.
    pub(super) async fn archive_files(&self) -> Files {
        let settings = &self.terms.config.session.maintenance;
        if !self.terms.by_hand && settings.max_disk_bytes.0 == 0 && settings.reset_archive_retention.0 == 0 {
            return Files::default();
        }
        let folder = self.terms.gateway.archive_folder(&self.report.agent_id);
        tokio::task::spawn_blocking(move || Files::list(&folder)).await.unwrap_or_default()
    }

    pub(super) async fn limit_disk(&mut self, before: Files) -> Result<()> {
        let terms = self.terms;
        let settings = &terms.config.session.maintenance;
        let (max, retention) = (settings.max_disk_bytes.0, settings.reset_archive_retention);
        let mut files = if self.report.actions.is_empty() { before } else { self.archive_files().await };
        for (path, bytes) in std::mem::take(&mut files.unfinished) {
            files.bytes -= self.remove_file(path, bytes, Limit::Unfinished).await;
        }
        while let Some((_, path, bytes)) = files.archives.pop_front_if(|(at, ..)| retention.has_passed(*at, terms.now))
        {
            files.bytes -= self.remove_file(path, bytes, Limit::ArchiveRetention).await;
        }

        let is_over = |bytes: u64| max > 0 && bytes > max;
        let mut stored = self.store.read(|reader| reader.used_bytes()).await?;
        let on_disk = self.store.bytes();
        if !terms.dry_run && (terms.by_hand || is_over(on_disk + files.bytes) || on_disk > stored + SLACK_BYTES) {
            stored = self.reclaim().await?;
        }
        if is_over(stored + files.bytes) {
            stored = self.evict(stored, &mut files).await?;
            if !terms.dry_run {
                files = self.archive_files().await;
            }
        }
        // Archives go only if that meets the budget: never for sessions that alone exceed it.
        let floor = stored + files.bytes - files.archives.iter().map(|(.., bytes)| bytes).sum::<u64>();
        if retention.0 > 0 && is_over(stored + files.bytes) && !is_over(floor) {
            let target = if floor < settings.high_water() { settings.high_water() } else { max };
            while let Some((_, path, bytes)) = files.archives.pop_front_if(|_| stored + files.bytes > target) {
                files.bytes -= self.remove_file(path, bytes, Limit::DiskBudget).await;
            }
        }

        self.report.bytes_after = files.bytes + if terms.dry_run { stored } else { self.store.bytes() };
        if is_over(stored + files.bytes) {
            let cure = if is_over(floor) { "reset or delete some sessions" } else { "set `resetArchiveRetention`" };
            self.report.warnings.push(format!(
                "over `maxDiskBytes` ({max}): protected and live sessions take {stored} bytes, and the archive folder \
                 {}; raise it, move files out of that folder, or {cure}",
                files.bytes
            ));
        }
        Ok(())
    }

    /// Returns the size of the database. The WAL is left out: a reader can hold it, and no eviction helps then.
    async fn reclaim(&self) -> Result<u64> {
        self.store.reclaim().await?;
        Ok(self.store.read(|reader| reader.used_bytes()).await?)
    }

    /// Moves transcripts to archives until the high-water mark is met. Returns the size of the database.
    async fn evict(&mut self, mut stored: u64, files: &mut Files) -> Result<u64> {
        let (terms, target) = (self.terms.clone(), self.terms.config.session.maintenance.high_water());
        let undone = self.report.actions.iter().filter(|_| terms.dry_run);
        let planned = undone.filter_map(|action| Some((action.key.clone()?, action.action))).collect();
        let candidates = self.store.read(move |reader| evictable(&terms, reader, &planned)).await?;
        let excess = stored + files.bytes - target;
        for candidate in candidates {
            let Some(left @ 1..) = (stored + files.bytes).checked_sub(target) else { break };
            self.advance(excess.saturating_sub(left), excess);
            let (verb, key, outcome) = match &candidate {
                Evictable::Listed(chosen) | Evictable::Archived(chosen) => {
                    (Verb::Delete, chosen.key.as_str(), self.terms.apply(Verb::Delete, chosen).await)
                }
                Evictable::Transcript(Earlier { key, .. }) if self.terms.dry_run => {
                    (Verb::DeleteTranscript, key.as_str(), Ok(Some(Vec::new())))
                }
                Evictable::Transcript(Earlier { key, session_id }) => {
                    let (gateway, agent) = (&self.terms.gateway, &self.report.agent_id);
                    let outcome = gateway.delete_transcript(agent, &self.store, session_id.clone()).await;
                    (Verb::DeleteTranscript, key.as_str(), outcome)
                }
            };
            let Some(archived) = self.note(verb, Limit::DiskBudget, key, outcome) else { continue };
            if matches!(candidate, Evictable::Listed(_)) {
                self.report.after_count = self.report.after_count.saturating_sub(1);
            }
            files.bytes += archived;
            stored = match self.terms.dry_run {
                true => stored.saturating_sub(self.store.read(move |reader| candidate.bytes(reader)).await?),
                false => self.reclaim().await?,
            };
        }
        Ok(stored)
    }

    /// Returns the bytes that were freed.
    async fn remove_file(&mut self, path: PathBuf, bytes: u64, reason: Limit) -> u64 {
        let removed = if self.terms.dry_run { Ok(()) } else { tokio::fs::remove_file(&path).await };
        if let Err(cause) = removed {
            self.fail("a file", &GatewayError::file("remove", path)(cause));
            return 0;
        }
        self.record(Action { action: Verb::RemoveFile, reason, key: None, files: vec![path] });
        bytes
    }
}

impl Evictable {
    fn bytes(&self, reader: &Reader) -> tersely_store::Result<u64> {
        let session_id = match self {
            Self::Transcript(earlier) => Some(earlier.session_id.clone()),
            Self::Listed(one) | Self::Archived(one) => reader.row(one.key.as_str())?.map(|row| row.session_id),
        };
        session_id.map_or(Ok(0), |id| reader.transcript(&id)?.bytes())
    }
}

/// Earlier transcripts, then synthetic sessions idle for a day, then conversations that a limit
/// archived; each oldest first. `planned` is what a dry run would have done by now.
fn evictable(terms: &Terms, reader: &Reader, planned: &HashMap<String, Verb>) -> tersely_store::Result<Vec<Evictable>> {
    let (listed, archived) = (reader.positions(false)?, reader.positions(true)?);
    let free = |at: &ListPosition| Chosen::new(at, Limit::DiskBudget).filter(|one| !terms.is_protected(reader, one));
    let is_idle = |at: &&ListPosition| Span::DAY.has_passed(at.updated_at, terms.now) && !planned.contains_key(&at.key);
    let synthetic = listed.iter().filter(is_idle).filter_map(free).filter(|one| one.key.kind().is_synthetic());

    let by_a_limit = |at: &&ListPosition| {
        let reason = reader.row(&at.key).ok().flatten().and_then(|row| row.archive_reason);
        [Limit::AgeRetention, Limit::ActiveSessionCap].iter().any(|limit| reason == Some(limit.name()))
    };
    let about_to_be = listed.iter().filter(|at| planned.get(&at.key) == Some(&Verb::Archive));
    let archived = archived.iter().filter(by_a_limit).chain(about_to_be).filter_map(free);

    let pinned = listed.iter().filter(|at| at.pinned_at != 0).map(|at| at.key.as_str());
    let spared: HashSet<_> = pinned.chain(terms.active.as_ref().map(SessionKey::as_str)).collect();
    let earlier = reader.earlier_transcripts()?.into_iter().filter(|earlier| !spared.contains(earlier.key.as_str()));
    let earlier = earlier.map(Evictable::Transcript);
    Ok(earlier.chain(synthetic.map(Evictable::Listed)).chain(archived.map(Evictable::Archived)).collect())
}
