//! Keeps an agent's database and archive folder within the disk budget, the least lossy way first.
//!
//! Sizes come from the database's pages and the folder's files, and are taken again after each removal.
//! An archive file is removed only if the operator has set `resetArchiveRetention`.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use tersely_engine::settings::Span;
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_store::{Archive, EarlierTranscript, ListPosition, Store};

use super::pass::{Pass, Policy};
use super::plan::Chosen;
use super::report::{Action, Limit, Verb};
use crate::tuning::{ABANDONED_AFTER, SLACK_BYTES};

/// What is in the archive folder.
#[derive(Default)]
pub(super) struct ArchiveFiles {
    /// Of every file, whoever put it there.
    pub bytes: u64,
    /// When each archive was written, its path and its size. Oldest first.
    archives: VecDeque<(i64, PathBuf, u64)>,
    unfinished: Vec<(PathBuf, u64)>,
}

impl ArchiveFiles {
    /// A large folder is slow to list, so an unasked pass lists it only if a limit applies to it.
    pub async fn of(folder: &Path, policy: &Policy) -> Self {
        let (settings, folder) = (&policy.config.session.maintenance, folder.to_owned());
        if !policy.by_hand && settings.max_disk_bytes.0 == 0 && settings.reset_archive_retention.0 == 0 {
            return Self::default();
        }
        tokio::task::spawn_blocking(move || Self::list(&folder)).await.unwrap_or_default()
    }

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
    Transcript(EarlierTranscript),
    Listed(Chosen),
    Archived(Chosen),
}

pub(super) async fn limit_disk(pass: &mut Pass<'_>, folder: &Path, before: ArchiveFiles) -> Result<()> {
    let policy = pass.policy;
    let settings = &policy.config.session.maintenance;
    let (max, retention) = (settings.max_disk_bytes.0, settings.reset_archive_retention);
    let mut files = if pass.report.actions.is_empty() { before } else { ArchiveFiles::of(folder, policy).await };
    for (path, bytes) in std::mem::take(&mut files.unfinished) {
        files.bytes -= remove_file(pass, path, bytes, Limit::Unfinished).await;
    }
    while let Some((_, path, bytes)) = files.archives.pop_front_if(|(at, ..)| retention.has_passed(*at, policy.now)) {
        files.bytes -= remove_file(pass, path, bytes, Limit::ArchiveRetention).await;
    }

    let is_over = |bytes: u64| max > 0 && bytes > max;
    let mut stored = pass.store.used_bytes().await?;
    let on_disk = pass.store.bytes_on_disk();
    if !policy.dry_run && (policy.by_hand || is_over(on_disk + files.bytes) || on_disk > stored + SLACK_BYTES) {
        stored = reclaim(&*pass.store).await?;
    }
    if is_over(stored + files.bytes) {
        stored = evict(pass, stored, &mut files).await?;
        if !policy.dry_run {
            files = ArchiveFiles::of(folder, policy).await;
        }
    }
    // Archives go only if that meets the budget: never for sessions that alone exceed it.
    let floor = stored + files.bytes - files.archives.iter().map(|(.., bytes)| bytes).sum::<u64>();
    if retention.0 > 0 && is_over(stored + files.bytes) && !is_over(floor) {
        let target = if floor < settings.high_water() { settings.high_water() } else { max };
        while let Some((_, path, bytes)) = files.archives.pop_front_if(|_| stored + files.bytes > target) {
            files.bytes -= remove_file(pass, path, bytes, Limit::DiskBudget).await;
        }
    }

    pass.report.bytes_after = files.bytes + if policy.dry_run { stored } else { pass.store.bytes_on_disk() };
    if is_over(stored + files.bytes) {
        let cure = if is_over(floor) { "reset or delete some sessions" } else { "set `resetArchiveRetention`" };
        pass.report.warnings.push(format!(
            "over `maxDiskBytes` ({max}): protected and live sessions take {stored} bytes, and the archive folder \
                 {}; raise it, move files out of that folder, or {cure}",
            files.bytes
        ));
    }
    Ok(())
}

/// Returns the size of the database. The WAL is left out: a reader can hold it, and no eviction helps then.
async fn reclaim(store: &dyn Store) -> Result<u64> {
    store.reclaim().await?;
    Ok(store.used_bytes().await?)
}

/// Moves transcripts to archives until the high-water mark is met. Returns the size of the database.
async fn evict(pass: &mut Pass<'_>, mut stored: u64, files: &mut ArchiveFiles) -> Result<u64> {
    let (policy, target) = (pass.policy, pass.policy.config.session.maintenance.high_water());
    let undone = pass.report.actions.iter().filter(|_| policy.dry_run);
    let planned = undone.filter_map(|action| Some((action.key.clone()?, action.action))).collect();
    let candidates = evictable(pass, &planned).await?;
    let excess = stored + files.bytes - target;
    for candidate in candidates {
        let Some(left @ 1..) = (stored + files.bytes).checked_sub(target) else { break };
        pass.advance(excess.saturating_sub(left), excess);
        let (verb, key, outcome) = match &candidate {
            Evictable::Listed(chosen) | Evictable::Archived(chosen) => {
                (Verb::Delete, chosen.key.as_str(), pass.apply(Verb::Delete, chosen).await)
            }
            Evictable::Transcript(EarlierTranscript { key, .. }) if pass.policy.dry_run => {
                (Verb::DeleteTranscript, key.as_str(), Ok(Some(Vec::new())))
            }
            Evictable::Transcript(EarlierTranscript { key, session_id }) => {
                let outcome =
                    pass.deletions.delete_transcript(&pass.report.agent_id, &*pass.store, session_id.clone()).await;
                (Verb::DeleteTranscript, key.as_str(), outcome)
            }
        };
        let Some(archived) = pass.note(verb, Limit::DiskBudget, key, outcome) else { continue };
        if matches!(candidate, Evictable::Listed(_)) {
            pass.report.after_count = pass.report.after_count.saturating_sub(1);
        }
        files.bytes += archived;
        stored = match pass.policy.dry_run {
            true => stored.saturating_sub(candidate.bytes(&*pass.store).await?),
            false => reclaim(&*pass.store).await?,
        };
    }
    Ok(stored)
}

/// Returns the bytes that were freed.
async fn remove_file(pass: &mut Pass<'_>, path: PathBuf, bytes: u64, reason: Limit) -> u64 {
    let removed = if pass.policy.dry_run { Ok(()) } else { tokio::fs::remove_file(&path).await };
    if let Err(cause) = removed {
        pass.fail("a file", &EngineError::file("remove", path)(cause));
        return 0;
    }
    pass.record(Action { action: Verb::RemoveFile, reason, key: None, files: vec![path] });
    bytes
}

impl Evictable {
    async fn bytes(&self, store: &dyn Store) -> Result<u64> {
        let session_id = match self {
            Self::Transcript(earlier) => Some(earlier.session_id.clone()),
            Self::Listed(one) | Self::Archived(one) => store.row(one.key.as_str()).await?.map(|row| row.session_id),
        };
        let Some(session_id) = session_id else { return Ok(0) };
        Ok(store.transcript_bytes(&session_id).await?)
    }
}

/// Earlier transcripts, then synthetic sessions idle for a day, then conversations that a limit
/// archived; each oldest first. `planned` is what a dry run would have done by now.
async fn evictable(pass: &Pass<'_>, planned: &HashMap<String, Verb>) -> Result<Vec<Evictable>> {
    let (listed, archived) = (pass.store.positions(false).await?, pass.store.positions(true).await?);
    let (filings, earlier) = (pass.store.filings().await?, pass.store.earlier_transcripts().await?);
    let free = |at: &ListPosition| Chosen::new(at, Limit::DiskBudget).filter(|one| !pass.is_protected(&filings, one));
    let is_idle =
        |at: &&ListPosition| Span::DAY.has_passed(at.updated_at, pass.policy.now) && !planned.contains_key(&at.key);
    let synthetic = listed.iter().filter(is_idle).filter_map(free).filter(|one| one.key.kind().is_synthetic());

    let by_a_limit = |at: &&ListPosition| {
        let reason = filings.get(&at.key).and_then(|filing| filing.archive_reason.clone());
        [Limit::AgeRetention, Limit::ActiveSessionCap].iter().any(|limit| reason == Some(limit.name()))
    };
    let about_to_be = listed.iter().filter(|at| planned.get(&at.key) == Some(&Verb::Archive));
    let archived = archived.iter().filter(by_a_limit).chain(about_to_be).filter_map(free);

    let pinned = listed.iter().filter(|at| at.pinned_at != 0).map(|at| at.key.as_str());
    let spared: HashSet<_> = pinned.chain(pass.policy.active.as_ref().map(SessionKey::as_str)).collect();
    let earlier = earlier.into_iter().filter(|earlier| !spared.contains(earlier.key.as_str()));
    let earlier = earlier.map(Evictable::Transcript);
    Ok(earlier.chain(synthetic.map(Evictable::Listed)).chain(archived.map(Evictable::Archived)).collect())
}
