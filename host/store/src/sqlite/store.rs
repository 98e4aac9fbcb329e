//! [`Store`] on SQLite: each read is one snapshot, and each write one job for the writer.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tersely_transcript::{Entry, EntryId, Live, Tree};

use super::database::SqliteStore;
use super::entries::TranscriptTree;
use crate::archive::Archives;
use crate::error::Result;
use crate::query::{
    EarlierTranscript, Filing, Hidden, Hit, ListPosition, ListQuery, LoggedRun, Page, PageEnd, SearchScope, Sequence,
    StoredCompaction, StoredSession, TranscriptInfo,
};
use crate::row::Row;
use crate::store::Store;
use crate::write::{ImportBatch, OnCommit, Pending, RunEnd, Write};

impl SqliteStore {
    async fn read_tree<T: Send + 'static>(
        &self,
        session_id: &str,
        work: impl FnOnce(&TranscriptTree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let session_id = session_id.to_owned();
        self.read(move |reader| work(&reader.transcript(&session_id)?)).await
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn commit(&self, write: Write, on_commit: Option<OnCommit>) -> Pending<()> {
        let announce = |row| {
            if let Some(on_commit) = on_commit {
                on_commit(row);
            }
        };
        self.write_then(|writer| writer.apply(write), announce)
    }

    async fn settled(&self) {
        self.wait_for_writes().await;
    }

    fn failed_writes(&self) -> u64 {
        self.failures()
    }

    async fn session(&self, key: &str) -> Result<Option<StoredSession>> {
        let key = key.to_owned();
        self.read(move |reader| reader.session(&key)).await
    }

    async fn row(&self, key: &str) -> Result<Option<Row>> {
        let key = key.to_owned();
        self.read(move |reader| reader.row(&key)).await
    }

    async fn list(&self, query: ListQuery) -> Result<Vec<(String, Row)>> {
        self.read(move |reader| reader.list(&query)).await
    }

    async fn keys(&self) -> Result<Vec<String>> {
        self.read(|reader| reader.keys()).await
    }

    async fn positions(&self, archived: bool) -> Result<Vec<ListPosition>> {
        self.read(move |reader| reader.positions(archived)).await
    }

    async fn filings(&self) -> Result<HashMap<String, Filing>> {
        self.read(|reader| reader.filings()).await
    }

    async fn session_count(&self) -> Result<u32> {
        self.read(|reader| reader.session_count()).await
    }

    async fn transcript(&self, session_id: &str) -> Result<TranscriptInfo> {
        self.read_tree(session_id, |tree| tree.info()).await
    }

    async fn transcript_of(&self, key: &str, session_id: Option<&str>) -> Result<Option<TranscriptInfo>> {
        let (key, session_id) = (key.to_owned(), session_id.map(str::to_owned));
        self.read(move |reader| reader.transcript_of(&key, session_id)?.map(|tree| tree.info()).transpose()).await
    }

    async fn transcript_ids(&self, key: &str) -> Result<Vec<String>> {
        let key = key.to_owned();
        self.read(move |reader| reader.transcripts_of(&key)).await
    }

    async fn earlier_transcripts(&self) -> Result<Vec<EarlierTranscript>> {
        self.read(|reader| reader.earlier_transcripts()).await
    }

    async fn entries(&self, session_id: &str, ids: &[EntryId]) -> Result<Vec<Arc<Entry>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let ids = ids.to_vec();
        self.read_tree(session_id, move |tree| ids.iter().filter_map(|id| tree.entry(id).transpose()).collect()).await
    }

    async fn contains(&self, session_id: &str, id: &str) -> Result<bool> {
        let id = id.to_owned();
        self.read_tree(session_id, move |tree| tree.contains(&id)).await
    }

    async fn sequence(&self, session_id: &str, id: &str) -> Result<Sequence> {
        let id = id.to_owned();
        self.read_tree(session_id, move |tree| Ok(Sequence(tree.links(&id)?.0))).await
    }

    async fn children(&self, session_id: &str, parent: Option<&str>, limit: u32) -> Result<Vec<Arc<Entry>>> {
        let parent = parent.map(str::to_owned);
        self.read_tree(session_id, move |tree| tree.children(parent.as_deref(), limit)).await
    }

    async fn entries_of_request(&self, session_id: &str, idempotency_key: &str) -> Result<Vec<Arc<Entry>>> {
        let key = idempotency_key.to_owned();
        self.read_tree(session_id, move |tree| tree.of_request(&key)).await
    }

    async fn compactions(&self, session_id: &str, limit: u32) -> Result<Vec<StoredCompaction>> {
        self.read_tree(session_id, move |tree| tree.compactions(limit)).await
    }

    async fn page(&self, key: &str, session_id: Option<&str>, end: PageEnd, limit: usize) -> Result<Option<Page>> {
        let (key, session_id) = (key.to_owned(), session_id.map(str::to_owned));
        self.read(move |reader| reader.transcript_of(&key, session_id)?.map(|tree| tree.page(end, limit)).transpose())
            .await
    }

    async fn lines_after(&self, session_id: &str, after: Sequence) -> Result<Vec<(Sequence, String)>> {
        self.read_tree(session_id, move |tree| tree.lines_after(after)).await
    }

    async fn search(&self, query: &str, scope: SearchScope, limit: usize) -> Result<Vec<Hit>> {
        self.find(query, scope, limit).await
    }

    async fn live(&self, session_id: &str, tip: Option<&str>, hidden: Hidden) -> Result<Live> {
        let tip = tip.map(str::to_owned);
        self.read_tree(session_id, move |tree| Live::of(&tree.without(&hidden)?, tip.as_deref())).await
    }

    async fn whole_branch(
        &self,
        session_id: &str,
        tip: &str,
        hidden: Hidden,
        max_tokens: u32,
    ) -> Result<Option<Vec<Arc<Entry>>>> {
        let tip = tip.to_owned();
        self.read_tree(session_id, move |tree| tree.without(&hidden)?.whole_branch(&tip, max_tokens)).await
    }

    async fn branch_since(
        &self,
        session_id: &str,
        tip: &str,
        other: Option<&str>,
        max_tokens: u32,
    ) -> Result<Vec<Arc<Entry>>> {
        let (tip, other) = (tip.to_owned(), other.map(str::to_owned));
        self.read_tree(session_id, move |tree| tree.abandoned(&tip, other.as_deref(), max_tokens)).await
    }

    async fn originals(&self, session_id: &str, tips: &[EntryId], ids: &[EntryId]) -> Result<Vec<Arc<Entry>>> {
        let (tips, ids) = (tips.to_vec(), ids.to_vec());
        self.read_tree(session_id, move |tree| tree.originals(&tips, &ids)).await
    }

    async fn branch_ends(&self, session_id: &str, limit: u32) -> Result<Vec<Arc<Entry>>> {
        self.read_tree(session_id, move |tree| tree.ends(limit)).await
    }

    async fn newest_below(&self, session_id: &str, id: &str) -> Result<EntryId> {
        let id = id.to_owned();
        self.read_tree(session_id, move |tree| tree.descend(id, usize::MAX)).await
    }

    async fn start_run(&self, job: &str, id: &str, now: i64) -> Result<LoggedRun> {
        let (job, id) = (job.to_owned(), id.to_owned());
        self.write(move |writer| writer.start_run(&job, &id, now)).await
    }

    async fn end_run(&self, job: &str, end: RunEnd, keep: u32) -> Result<Option<LoggedRun>> {
        let job = job.to_owned();
        let write = self.write(move |writer| {
            let run = writer.end_run(&job, &end.id, end.status, end.summary.as_deref(), end.now)?;
            writer.trim_runs(&job, keep).map(|()| run)
        });
        write.await
    }

    async fn runs(&self, job: &str, limit: u32) -> Result<Vec<LoggedRun>> {
        let job = job.to_owned();
        self.read(move |reader| reader.runs(&job, limit)).await
    }

    async fn expire_runs(&self, now: i64, patience: i64) -> Result<()> {
        self.write(move |writer| writer.expire_runs(now, patience)).await
    }

    fn import_batch(&self, batch: ImportBatch) -> Pending<usize> {
        self.write(|writer| writer.import_batch(batch))
    }

    async fn discard_staged(&self) -> Result<()> {
        self.write(|writer| writer.discard_staged()).await?;
        self.purge_deleted().await
    }

    async fn legacy_files(&self) -> Result<HashMap<String, i64>> {
        self.read(|reader| reader.legacy_files()).await
    }

    async fn note_legacy_files(&self, sizes: HashMap<String, i64>) -> Result<()> {
        self.write(move |writer| sizes.iter().try_for_each(|(name, &bytes)| writer.note_legacy_file(name, bytes))).await
    }

    async fn archive(&self, session_ids: Vec<String>, folder: &Path, now: i64) -> Result<Archives> {
        let folder = folder.to_owned();
        let written = self.read(move |reader| {
            let mut archives = Archives::default();
            for session_id in session_ids {
                archives.0.push(reader.archive(&session_id, &folder, now)?);
            }
            Ok(archives)
        });
        written.await
    }

    async fn copy_to(&self, file: &Path) -> Result<u32> {
        let file = file.to_owned();
        self.read(move |reader| reader.copy_to(&file).and(reader.session_count())).await
    }

    async fn index(&self) -> Result<()> {
        self.catch_up_index().await
    }

    async fn purge(&self) -> Result<()> {
        self.purge_deleted().await
    }

    async fn reclaim(&self) -> Result<()> {
        self.shrink().await
    }

    fn quiet_for(&self) -> Duration {
        self.since_last_write()
    }

    fn bytes_on_disk(&self) -> u64 {
        self.file_bytes()
    }

    async fn used_bytes(&self) -> Result<u64> {
        self.read(|reader| reader.used_bytes()).await
    }

    async fn transcript_bytes(&self, session_id: &str) -> Result<u64> {
        self.read_tree(session_id, |tree| tree.bytes()).await
    }
}
