//! Writes sessions out as a file-based OpenClaw keeps them: `sessions.json`, and pi's JSONL.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tersely_engine::files::{create_private_folder, private_file};
use tersely_engine::key::agent_id;
use tersely_engine::runtime::blocking;
use tersely_engine::session::Stores;
use tersely_engine::{EngineError, ErrorKind, Result, SessionKey};
use tersely_formats::files::PiWriter;
use tersely_store::{Hidden, Row, Sequence, Store, StoreError, TranscriptInfo};
use tersely_transcript::{Extra, Header};

use crate::draft::{draft_of, publish};
use crate::import::{CLAIM, RESET_STAMP, ROWS_FILE, safe_id, to_openclaw};
use crate::queue::Running;
use crate::report::Omission;

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportOptions {
    /// An absolute path on the daemon's machine, for a new or empty folder.
    #[schema(value_type = String)]
    pub path: PathBuf,
    /// Only this agent's sessions.
    pub agent: Option<String>,
    /// Only this session.
    pub key: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ExportReport {
    pub sessions: u32,
    /// With those from before resets.
    pub transcripts: u32,
    pub entries: u64,
    /// Agents whose stores, or some of whose transcripts, could not be read.
    pub failed: Vec<Omission>,
}

pub(crate) async fn export(running: &Running, stores: &Stores, options: ExportOptions) -> Result<ExportReport> {
    let key = options.key.as_deref().map(SessionKey::parse).transpose()?;
    let only = key.as_ref().map(|key| key.agent().to_owned()).or(options.agent.as_deref().map(agent_id));
    let draft = draft_of(&options.path)?;
    let mut report = ExportReport::default();
    for agent in stores.agents().into_iter().filter(|agent| only.as_ref().is_none_or(|only| only == agent)) {
        let folder = draft.path().join("agents").join(&agent).join("sessions");
        match export_agent(running, stores, &agent, key.as_ref(), &folder).await {
            Ok(more) => {
                report.sessions += more.sessions;
                report.transcripts += more.transcripts;
                report.entries += more.entries;
                report.failed.extend(more.failed);
            }
            // That is no fault of one store, and would leave files that are cut short.
            Err(error) if error.kind() == ErrorKind::DiskFull => return Err(error),
            Err(error) => report.failed.push(Omission::new(agent, error)),
        }
    }
    if report.sessions == 0 && report.failed.is_empty() {
        return Err(EngineError::invalid("there is no session to export", "`tersely sessions` lists them"));
    }
    publish(draft, &options.path).await.map(|()| report)
}

async fn export_agent(
    running: &Running,
    stores: &Stores,
    agent: &str,
    key: Option<&SessionKey>,
    folder: &Path,
) -> Result<ExportReport> {
    let store = stores.open(agent).await?;
    create_private_folder(folder)?;
    store.settled().await;
    let keys = match key {
        Some(key) => vec![key.to_string()],
        None => store.keys().await?,
    };
    running.expect(keys.len() as u64);
    let (mut report, mut written) = (ExportReport::default(), Extra::new());
    for key in keys {
        running.advance(1);
        // The row is read last, so a reset in between only adds the transcript that it names.
        let mut session_ids = store.transcript_ids(&key).await?;
        let Some(row) = store.row(&key).await? else { continue };
        session_ids.retain(|id| *id != row.session_id);
        for session_id in session_ids.iter().chain([&row.session_id]) {
            match write_file(&*store, &row, session_id, folder).await {
                Ok(entries) => {
                    report.transcripts += 1;
                    report.entries += u64::from(entries);
                }
                Err(error) if error.kind() == ErrorKind::DiskFull => return Err(error),
                Err(error) => report.failed.push(Omission::new(agent, format!("{key}, {session_id}: {error}"))),
            }
        }
        report.sessions += 1;
        written.insert(key, json!(to_openclaw(Row { session_id: safe_id(&row.session_id), ..row })));
    }
    let path = folder.join(ROWS_FILE);
    blocking(move || {
        let write = |mut out: BufWriter<File>| {
            serde_json::to_writer_pretty(&mut out, &written).map_err(Into::into).and(out.flush())
        };
        create(&path).and_then(write).map(|()| report).map_err(EngineError::file("write", &path))
    })
    .await
}

/// An earlier transcript is named as a reset archive, and says in its header whose it is. Gives the number of entries.
async fn write_file(store: &dyn Store, row: &Row, session_id: &str, folder: &Path) -> Result<u32> {
    let transcript = store.transcript(session_id).await?;
    let mut header = Header { id: safe_id(session_id), ..transcript.header.clone() };
    let mut name = format!("{}.jsonl", header.id);
    if session_id != row.session_id {
        let ended = jiff::Timestamp::from_millisecond(row.lineage.session_started_at.unwrap_or(row.updated_at));
        name += &format!(".reset.{}", ended.unwrap_or_default().strftime(RESET_STAMP));
        header.extra.insert(CLAIM.into(), json!({ "key": transcript.key }));
    }
    let out = create(&folder.join(name)).map_err(StoreError::from)?;
    write_transcript(store, &transcript, &header, out).await.map(|()| transcript.entries)
}

/// Writes a transcript as pi's JSONL, under this header. Entries that it has gained since it was looked up are left out.
pub async fn write_transcript(
    store: &dyn Store,
    transcript: &TranscriptInfo,
    header: &Header,
    out: impl Write + Send + 'static,
) -> Result<()> {
    let session_id = &transcript.header.id;
    let live = store.live(session_id, transcript.leaf.as_deref(), Hidden::Nothing).await?;
    let mut writer = PiWriter::new(header, &live, out).map_err(StoreError::from)?;
    let (mut left, mut last) = (transcript.entries as usize, Sequence::default());
    while left > 0 {
        let mut lines = store.lines_after(session_id, last).await?;
        lines.truncate(left);
        let Some(&(newest, _)) = lines.last() else { break };
        (left, last) = (left - lines.len(), newest);
        writer = blocking(move || {
            let write = |(_, line): &(_, String)| Ok::<_, StoreError>(writer.write(&serde_json::from_str(line)?)?);
            lines.iter().try_for_each(write)?;
            Ok(writer)
        })
        .await?;
    }
    Ok(writer.finish().map_err(StoreError::from)?)
}

fn create(path: &Path) -> std::io::Result<BufWriter<File>> {
    private_file().write(true).create_new(true).open(path).map(BufWriter::new)
}
