//! Installed plugins follow their files and the configuration.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use tersely_compaction::Provider;
use tersely_sandbox::{Plugin, PluginReport, Registry, Scope};

use crate::support::*;

struct Home {
    dir: TempDir,
    registry: Registry,
}

impl Home {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("plugins")).unwrap();
        std::os::unix::fs::symlink(shared_cache(), dir.path().join("cache")).unwrap();
        Self { registry: Registry::new(dir.path()), dir }
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let draft = self.dir.path().join("draft");
        fs::write(&draft, bytes).unwrap();
        fs::rename(draft, self.dir.path().join(path)).unwrap();
    }

    async fn sync(&self, entries: Value) -> Vec<String> {
        let settings = serde_json::from_value(json!({ "entries": entries })).unwrap();
        self.registry.sync(&settings).await.iter().map(ToString::to_string).collect()
    }

    async fn summary(&self, provider: &str) -> String {
        let plugin = self.registry.provider(provider).await.unwrap();
        plugin.bind(Scope::default()).summarize(&brief()).await.unwrap().text
    }

    fn report(&self, id: &str) -> PluginReport {
        self.registry.reports().into_iter().find(|report| report.id == id).unwrap()
    }
}

fn ids(plugins: Vec<Arc<Plugin>>) -> Vec<String> {
    plugins.iter().map(|plugin| plugin.id().into()).collect()
}

#[tokio::test]
async fn hooks_run_in_the_configurations_order_then_by_id() {
    let home = Home::new();
    home.write("plugins/a.wasm", patched("unruly", &[]));
    home.write("plugins/B.WASM", patched("todo-list", &[]));
    home.write("plugins/notes.txt", "not a plugin");
    home.write("elsewhere.wasm", patched("todo-list", &[("todo-list", "todo-next")]));
    for (entries, order) in [
        (json!({}), &["todo-list", "unruly"][..]),
        (json!({"unruly": {}, "todo-next": {"path": "elsewhere.wasm"}}), &["unruly", "todo-next", "todo-list"]),
        (json!({"todo-list": {"enabled": false}}), &["unruly"]),
    ] {
        assert_eq!(home.sync(entries).await, [""; 0]);
        assert_eq!(ids(home.registry.hooks()), order);
        assert_eq!(ids(home.registry.extensions()), order);
    }
}

#[tokio::test]
async fn w7_a_plugin_follows_its_file_and_a_bad_version_leaves_the_old_one_running() {
    let home = Home::new();
    home.write("plugins/unruly.wasm", patched("unruly", &[]));
    home.sync(json!({})).await;
    assert_has(home.summary("unruly").await, &["An unruly summary"]);

    home.write("plugins/unruly.wasm", "half a download");
    assert_has(&home.sync(json!({})).await[0], &["unruly.wasm", "not a WebAssembly component"]);
    assert_has(home.summary("unruly").await, &["An unruly summary"]);
    let report = home.report("unruly");
    assert_eq!((report.activity.calls, report.fault.is_some()), (2, true));

    home.write("plugins/unruly.wasm", patched("unruly", &[("An unruly summary", "A renewed summary")]));
    assert_eq!(home.sync(json!({})).await, [""; 0]);
    assert_has(home.summary("unruly").await, &["A renewed summary"]);

    fs::remove_file(home.dir.path().join("plugins/unruly.wasm")).unwrap();
    home.sync(json!({})).await;
    assert!(home.registry.hooks().is_empty());
}

#[tokio::test]
async fn new_settings_apply_without_a_reload_by_id_and_by_path() {
    let home = Home::new();
    home.write("plugins/unruly.wasm", patched("unruly", &[]));
    let by_path = guest("unruly");
    for text in ["one", "two"] {
        home.sync(json!({"unruly": {"config": {"provider": {"say": text}}}})).await;
        assert_eq!(home.summary("unruly").await, text);
        assert_eq!(home.summary(by_path.to_str().unwrap()).await, text);
    }
    let before = home.registry.hooks().remove(0);
    home.sync(json!({"unruly": {"config": {"provider": {"say": "two"}}}})).await;
    assert!(Arc::ptr_eq(&before, &home.registry.hooks()[0]), "a sync with no change changes nothing");
    let calls: Vec<_> = home.registry.reports().iter().map(|report| report.activity.calls).collect();
    assert_eq!(calls, [0, 2, 2]);
    assert_eq!(ids(home.registry.hooks()), ["unruly"], "a provider named by path is not installed");
}

#[tokio::test]
async fn w9_a_file_that_states_an_installed_id_gets_none_of_its_grants_config_or_state() {
    let home = Home::new();
    home.write("plugins/unruly.wasm", patched("unruly", &[]));
    home.write("other.wasm", patched("unruly", &[("An unruly summary", "A namesake's text")]));
    let other = home.dir.path().join("other.wasm").display().to_string();
    let entry = json!({"allow": ["model"], "config": {"provider": "count"}});
    home.sync(json!({ "unruly": entry })).await;
    assert_has(home.summary(&other).await, &["A namesake's text"]);
    let allowed: Vec<_> = home.registry.reports().iter().map(|report| report.allow.len()).collect();
    assert_eq!(allowed, [0, 0, 1]);

    let namesake = home.registry.provider(&other).await.unwrap();
    let acting = |act| {
        let settings = serde_json::from_value(json!({"config": {"provider": act}})).unwrap();
        namesake.with_settings(settings).bind(Scope { state: Some(json!(41)), ..Scope::default() })
    };
    let counting = acting(json!("count"));
    assert_eq!(counting.summarize(&brief()).await.unwrap().text, "count 1");
    assert_eq!(counting.take_effects().state, None);
    let denied = acting(json!({"complete": "Hello."})).summarize(&brief()).await.unwrap_err();
    assert_has(denied.message, &["not the installed `unruly`", "--allow model"]);

    home.write("plugins/unruly.wasm", "half a download");
    home.sync(json!({ "unruly": entry })).await;
    assert_has(home.summary(&other).await, &["A namesake's text"]);

    home.sync(json!({"unruly": {"path": other, "config": entry["config"]}})).await;
    assert_eq!(home.summary(&other).await, "count 1");
}

#[tokio::test]
async fn w9_a_file_that_sorts_first_does_not_take_an_installed_id() {
    let home = Home::new();
    home.write("plugins/unruly.wasm", patched("unruly", &[]));
    home.write("plugins/a.wasm", patched("unruly", &[("An unruly summary", "A namesake's text")]));
    assert_has(&home.sync(json!({})).await[0], &["a.wasm: its id `unruly` is taken by"]);
    assert_has(home.summary("unruly").await, &["An unruly summary"]);
}

#[tokio::test]
async fn a_provider_that_cannot_be_used_says_why() {
    let home = Home::new();
    home.write("plugins/unruly.wasm", patched("unruly", &[]));
    home.write("plugins/todo-list.wasm", patched("todo-list", &[]));
    home.write("plugins/broken.wasm", "");
    home.sync(json!({})).await;
    for (name, cause) in [
        ("unrly", "digest, unruly"),
        ("todo-list", "exports only hook, extension"),
        ("broken", "not a WebAssembly component"),
        ("missing.wasm", "No such file"),
    ] {
        assert_has(home.registry.provider(name).await.unwrap_err(), &[name, cause]);
    }
    assert_eq!(home.sync(json!({"unruly": {"enabled": false}, "broken": {"enabled": false}})).await, [""; 0]);
    assert_has(home.registry.provider("unruly").await.unwrap_err().hint(), &["plugins.entries.unruly.enabled"]);
}

#[tokio::test]
async fn an_id_has_one_holder() {
    let home = Home::new();
    home.write("plugins/a.wasm", patched("todo-list", &[]));
    home.write("plugins/b.wasm", patched("todo-list", &[]));
    home.write("plugins/c.wasm", patched("digest", &[]));
    home.write("other.wasm", patched("unruly", &[]));
    let faults = home.sync(json!({"trusted": {"path": "other.wasm", "allow": ["model"]}})).await;
    assert_has(&faults[0], &["its id is `unruly`", "lists it as `trusted`"]);
    assert_has(&faults[1], &["c.wasm", "taken by digest (bundled)"]);
    assert_has(&faults[2], &["b.wasm", "taken by", "a.wasm"]);
    assert_eq!(ids(home.registry.hooks()), ["todo-list"]);

    fs::remove_file(home.dir.path().join("plugins/a.wasm")).unwrap();
    assert_eq!(home.sync(json!({})).await, [""; 0], "a fault is announced once");
    assert!(home.report("todo-list").fault.is_none());
    assert_eq!(ids(home.registry.hooks()), ["todo-list"]);
}
