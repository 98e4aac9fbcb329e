//! Components are compiled once, and no state of the cache can break a load.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tersely_compaction::Hook;
use tersely_sandbox::{Plugin, PluginsSettings, Sandbox, Scope, Source};

use crate::support::*;

async fn load(cache: &Path, file: &Path) -> Arc<Plugin> {
    let plugin = Sandbox::new(cache.into()).load(Source::File(file.into()), &PluginsSettings::default()).await.unwrap();
    works(&plugin).await;
    plugin
}

async fn works(plugin: &Arc<Plugin>) {
    plugin.bind(Scope::default()).before_compact(&brief()).await.unwrap();
}

fn artifacts(cache: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(cache.join("plugins")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "cwasm")).collect()
}

#[tokio::test]
async fn w7_a_component_is_compiled_once_for_each_content() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, copy) = (dir.path().join("cache"), dir.path().join("copy.wasm"));
    load(&cache, &guest("todo-list")).await;
    let [artifact] = &artifacts(&cache)[..] else { panic!("one artifact") };
    let first = fs::metadata(artifact).unwrap();
    assert_eq!((first.mode() & 0o777, fs::metadata(&cache).unwrap().mode() & 0o777), (0o600, 0o700));

    fs::copy(guest("todo-list"), &copy).unwrap();
    load(&cache, &guest("todo-list")).await;
    load(&cache, &copy).await;
    assert_eq!((artifacts(&cache).len(), fs::metadata(artifact).unwrap().ino()), (1, first.ino()));

    // The same path, size and modification time, with other content.
    let modified = fs::metadata(&copy).unwrap().modified().unwrap();
    fs::write(&copy, patched("todo-list", &[("todo-list", "todo-next")])).unwrap();
    fs::File::open(&copy).unwrap().set_modified(modified).unwrap();
    assert_eq!(load(&cache, &copy).await.id(), "todo-next");
}

#[tokio::test]
async fn w7_a_damaged_artifact_is_compiled_again_even_while_in_use() {
    let dir = tempfile::tempdir().unwrap();
    let running = load(dir.path(), &guest("todo-list")).await;
    let artifact = artifacts(dir.path()).remove(0);
    let good = fs::read(&artifact).unwrap();

    fs::write(&artifact, b"").unwrap();
    works(&running).await;

    let mut flipped = good.clone();
    flipped[good.len() / 3] ^= 1;
    for (bytes, mode) in [(flipped, 0o600), (good, 0o666)] {
        fs::write(&artifact, bytes).unwrap();
        fs::set_permissions(&artifact, fs::Permissions::from_mode(mode)).unwrap();
        let damaged = fs::File::open(&artifact).unwrap();
        load(dir.path(), &guest("todo-list")).await;
        assert_eq!(damaged.metadata().unwrap().nlink(), 0, "it was replaced");
    }
}

#[tokio::test]
async fn w7_a_cache_that_cannot_be_written_costs_only_time() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(load(not_a_folder.path(), &guest("todo-list")).await.id(), "todo-list");
}

#[tokio::test]
async fn the_cache_does_not_grow_without_end() {
    let dir = tempfile::tempdir().unwrap();
    let old = dir.path().join("plugins/old.cwasm");
    fs::create_dir(old.parent().unwrap()).unwrap();
    fs::File::create(&old).unwrap().set_len(600 << 20).unwrap();
    load(dir.path(), &guest("todo-list")).await;
    assert!(!old.exists());
}
