//! Rust: cargo, with the linker that ships with rustc and emits a component.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use super::project::{OUTPUT, Project, run};
use crate::output::hinted;

const TARGET: &str = "wasm32-unknown-unknown";

pub fn build(project: &Project) -> Result<()> {
    let rustc = compiler(project)?;
    let bin = rustc.parent().unwrap_or(&rustc);
    let mut cargo = match bin.join("cargo") {
        beside if beside.is_file() => project.command(&beside),
        _ => project.tool(&["cargo"])?,
    };
    cargo.env("RUSTC", &rustc);
    // cargo runs in the project, but a relative path is meant from here.
    if let Some(target_dir) = env::var_os("CARGO_TARGET_DIR").filter(|dir| !dir.is_empty()) {
        cargo.env("CARGO_TARGET_DIR", std::path::absolute(target_dir)?);
    }
    cargo.args(["rustc", "--release", "--lib", "--crate-type=cdylib", "--target", TARGET]);
    let messages = run(cargo.args(["--message-format=json-render-diagnostics", "--", "-Clinker=wasm-component-ld"]))?;

    let built = messages.lines().rev().find_map(wasm_file).context("cargo reported no .wasm file")?;
    fs::copy(&built, project.path(OUTPUT)).map(drop).with_context(|| format!("cannot copy {}", built.display()))
}

fn wasm_file(message: &str) -> Option<PathBuf> {
    let message: Value = serde_json::from_str(message).ok()?;
    let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
    files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
}

/// The first rustc that has the target: on `PATH`, or where Tersely's own tests install one.
fn compiler(project: &Project) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cached = cache.map(|cache| cache.join("tersely/rust-wasm/bin/rustc"));
    if let Some(rustc) = project.programs("rustc").chain(cached).find(|rustc| has_target(project, rustc)) {
        return Ok(rustc);
    }
    if project.programs("rustc").next().is_some() {
        return Err(project.missing(&format!("the target {TARGET}")));
    }
    let setup = project.language.setup();
    Err(hinted("a Rust plugin needs `rustc`", format!("install Rust from https://rustup.rs, then run `{setup}`")))
}

fn has_target(project: &Project, rustc: &Path) -> bool {
    let answer = project.command(rustc).args(["--print", "target-libdir", "--target", TARGET]).output();
    answer.is_ok_and(|answer| Path::new(String::from_utf8_lossy(&answer.stdout).trim_end()).is_dir())
}
