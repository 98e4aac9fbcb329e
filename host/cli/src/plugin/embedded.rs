//! The contract, the SDKs and the templates, as the binary carries them.
//!
//! They are reached through links inside this crate, which `cargo package` replaces with the files.
//! Only folders that hold nothing but source are embedded whole; tools leave caches in the others.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};

use super::language::Language;

pub const WIT: &str = include_str!("../../wit/plugin.wit");

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/sdk/templates");
static RUST: Dir = include_dir!("$CARGO_MANIFEST_DIR/sdk/rust/src");
static JS: Dir = include_dir!("$CARGO_MANIFEST_DIR/sdk/js/src");
static JS_TYPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/sdk/js/types");

/// A path inside a project or its SDK, and the text there.
pub type File = (PathBuf, &'static str);

macro_rules! listed {
    ($sdk:literal: $($path:literal),+) => {
        vec![$(($path.into(), include_str!(concat!("../../sdk/", $sdk, "/", $path)))),+]
    };
}

pub fn sdk(language: Language) -> Vec<File> {
    match language {
        Language::Rust => {
            // Cargo leaves a folder that has a `Cargo.toml` out of a package, so the link has another name.
            let manifest = ("Cargo.toml".into(), include_str!("../../sdk/rust/Cargo.toml.in"));
            [vec![manifest, ("wit/plugin.wit".into(), WIT)], below(&RUST, "src")].concat()
        }
        Language::Js => [listed!("js": "package.json"), below(&JS, "src"), below(&JS_TYPES, "types")].concat(),
        Language::C => listed!("c": "tersely_sdk.h", "tersely_testing.h"),
        Language::Python => listed!("python":
            "tersely_sdk/__init__.py",
            "tersely_sdk/_bindings.py",
            "tersely_sdk/_component.py",
            "tersely_sdk/_imports.py",
            "tersely_sdk/_plugin.py",
            "tersely_sdk/_probe.py",
            "tersely_sdk/_report.py",
            "tersely_sdk/_snapshot.py",
            "tersely_sdk/_types.py",
            "tersely_sdk/py.typed",
            "tersely_sdk/testing.py"
        ),
    }
}

/// The files of one folder of `sdk/templates`.
pub fn template(folder: &str) -> Vec<File> {
    TEMPLATES.get_dir(folder).map(|dir| below(dir, "")).unwrap_or_default()
}

/// The text files of `dir`, with paths that start at `prefix`.
fn below(dir: &Dir<'static>, prefix: impl AsRef<Path>) -> Vec<File> {
    let files = dir.entries().iter().flat_map(|entry| {
        let path = prefix.as_ref().join(entry.path().file_name().unwrap_or_default());
        match entry {
            DirEntry::Dir(inner) => below(inner, path),
            DirEntry::File(file) => file.contents_utf8().map(|text| (path, text)).into_iter().collect(),
        }
    });
    files.collect()
}

/// Writes a file and its folders. One that is already right is left alone, so that compilers see no change.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == contents.as_ref()) {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}
