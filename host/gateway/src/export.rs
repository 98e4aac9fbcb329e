//! Writes sessions out as a file-based OpenClaw keeps them: `sessions.json`, and pi's JSONL.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tersely_formats::files::PiWriter;
use tersely_store::{ListQuery, Reader, Row, StoreError, TranscriptTree};
use tersely_transcript::{Extra, Header, Live};

use crate::home::create_private_folder;
use crate::import::{CLAIM, RESET_STAMP, ROWS_FILE, safe_id, to_openclaw};
use crate::key::agent_id;
use crate::transfer::{Omission, publish};
use crate::{Gateway, GatewayError, Result, SessionKey, private_file};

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

impl Gateway {
    /// Each agent's sessions come from one snapshot. The folder appears once it is complete.
    pub async fn export(self: &Arc<Self>, options: ExportOptions) -> Result<ExportReport> {
        let key = options.key.as_deref().map(SessionKey::parse).transpose()?;
        let only = key.as_ref().map(|key| key.agent().to_owned()).or(options.agent.as_deref().map(agent_id));
        let (_turn, draft) = (self.transfers.begin().await, self.draft_of(&options.path)?);
        let mut report = ExportReport::default();
        for agent in self.home.agents().into_iter().filter(|agent| only.as_ref().is_none_or(|only| only == agent)) {
            let folder = draft.path().join("agents").join(&agent).join("sessions");
            match self.export_agent(&agent, key.clone(), folder).await {
                Ok(more) => {
                    report.sessions += more.sessions;
                    report.transcripts += more.transcripts;
                    report.entries += more.entries;
                    report.failed.extend(more.failed);
                }
                // That is no fault of one store, and would leave files that are cut short.
                Err(error) if error.kind() == crate::ErrorKind::DiskFull => return Err(error),
                Err(error) => report.failed.push(Omission::new(agent, error)),
            }
        }
        if report.sessions == 0 && report.failed.is_empty() {
            return Err(GatewayError::invalid("there is no session to export", "`tersely sessions` lists them"));
        }
        publish(draft, &options.path).await.map(|()| report)
    }

    /// Writes a session's present transcript as pi's JSONL, under this header.
    pub async fn write_transcript(
        &self,
        key: &SessionKey,
        header: Header,
        out: impl Write + Send + 'static,
    ) -> Result<()> {
        self.read_transcript(key, None, move |tree| write_transcript(tree, &header, out)).await
    }

    async fn export_agent(
        self: &Arc<Self>,
        agent: &str,
        key: Option<SessionKey>,
        folder: PathBuf,
    ) -> Result<ExportReport> {
        let (store, gateway, agent) = (self.store(agent)?, self.clone(), agent.to_owned());
        create_private_folder(&folder)?;
        store.settled().await;
        let export = store.read(move |reader| {
            let rows = match key {
                Some(key) => Vec::from_iter(reader.row(key.as_str())?.map(|row| (key.to_string(), row))),
                None => all_rows(reader)?,
            };
            gateway.transfers.expect(rows.len() as u64);
            let (mut report, mut written) = (ExportReport::default(), Extra::new());
            for (key, row) in rows {
                for session_id in reader.transcripts_of(&key)? {
                    match write_file(reader, &key, &row, &session_id, &folder) {
                        Ok(entries) => {
                            report.transcripts += 1;
                            report.entries += u64::from(entries);
                        }
                        Err(StoreError::DiskFull) => return Err(StoreError::DiskFull),
                        Err(error) => {
                            report.failed.push(Omission::new(&agent, format!("{key}, {session_id}: {error}")))
                        }
                    }
                }
                report.sessions += 1;
                written.insert(key, json!(to_openclaw(Row { session_id: safe_id(&row.session_id), ..row })));
                gateway.transfers.advance(1);
            }
            let mut out = create(&folder.join(ROWS_FILE))?;
            serde_json::to_writer_pretty(&mut out, &written).map_err(std::io::Error::from)?;
            Ok(out.flush().map(|()| report)?)
        });
        Ok(export.await?)
    }
}

fn all_rows(reader: &Reader) -> tersely_store::Result<Vec<(String, Row)>> {
    let mut rows = Vec::new();
    for archived in [false, true] {
        rows.extend(reader.list(&ListQuery { archived, limit: usize::MAX, ..ListQuery::default() })?);
    }
    Ok(rows)
}

/// An earlier transcript is named as a reset archive, and says in its header whose it is. Gives the number of entries.
fn write_file(reader: &Reader, key: &str, row: &Row, session_id: &str, folder: &Path) -> tersely_store::Result<u32> {
    let tree = reader.transcript(session_id)?;
    let info = tree.info()?;
    let mut header = Header { id: safe_id(session_id), ..info.header };
    let mut name = format!("{}.jsonl", header.id);
    if session_id != row.session_id {
        let ended = jiff::Timestamp::from_millisecond(row.session_started_at.unwrap_or(row.updated_at));
        name += &format!(".reset.{}", ended.unwrap_or_default().strftime(RESET_STAMP));
        header.extra.insert(CLAIM.into(), json!({ "key": key }));
    }
    write_transcript(&tree, &header, create(&folder.join(name))?).map(|()| info.entries)
}

fn write_transcript(tree: &TranscriptTree, header: &Header, out: impl Write) -> tersely_store::Result<()> {
    let mut writer = PiWriter::new(header, &Live::of(tree, tree.info()?.leaf.as_deref())?, out)?;
    for line in tree.lines() {
        writer.write(&serde_json::from_str(&line?)?)?;
    }
    Ok(writer.finish()?)
}

fn create(path: &Path) -> std::io::Result<impl Write + use<>> {
    private_file().write(true).create_new(true).open(path).map(BufWriter::new)
}
