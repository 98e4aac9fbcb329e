//! Deletes sessions, transcripts and agents, each only once it is in a verified archive.
//!
//! No lock is held while an archive is written. If the session has changed by then, nothing is deleted.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersely_store::{Archive, Reader, Store, Writer};

use super::no_agent;
use crate::home::create_private_folder;
use crate::key::{DEFAULT_AGENT, agent_id};
use crate::session::Session;
use crate::{Event, Gateway, GatewayError, Result, SessionKey};

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Deleted {
    pub key: String,
    /// One for each of the key's transcripts. `tersely import` brings them back.
    #[schema(value_type = Vec<String>)]
    pub archives: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct DeletedAgent {
    pub id: String,
    pub sessions: usize,
    /// The folder that now holds them.
    #[schema(value_type = String)]
    pub archive: PathBuf,
}

/// Archives whose originals are still in the store. Unless they are kept, dropping this removes them.
#[derive(Default)]
struct Drafts(Vec<Archive>);

impl Drop for Drafts {
    fn drop(&mut self) {
        self.0.iter().for_each(|archive| _ = std::fs::remove_file(&archive.path));
    }
}

impl Drafts {
    /// Gives the files up first: they must outlast any deletion, even one whose commit is in doubt.
    fn redeem(mut self, writer: &Writer) -> tersely_store::Result<Option<Vec<Archive>>> {
        let archives = std::mem::take(&mut self.0);
        if writer.delete(&archives)? {
            return Ok(Some(archives));
        }
        self.0 = archives;
        Ok(None)
    }
}

impl Gateway {
    /// Waits for the running turn, and ends any compaction and the turns behind it.
    pub async fn delete(&self, key: &SessionKey) -> Result<Deleted> {
        let session = self.session(key).await?;
        let turn = self.between_turns(&session).await?;
        session.abort();
        let changed = || GatewayError::conflict("the session changed while it was being archived", "try again");
        let archives = self.delete_session(&session, |_| Ok(true)).await?.ok_or_else(changed)?;
        drop(turn);
        session.store.purge().await?;
        Ok(Deleted { key: key.to_string(), archives: archives.into_iter().map(|archive| archive.path).collect() })
    }

    /// Archives all of an agent's sessions, and removes its store. Its other files stay.
    pub async fn delete_agent(&self, id: &str) -> Result<DeletedAgent> {
        let unknown = || no_agent(id);
        // Elsewhere an odd id stands for the nearest valid one, which is no way to choose what is deleted.
        let id = Some(agent_id(id)).filter(|valid| valid.eq_ignore_ascii_case(id)).ok_or_else(unknown)?;
        if id == DEFAULT_AGENT {
            return Err(GatewayError::conflict("the default agent cannot be deleted", "delete its sessions instead"));
        }
        let _alone = self.upkeep.running.lock().await;
        let store = self.existing_store(&id)?.ok_or_else(unknown)?;
        store.settled().await;
        let sessions = store.read(|reader| Ok([reader.positions(false)?, reader.positions(true)?].concat())).await?;
        for session in &sessions {
            self.delete(&SessionKey::parse(&session.key)?).await?;
        }
        // An import can leave transcripts under a key that has no row.
        for earlier in store.read(|reader| reader.earlier_transcripts()).await? {
            self.delete_transcript(&id, &store, earlier.session_id).await?;
        }
        let checked = std::time::Instant::now();
        store.settled().await;
        let is_empty =
            store.read(|reader| Ok(reader.session_count()? == 0 && reader.earlier_transcripts()?.is_empty()));
        if !(is_empty.await? && self.remove_store(&id, checked)?) {
            return Err(GatewayError::conflict("the agent is still in use", "stop its clients, and try again"));
        }
        // Left where they are, legacy files would bring the agent back at the next start.
        let (legacy, archive) = (self.home.agent(&id).join("sessions"), self.archive_folder(&id));
        if legacy.is_dir() {
            create_private_folder(&archive)?;
            let target = archive.join(format!("sessions-{}", self.now()));
            std::fs::rename(&legacy, target).map_err(GatewayError::file("move", legacy))?;
        }
        Ok(DeletedAgent { sessions: sessions.len(), archive, id })
    }

    /// `None` if the session has changed, or `allowed` says no. Its entries are left for the purge.
    pub(super) async fn delete_session(
        &self,
        session: &Arc<Session>,
        allowed: impl FnOnce(&Reader) -> tersely_store::Result<bool> + Send + 'static,
    ) -> Result<Option<Vec<Archive>>> {
        let key = session.key.to_string();
        let drafts = self.draft(session.key.agent(), &session.store, move |reader| reader.transcripts_of(&key)).await?;
        let deleted =
            session.bypass(move |writer| if allowed(writer)? { drafts.redeem(writer) } else { Ok(None) }).await?;
        if deleted.is_some() {
            session.end_era();
            self.emit(Event::SessionDeleted { key: session.key.to_string() });
        }
        Ok(deleted)
    }

    /// `None` if the transcript has changed, or is its key's present one again.
    pub(super) async fn delete_transcript(
        &self,
        agent: &str,
        store: &Store,
        id: String,
    ) -> Result<Option<Vec<Archive>>> {
        let if_earlier = |reader: &Reader| {
            let row = reader.row(&reader.transcript(&id)?.info()?.key)?;
            Ok(row.is_none_or(|row| row.session_id != id).then_some(id).into_iter().collect())
        };
        let drafts = self.draft(agent, store, if_earlier).await?;
        Ok(store.write(move |writer| drafts.redeem(writer)).await?.filter(|archives| !archives.is_empty()))
    }

    pub(super) fn archive_folder(&self, agent: &str) -> PathBuf {
        self.home.agent(agent).join("archive")
    }

    async fn draft(
        &self,
        agent: &str,
        store: &Store,
        session_ids: impl FnOnce(&Reader) -> tersely_store::Result<Vec<String>> + Send + 'static,
    ) -> Result<Drafts> {
        let (folder, now) = (self.archive_folder(agent), self.now());
        create_private_folder(&folder)?;
        store.settled().await;
        let written = store.read(move |reader| {
            let mut drafts = Drafts::default();
            for session_id in session_ids(reader)? {
                drafts.0.push(reader.archive(&session_id, &folder, now)?);
            }
            Ok(drafts)
        });
        Ok(written.await?)
    }
}
