//! Deletes sessions, transcripts and agents, each only once it is in a verified archive.
//!
//! No lock is held while an archive is written. If the session has changed by then, nothing is deleted.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tersely_engine::files::create_private_folder;
use tersely_engine::key::{DEFAULT_AGENT, agent_id};
use tersely_engine::runtime::Clock;
use tersely_engine::session::{Change, Session, Sessions, TurnGuard};
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_store::{Archive, Archives, Row, Store, StoreError};

use crate::home::Home;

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

#[derive(Clone)]
pub struct Deletions {
    sessions: Sessions,
    home: Home,
    clock: Clock,
}

impl Deletions {
    pub(crate) fn new(sessions: Sessions, home: Home, clock: Clock) -> Self {
        Self { sessions, home, clock }
    }

    /// Waits for the running turn, and ends any compaction and the turns behind it.
    pub async fn delete(&self, key: &SessionKey) -> Result<Deleted> {
        let session = self.sessions.get(key).await?;
        let turn = session.between_turns().await?;
        session.abort();
        let delete = || self.delete_session(&session, &turn, |_| true);
        let archives = match delete().await? {
            Some(archives) => archives,
            // What the abort has ended may have noted that in the row.
            None => delete().await?.ok_or(StoreError::Changed)?,
        };
        drop(turn);
        session.store().purge().await?;
        Ok(Deleted { key: key.to_string(), archives: archives.into_iter().map(|archive| archive.path).collect() })
    }

    /// Archives all of an agent's sessions, and removes its store. Its other files stay.
    pub(super) async fn delete_agent(&self, id: &str) -> Result<DeletedAgent> {
        // Elsewhere an odd id stands for the nearest valid one, which is no way to choose what is deleted.
        let id = Some(agent_id(id)).filter(|valid| *valid == id.to_lowercase()).ok_or_else(|| no_agent(id))?;
        if id == DEFAULT_AGENT {
            return Err(EngineError::conflict("the default agent cannot be deleted", "delete its sessions instead"));
        }
        let store = self.sessions.stores().existing(&id).await?.ok_or_else(|| no_agent(&id))?;
        store.settled().await;
        let sessions = [store.positions(false).await?, store.positions(true).await?].concat();
        for session in &sessions {
            self.delete(&SessionKey::parse(&session.key)?).await?;
        }
        // An import can leave transcripts under a key that has no row.
        for earlier in store.earlier_transcripts().await? {
            self.delete_transcript(&id, &*store, earlier.session_id).await?;
        }
        let checked = Instant::now();
        store.settled().await;
        let is_empty = store.session_count().await? == 0 && store.earlier_transcripts().await?.is_empty();
        if !(is_empty && self.sessions.remove_store(&id, checked)?) {
            return Err(EngineError::conflict("the agent is still in use", "stop its clients, and try again"));
        }
        // Left where they are, legacy files would bring the agent back at the next start.
        let (legacy, archive) = (self.home.agent(&id).join("sessions"), self.home.archives(&id));
        if legacy.is_dir() {
            create_private_folder(&archive)?;
            let target = archive.join(format!("sessions-{}", self.clock.now()));
            std::fs::rename(&legacy, target).map_err(EngineError::file("move", legacy))?;
        }
        Ok(DeletedAgent { sessions: sessions.len(), archive, id })
    }

    /// None if the session has changed, or is not `still_wanted` gone. Its entries are left for the purge.
    pub(super) async fn delete_session(
        &self,
        session: &Arc<Session>,
        turn: &TurnGuard,
        still_wanted: impl FnOnce(&Row) -> bool,
    ) -> Result<Option<Vec<Archive>>> {
        let (archived_at, store) = (session.lock().await?.revision(), &**session.store());
        store.settled().await;
        let archives =
            self.archive(session.key().agent(), store, store.transcript_ids(session.key().as_str()).await?).await?;
        let (files, mut locked) = (archives.files().to_vec(), session.lock().await?);
        if !still_wanted(locked.row()) {
            return Ok(None);
        }
        let deleted = async { Ok(locked.commit(Change::Delete { turn, archives, archived_at })?.stored.await?) };
        unless_changed(deleted.await, files)
    }

    /// None if the transcript has changed, or is its key's present one again.
    pub(super) async fn delete_transcript(
        &self,
        agent: &str,
        store: &dyn Store,
        session_id: String,
    ) -> Result<Option<Vec<Archive>>> {
        store.settled().await;
        let archives = self.archive(agent, store, vec![session_id]).await?;
        if archives.holds_row() {
            return Ok(None);
        }
        let files = archives.files().to_vec();
        unless_changed(store.commit(tersely_store::Write::Delete(archives), None).await.map_err(Into::into), files)
    }

    async fn archive(&self, agent: &str, store: &dyn Store, session_ids: Vec<String>) -> Result<Archives> {
        let folder = self.home.archives(agent);
        create_private_folder(&folder)?;
        Ok(store.archive(session_ids, &folder, self.clock.now()).await?)
    }
}

fn unless_changed(deleted: Result<()>, files: Vec<Archive>) -> Result<Option<Vec<Archive>>> {
    match deleted {
        Err(EngineError::Store(StoreError::Changed)) => Ok(None),
        deleted => deleted.map(|()| Some(files)),
    }
}

pub(super) fn no_agent(id: &str) -> EngineError {
    EngineError::invalid(format!("there is no agent {id:?}"), "`tersely agents` lists them")
}
