//! C: the bindings and the component are made here, so the only tool needed is `zig cc`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;
use wit_component::ComponentEncoder;

use super::project::{BUILD, OUTPUT, Project, SDK, WIT, WORLD, run};
use crate::plugin::embedded;

/// Each optional interface, and the function that implements it.
const EXPORTS: [(&str, &str); 3] = [
    ("provider", "exports_provider_summarize"),
    ("hook", "exports_hook_session_before_compact"),
    ("extension", "exports_extension_on_event"),
];

pub fn build(project: &Project) -> Result<()> {
    let core = format!("{BUILD}/core.wasm");
    // PyPI's `ziglang` installs zig under the second name.
    let mut zig = project.tool(&["zig", "python-zig"])?;
    zig.args(["cc", "--target=wasm32-wasi", "-mexec-model=reactor", "-Os", "-s", "-Wall", "-I", SDK, "-o", &core]);
    run(zig
        .args(sources(project)?)
        .args(["tersely.c", "tersely_component_type.o"].map(|file| format!("{SDK}/{file}"))))?;

    // The adapter is left out unless the code uses the parts of libc that need WASI.
    let component = ComponentEncoder::default()
        .validate(true)
        .module(&fs::read(project.path(core))?)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .encode()
        .context("cannot make a component of the compiled code")?;
    embedded::write(&project.path(OUTPUT), component)
}

/// Writes `tersely.h` and its glue, for the exports that the sources name.
pub fn generate_bindings(project: &Project) -> Result<()> {
    let code = sources(project)?.iter().map(|source| project.read(source)).collect::<Result<String>>()?;
    project.write_world(EXPORTS.iter().filter(|(_, function)| code.contains(function)).map(|(name, _)| *name))?;

    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(project.path(WIT))?;
    let world = resolve.select_world(&[package], Some(WORLD))?;

    // `tersely_plan_t` and `exports_hook_…` in place of `tersely_plugin_types_plan_t` and longer.
    let short_names = resolve.worlds[world].imports.keys().map(|key| (key, "tersely_"));
    let short_names = short_names.chain(resolve.worlds[world].exports.keys().map(|key| (key, "")));
    let rename = short_names.map(|(key, prefix)| {
        let full = resolve.name_world_key(key);
        let name = full.split(['/', '@']).nth(1).unwrap_or_default();
        let short = if name == "types" { "tersely".into() } else { format!("{prefix}{name}") };
        (full, short)
    });
    let options =
        wit_bindgen_c::Opts { rename: rename.collect(), rename_world: Some("tersely".into()), ..Default::default() };

    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    files.iter().try_for_each(|(name, bytes)| embedded::write(&project.path(SDK).join(name), bytes))
}

/// The `.c` files at the top of the project.
fn sources(project: &Project) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(project.path(""))?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "c") && path.is_file());
    paths.sort();
    Ok(paths)
}
