mod branches;

use std::path::Path;
use std::sync::Arc;

use tersely_store::{
    Hidden, ListPosition, ListQuery, Marks, NewTranscript, PageEnd, Pending, Row, SearchScope, SessionWrite,
    SqliteStore, Store, StoreError, Write,
};
use tersely_transcript::{Entry, Header, Message};

fn entry(id: &str, parent: Option<&str>, text: &str) -> Arc<Entry> {
    let mut entry = Entry::with_id(id.into(), String::new(), Message::user(text));
    entry.parent_id = parent.map(str::to_owned);
    Arc::new(entry)
}

fn chain(texts: &[&str]) -> Vec<Arc<Entry>> {
    let id = |at: usize| format!("e{at}");
    texts.iter().enumerate().map(|(at, text)| entry(&id(at), at.checked_sub(1).map(id).as_deref(), text)).collect()
}

fn append(store: &dyn Store, key: &str, entries: Vec<Arc<Entry>>, leaf: &str) -> Pending<()> {
    let row = Row { session_id: key.into(), ..Row::default() };
    let write = SessionWrite { key: key.into(), row, new_transcript: None, entries, leaf: Some(leaf.into()) };
    store.commit(Write::Session(write.into()), None)
}

/// The key doubles as the session id.
async fn add_session(store: &dyn Store, key: &str, row: Row, entries: Vec<Arc<Entry>>) {
    let write = SessionWrite {
        key: key.into(),
        row: Row { session_id: key.into(), ..row },
        new_transcript: Some(NewTranscript { header: Header::new(key), last_number: 0 }),
        leaf: entries.last().map(|last| last.id.clone()),
        entries,
    };
    store.commit(Write::Session(write.into()), None).await.unwrap();
}

fn open_error(path: &Path) -> StoreError {
    match SqliteStore::open(path) {
        Err(StoreError::Open { cause, .. }) => *cause,
        other => panic!("{:?}", other.err()),
    }
}

#[tokio::test]
async fn entries_and_unknown_row_fields_come_back_after_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.sqlite");
    let entries = chain(&["one", "nul \0 and \u{2028}", "three"]);
    let row: Row = serde_json::from_str(r#"{"updatedAt":1,"skillsSnapshot":{"a":[1]}}"#).unwrap();
    add_session(&SqliteStore::open(&path).unwrap(), "k", row.clone(), entries.clone()).await;

    let read = SqliteStore::open(&path).unwrap();
    assert_eq!(read.live("k", Some("e2"), Hidden::Nothing).await.unwrap().tail, entries);
    assert_eq!(read.row("k").await.unwrap().unwrap().extra, row.extra);
}

#[test]
fn a_row_is_one_flat_object() {
    let flat = serde_json::json!({
        "sessionId": "s", "updatedAt": 1, "parentSessionKey": "p", "pinnedAt": 2, "label": "l", "fastMode": true,
        "systemEvents": ["e"], "contextTokens": 3, "compactionCount": 4, "clientThreshold": 5, "unknown": 6,
    });
    let row: Row = serde_json::from_value(flat.clone()).unwrap();
    assert_eq!(row.extra.keys().collect::<Vec<_>>(), ["unknown"]);
    assert_eq!(serde_json::json!(row), flat);
}

#[tokio::test]
async fn a_failed_write_changes_nothing_and_spares_its_neighbours() {
    let store = SqliteStore::in_memory().unwrap();
    add_session(&store, "k", Row::default(), chain(&["one"])).await;
    let orphan = vec![entry("a", Some("e0"), "fine"), entry("b", Some("gone"), "orphan")];
    let bad = append(&store, "k", orphan, "b");
    let good = append(&store, "k", vec![entry("c", Some("e0"), "fine")], "c");
    let astray = append(&store, "k", Vec::new(), "b");

    assert!(matches!(bad.await, Err(StoreError::Orphan)));
    good.await.unwrap();
    assert!(matches!(astray.await, Err(StoreError::Orphan)));
    let info = store.transcript("k").await.unwrap();
    assert_eq!((info.entries, info.leaf.as_deref(), store.failed_writes()), (2, Some("c"), 2));
}

#[tokio::test]
async fn pages_run_back_through_a_branch_or_through_everything() {
    let store = SqliteStore::in_memory().unwrap();
    let mut entries = chain(&["0", "1", "2"]);
    entries.push(entry("fork", Some("e1"), "3"));
    add_session(&store, "k", Row::default(), entries).await;

    for (end, expected) in [
        (PageEnd::Leaf, "e1 < e1 fork"),
        (PageEnd::Before("e1".into()), " < e0"),
        (PageEnd::Near { entry_id: "e0".into(), ahead: 9 }, "e1 < e1 fork"),
        (PageEnd::Written { before: None }, "e2 < e2 fork"),
        (PageEnd::Written { before: Some("e2".into()) }, " < e0 e1"),
    ] {
        let page = store.page("k", None, end, 2).await.unwrap().unwrap();
        let ids = page.entries.iter().map(|raw| serde_json::from_str::<Entry>(raw.get()).unwrap().id);
        assert_eq!(format!("{} < {}", page.next.unwrap_or_default(), ids.collect::<Vec<_>>().join(" ")), expected);
    }
}

#[tokio::test]
async fn the_list_has_pinned_sessions_first_and_hides_archived_ones() {
    let store = SqliteStore::in_memory().unwrap();
    for (key, updated_at, pinned_at, archived_at) in
        [("old", 1, None, None), ("new", 3, None, None), ("pinned", 0, Some(9), None), ("away", 5, None, Some(1))]
    {
        add_session(
            &store,
            key,
            Row { updated_at, marks: Marks { pinned_at, archived_at, ..Marks::default() }, ..Row::default() },
            vec![],
        )
        .await;
    }
    let first = store.list(ListQuery { limit: 2, ..ListQuery::default() }).await.unwrap();
    let after = first.last().map(|(key, row)| ListPosition::of(key, row));
    let second = store.list(ListQuery { limit: 2, after, ..ListQuery::default() }).await.unwrap();
    assert_eq!(first.iter().chain(&second).map(|(key, _)| key).collect::<Vec<_>>(), ["pinned", "new", "old"]);
}

#[tokio::test]
async fn search_takes_plain_text_in_any_script() {
    let store = SqliteStore::in_memory().unwrap();
    let texts = ["我想去北京旅行", "Café in src/net/retry.rs", "मुझे हिन्दी पसंद है", "สวัสดีครับ", "ship it 🦀 AND \"go\""];
    add_session(&store, "k", Row::default(), chain(&texts)).await;
    for (query, expected) in [
        ("北京", vec!["e0"]),
        ("京北", vec![]),
        ("CAFE", vec!["e1"]),
        ("caf retr", vec!["e1"]),
        ("net/retry.rs", vec!["e1"]),
        ("retry nowhere", vec!["e1"]),
        ("हिन्दी", vec!["e2"]),
        ("ครับ", vec!["e3"]),
        ("🦀", vec!["e4"]),
        ("AND \"go", vec!["e4"]),
        ("scope:t1 * ( NEAR", vec![]),
        ("  ", vec![]),
    ] {
        let hits = store.search(query, SearchScope::Everything, 10).await.unwrap();
        assert_eq!(hits.iter().map(|hit| &hit.entry_id).collect::<Vec<_>>(), expected, "{query}");
    }
}

#[tokio::test]
async fn search_stays_within_its_key_or_branch() {
    let store = SqliteStore::in_memory().unwrap();
    let mut entries = chain(&["secret root", "secret left"]);
    entries.push(entry("right", Some("e0"), "secret right"));
    add_session(&store, "a", Row::default(), entries).await;
    add_session(&store, "b", Row::default(), chain(&["secret other"])).await;
    for (scope, expected) in [
        (SearchScope::Key("b".into()), vec!["secret other"]),
        (SearchScope::Key("none".into()), vec![]),
        (
            SearchScope::Branches { session_id: "a".into(), tips: vec!["right".into()] },
            vec!["secret right", "secret root"],
        ),
    ] {
        let hits = store.search("secret", scope, 10).await.unwrap();
        assert_eq!(hits.iter().map(|hit| &hit.snippet).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn f21_a_damaged_or_newer_store_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.sqlite");
    drop(SqliteStore::open(&path).unwrap());
    let mut bytes = std::fs::read(&path).unwrap();

    bytes[63] = 99; // The last byte of `user_version`.
    std::fs::write(&path, &bytes).unwrap();
    assert!(matches!(open_error(&path), StoreError::TooNew { found: 99, .. }));
    assert_eq!(std::fs::read(&path).unwrap(), bytes);

    bytes[..100].fill(0);
    std::fs::write(&path, &bytes).unwrap();
    assert!(matches!(open_error(&path), StoreError::Damaged(_)));
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
}
