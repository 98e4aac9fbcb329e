//! `tersely plugin build`: turns a project into `plugin.wasm`, with its language's own tools.
//!
//! Beside that file it writes only in the project's `.tersely` folder. It installs nothing,
//! and a build that fails leaves the last `plugin.wasm` as it was.

mod c;
mod js;
mod project;
mod python;
mod rust;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::HumanBytes;

use super::embedded;
use super::language::Language;
use crate::output::print;
pub use project::{Project, in_folder};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let start = Instant::now();
    let built = compile(&args.dir)?;
    let size = HumanBytes(fs::metadata(&built)?.len());
    print(format!("Built {} ({size}) in {:.1} s", built.display(), start.elapsed().as_secs_f32()))
}

/// Builds the project in `dir`, and gives the path of its component.
pub fn compile(dir: &Path) -> Result<PathBuf> {
    let project = Project::open(dir)?;
    unpack_sdk(&project)?;
    fs::create_dir_all(project.path(project::BUILD)).with_context(|| format!("cannot write in {}", dir.display()))?;
    match project.language {
        Language::Rust => rust::build(&project),
        Language::Python => python::build(&project),
        Language::Js => js::build(&project),
        Language::C => c::build(&project),
    }?;
    // A rename, so that a daemon that watches the file never reads half of it.
    let built = dir.join("plugin.wasm");
    fs::rename(project.path(project::OUTPUT), &built).with_context(|| format!("cannot write {}", built.display()))?;
    Ok(built)
}

/// Gives the project this binary's SDK, for builds, editors and unit tests alike.
pub fn unpack_sdk(project: &Project) -> Result<()> {
    for (path, text) in embedded::sdk(project.language) {
        embedded::write(&project.path(project::SDK).join(path), text)?;
    }
    if project.language == Language::C { c::generate_bindings(project) } else { Ok(()) }
}
