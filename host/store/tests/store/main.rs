mod branches;

use std::path::Path;
use std::sync::Arc;

use tersely_store::{ListPosition, ListQuery, Row, SearchScope, Store, StoreError};
use tersely_transcript::{Entry, Header, Live, Message};

fn entry(id: &str, parent: Option<&str>, text: &str) -> Arc<Entry> {
    let mut entry = Entry::with_id(id.into(), String::new(), Message::user(text));
    entry.parent_id = parent.map(str::to_owned);
    Arc::new(entry)
}

fn chain(texts: &[&str]) -> Vec<Arc<Entry>> {
    let id = |at: usize| format!("e{at}");
    texts.iter().enumerate().map(|(at, text)| entry(&id(at), at.checked_sub(1).map(id).as_deref(), text)).collect()
}

/// The key doubles as the session id.
async fn add_session(store: &Store, key: &'static str, row: Row, entries: Vec<Arc<Entry>>) {
    let write = store.write(move |writer| {
        writer.create_transcript(key, &Header::new(key), 0)?;
        writer.append(key, &entries, entries.last().map(|last| last.id.as_str()), 0)?;
        writer.put_row(key, &Row { session_id: key.into(), ..row })
    });
    write.await.unwrap();
}

fn open_error(path: &Path) -> StoreError {
    match Store::open(path) {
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
    add_session(&Store::open(&path).unwrap(), "k", row.clone(), entries.clone()).await;

    let read = Store::open(&path).unwrap();
    let (stored, live) = read.read(|r| Ok((r.row("k")?, Live::of(&r.transcript("k")?, Some("e2"))?))).await.unwrap();
    assert_eq!(live.tail, entries);
    assert_eq!(stored.unwrap().extra, row.extra);
}

#[tokio::test]
async fn a_failed_write_changes_nothing_and_spares_its_neighbours() {
    let store = Store::in_memory().unwrap();
    add_session(&store, "k", Row::default(), chain(&["one"])).await;
    let orphan = [entry("a", Some("e0"), "fine"), entry("b", Some("gone"), "orphan")];
    let bad = store.write(move |writer| writer.append("k", &orphan, Some("b"), 0));
    let good = store.write(|writer| writer.append("k", &[entry("c", Some("e0"), "fine")], Some("c"), 0));
    let astray = store.write(|writer| writer.append("k", &[], Some("b"), 0));

    assert!(matches!(bad.await, Err(StoreError::Orphan)));
    good.await.unwrap();
    assert!(matches!(astray.await, Err(StoreError::Orphan)));
    let info = store.read(|reader| reader.transcript("k")?.info()).await.unwrap();
    assert_eq!((info.entries, info.leaf.as_deref(), store.failures()), (2, Some("c"), 2));
}

#[tokio::test]
async fn pages_run_back_through_a_branch_or_through_everything() {
    let store = Store::in_memory().unwrap();
    let mut entries = chain(&["0", "1", "2"]);
    entries.push(entry("fork", Some("e1"), "3"));
    add_session(&store, "k", Row::default(), entries).await;

    let pages = store.read(|reader| {
        let tree = reader.transcript("k")?;
        let branch = [tree.branch_page(Some("fork".into()), 2)?, tree.branch_page(tree.parent("e1")?, 2)?];
        Ok(branch.into_iter().chain([tree.written_page(None, 2)?, tree.written_page(Some("e2"), 2)?]))
    });
    let seen = pages.await.unwrap().map(|page| {
        let ids = page.entries.iter().map(|raw| serde_json::from_str::<Entry>(raw.get()).unwrap().id);
        format!("{} < {}", page.next.unwrap_or_default(), ids.collect::<Vec<_>>().join(" "))
    });
    assert_eq!(seen.collect::<Vec<_>>(), ["e1 < e1 fork", " < e0", "e2 < e2 fork", " < e0 e1"]);
}

#[tokio::test]
async fn the_list_has_pinned_sessions_first_and_hides_archived_ones() {
    let store = Store::in_memory().unwrap();
    for (key, updated_at, pinned_at, archived_at) in
        [("old", 1, None, None), ("new", 3, None, None), ("pinned", 0, Some(9), None), ("away", 5, None, Some(1))]
    {
        add_session(&store, key, Row { updated_at, pinned_at, archived_at, ..Row::default() }, vec![]).await;
    }
    let keys = store.read(|reader| {
        let first = reader.list(&ListQuery { limit: 2, ..ListQuery::default() })?;
        let after = first.last().map(|(key, row)| ListPosition::of(key, row));
        let second = reader.list(&ListQuery { limit: 2, after, ..ListQuery::default() })?;
        Ok(first.into_iter().chain(second).map(|(key, _)| key).collect::<Vec<_>>())
    });
    assert_eq!(keys.await.unwrap(), ["pinned", "new", "old"]);
}

#[tokio::test]
async fn search_takes_plain_text_in_any_script() {
    let store = Store::in_memory().unwrap();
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
    let store = Store::in_memory().unwrap();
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
    drop(Store::open(&path).unwrap());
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
