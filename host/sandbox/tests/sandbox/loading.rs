//! Which components load, and what is said of those that do not.

use tersely_compaction::Hook;
use tersely_sandbox::{CONTRACT_VERSION, PluginsSettings, Sandbox, Scope, Source};

use crate::support::*;

#[test]
fn the_version_is_the_wit_packages() {
    assert_has(include_str!("../../../../wit/plugin.wit"), &[&format!("package tersely:plugin@{CONTRACT_VERSION};")]);
}

#[tokio::test]
async fn w1_a_guest_runs_if_the_host_has_all_that_it_uses() {
    // The example knows only some of the imports, as a guest from before the others were added would.
    let older = patched("todo-list", &[]);
    assert!(!String::from_utf8_lossy(&older).contains("count-tokens"));
    for bytes in [older, patched("todo-list", &[("@0.1.0", "@0.1.9")])] {
        load_bytes(&bytes).await.unwrap().bind(Scope::default()).before_compact(&brief()).await.unwrap();
    }
}

#[tokio::test]
async fn w1_a_guest_that_is_too_new_is_refused_with_both_versions() {
    for (replacements, named) in [
        (&[("@0.1.0", "@0.2.0")][..], "tersely:plugin@0.2.0"),
        (&[("@0.1.0", "@0.1.9"), ("get-state", "get-later")], "get-later"),
    ] {
        let error = load_bytes(&patched("todo-list", replacements)).await.unwrap_err();
        assert_has(&error, &[named, "this Tersely has 0.1.0"]);
        assert_has(error.hint(), &["upgrade"]);
    }
}

#[tokio::test]
async fn w2_what_is_not_a_plugin_gets_a_plain_explanation() {
    let whole = patched("todo-list", &[]);
    for (bytes, cause) in [
        (Vec::new(), "not a WebAssembly component"),
        (b"<html>Not found</html>".to_vec(), "not a WebAssembly component"),
        (b"\0asm\x01\0\0\0".to_vec(), "core WebAssembly module"),
        (whole[..whole.len() / 2].to_vec(), "not a valid component"),
        (whole[..8].to_vec(), "does not export `tersely:plugin/about`"),
        (
            patched("todo-list", &[("plugin/hook", "plugin/hoof"), ("plugin/extension", "plugin/extensive")]),
            "exports no",
        ),
        (patched("todo-list", &[("todo-list", "../../pwd")]), "the id `../../pwd`"),
        (patched("todo-list", &[("tokens-after", "tokens-later")]), "tokens-after"),
    ] {
        assert_has(load_bytes(&bytes).await.unwrap_err(), &["cannot load the plugin", cause]);
    }
    let dir = tempfile::tempdir().unwrap();
    for (path, cause) in [(dir.path().join("gone.wasm"), "No such file"), (dir.path().into(), "not a file")] {
        let error = Sandbox::new(shared_cache()).load(Source::File(path.clone()), &PluginsSettings::default()).await;
        assert_has(error.unwrap_err(), &[path.to_str().unwrap(), cause]);
    }
}
