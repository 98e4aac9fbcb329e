use std::sync::Arc;

use tersely_engine::session::{Branch, Change, RowEdit, Session, SessionPatch};
use tersely_engine::{Engine, EngineError, ErrorKind, Event, SessionKey};
use tersely_store::StoreError;
use tersely_transcript::{Entry, Message};

use crate::engine;

async fn session(engine: &Engine, key: &str) -> Arc<Session> {
    engine.sessions.slot(&SessionKey::parse(key).unwrap()).await.unwrap()
}

fn say(text: &str, edits: Vec<RowEdit>) -> Change<'static> {
    Change::Append { entries: vec![Entry::unnumbered(Message::user(text))], edits }
}

async fn commit(session: &Arc<Session>, change: Change<'_>) -> tersely_engine::Result<()> {
    session.lock_or_new().await?.finish(change).await.map(drop)
}

/// Fails unless memory and the store agree. Gives the leaf and the size of the context.
async fn agreed(session: &Arc<Session>) -> Option<(String, Option<u32>)> {
    let locked = session.lock_or_new().await.unwrap();
    let stored = locked.settled_store().await.session(session.key().as_str()).await.unwrap();
    assert_eq!(stored.is_some(), locked.exists());
    let stored = stored?;
    assert_eq!((&stored.row, stored.leaf.as_ref()), (locked.row(), locked.leaf()));
    Some((stored.leaf.unwrap_or_default(), stored.row.usage.context_tokens))
}

#[tokio::test]
async fn a_session_exists_from_its_first_commit_which_is_announced_once() {
    let engine = engine();
    let (session, mut events) = (session(&engine, "a").await, engine.events.subscribe());
    assert_eq!(agreed(&session).await, None);

    commit(&session, say("Hello.", vec![RowEdit::ContextGrew(7)])).await.unwrap();
    assert_eq!(agreed(&session).await, Some(("m1".into(), Some(7))));
    assert!(matches!(events.try_recv(), Ok(Event::SessionChanged { appended: 1, .. })));
    assert!(events.try_recv().is_err());
}

#[tokio::test]
async fn a_change_that_is_refused_or_cannot_be_stored_leaves_nothing() {
    let engine = engine();
    let session = session(&engine, "a").await;
    commit(&session, say("Hello.", Vec::new())).await.unwrap();
    let mut events = engine.events.subscribe();

    let contradiction = SessionPatch { archived: Some(true), pinned: Some(true), ..SessionPatch::default() };
    let mut orphan = Entry::new(Message::user("Lost."));
    orphan.parent_id = Some("nowhere".into());
    let grew = || RowEdit::ContextGrew(7);
    for (change, kind) in [
        (say("More.", vec![grew(), RowEdit::Patch(contradiction.into())]), ErrorKind::Conflict),
        (Change::Create { row: Box::default(), parent: None, entries: Vec::new() }, ErrorKind::Conflict),
        (
            Change::Graft { leaf: Some(orphan.id.clone()), entries: vec![orphan.into()], edits: vec![grew()] },
            ErrorKind::Storage,
        ),
    ] {
        assert_eq!(commit(&session, change).await.unwrap_err().kind(), kind);
        assert_eq!(agreed(&session).await, Some(("m1".into(), None)));
        assert!(events.try_recv().is_err());
    }
}

#[tokio::test]
async fn only_its_client_adds_to_a_clients_history() {
    let engine = engine();
    let session = session(&engine, "proxy:p:a").await;
    assert_eq!(commit(&session, say("Hello.", Vec::new())).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(agreed(&session).await, None);
}

#[tokio::test]
async fn a_branch_cannot_write_after_a_reset_or_a_deletion() {
    let (engine, folder) = (engine(), tempfile::tempdir().unwrap());
    for deletes in [false, true] {
        let session = session(&engine, &format!("deletes-{deletes}")).await;
        commit(&session, say("Hello.", Vec::new())).await.unwrap();
        let (turn, locked) = (session.between_turns().await.unwrap(), session.lock().await.unwrap());
        let (branch, archived_at) = (Branch::current(&locked), locked.revision());
        let archives = session.store().archive(vec![locked.row().session_id.clone()], folder.path(), 0).await.unwrap();
        let change = match deletes {
            true => Change::Delete { turn: &turn, archives, archived_at },
            false => Change::Reset { turn: &turn, row: Box::default(), entries: Vec::new() },
        };
        locked.finish(change).await.unwrap();

        let late = branch.add(vec![Entry::unnumbered(Message::user("Late."))], Vec::new()).await;
        assert!(matches!(late, Err(EngineError::Aborted)));
        assert_eq!(agreed(&session).await, (!deletes).then(Default::default));
    }
}

#[tokio::test]
async fn a_session_that_changed_after_it_was_archived_is_not_deleted() {
    let (engine, folder) = (engine(), tempfile::tempdir().unwrap());
    let session = session(&engine, "a").await;
    commit(&session, say("Hello.", Vec::new())).await.unwrap();
    let (turn, locked) = (session.between_turns().await.unwrap(), session.lock().await.unwrap());
    let archives = session.store().archive(vec![locked.row().session_id.clone()], folder.path(), 0).await.unwrap();
    let archived_at = locked.revision();
    locked.finish(say("One more thing.", Vec::new())).await.unwrap();

    let deleted = commit(&session, Change::Delete { turn: &turn, archives, archived_at }).await;
    assert!(matches!(deleted, Err(EngineError::Store(StoreError::Changed))));
    assert_eq!(agreed(&session).await, Some(("m2".into(), None)));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
