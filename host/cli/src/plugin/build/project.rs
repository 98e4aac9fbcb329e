//! A plugin's folder: the SDK and the world that it gets, and how its tools are found and run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};

use crate::output::hinted;
use crate::plugin::embedded;
use crate::plugin::language::Language;

pub const SDK: &str = ".tersely/sdk";
pub const WIT: &str = ".tersely/wit";
pub const BUILD: &str = ".tersely/build";
/// Where each language leaves its component.
pub const OUTPUT: &str = ".tersely/build/component.wasm";
/// Where an SDK lists the interfaces that the plugin defines.
pub const EXPORTS: &str = ".tersely/build/exports";
/// The world in [`WIT`] that has those interfaces and no others.
pub const WORLD: &str = "this-plugin";

pub struct Project {
    /// Absolute, since tools run in it.
    dir: PathBuf,
    pub entry: &'static str,
    pub language: Language,
}

impl Project {
    pub fn open(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
        let (entry, language) = Language::of(&dir)?;
        Ok(Self { dir, entry, language })
    }

    pub fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        self.dir.join(inside)
    }

    pub fn read(&self, inside: impl AsRef<Path>) -> Result<String> {
        let path = self.path(inside);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn write_world<'a>(&self, exports: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let exports: String = exports.into_iter().map(|name| format!("    export {name};\n")).collect();
        if exports.is_empty() {
            let problem = format!("{} defines no provider, hook or extension", self.entry);
            return Err(hinted(problem, "`tersely plugin new --kind` writes an example of each"));
        }
        let wit = self.path(WIT);
        embedded::write(&wit.join("plugin.wit"), embedded::WIT)?;
        embedded::write(&wit.join("world.wit"), format!("world {WORLD} {{\n    include base;\n{exports}}}\n"))
    }

    /// Every program of this name: the project's own, then those on `PATH`.
    pub fn programs(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let own = ["node_modules/.bin", ".venv/bin"].map(|folder| self.path(folder));
        let on_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let paths =
            own.into_iter().chain(on_path).filter_map(move |folder| std::path::absolute(folder.join(name)).ok());
        paths.filter(|path| path.is_file())
    }

    /// The first of `names` that is installed.
    pub fn tool(&self, names: &[&str]) -> Result<Command> {
        let program = names.iter().flat_map(|name| self.programs(name)).next();
        program.map(|program| self.command(&program)).ok_or_else(|| self.missing(&format!("`{}`", names[0])))
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null());
        command
    }

    pub fn missing(&self, what: &str) -> anyhow::Error {
        let setup = in_folder(&self.dir, self.language.setup());
        hinted(format!("a {} plugin needs {what}, which is not installed", self.language), format!("run `{setup}`"))
    }
}

/// Runs a tool and gives its stdout. Its diagnostics go to the terminal as they come.
pub fn run(command: &mut Command) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run `{name}`"))?;
    if !output.status.success() {
        bail!("the build failed in `{name}` ({}); its messages are above", output.status);
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// A line to paste into a shell, which runs `command` in `dir`.
pub fn in_folder(dir: &Path, command: &str) -> String {
    let dir = dir.to_string_lossy();
    if dir.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        format!("cd {dir} && {command}")
    } else {
        format!("cd '{}' && {command}", dir.replace('\'', r"'\''"))
    }
}
