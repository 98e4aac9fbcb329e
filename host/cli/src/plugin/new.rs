//! `tersely plugin new`: writes a project that builds as it stands.
//!
//! It checks every path before it writes any, and replaces none of the user's files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::build::{Project, in_folder, unpack_sdk};
use super::embedded;
use super::language::Language;
use crate::output::{hinted, print};

/// Templates are working plugins with this id.
const TEMPLATE_ID: &str = "my-plugin";
const LONGEST_ID: usize = 64;
/// The bundled provider and the SDK.
const TAKEN: [&str; 2] = ["digest", "tersely-sdk"];
/// A fresh clone often has these, and a plugin builds without ours.
const OPTIONAL: [&str; 2] = ["README.md", ".gitignore"];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder
    dir: PathBuf,
    #[arg(long, ignore_case = true)]
    lang: Language,
    #[arg(long, ignore_case = true, default_value = "provider")]
    kind: Kind,
    /// The plugin's name in the configuration [default: the folder's name]
    #[arg(long)]
    id: Option<String>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Kind {
    /// Writes summaries
    Provider,
    /// Has a say before each compaction
    Hook,
    /// Adds messages and keeps state as the conversation goes on
    Extension,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Provider => "provider",
            Self::Hook => "hook",
            Self::Extension => "extension",
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let Args { dir, lang, kind, .. } = args;
    let id = normalise(&args.id.clone().map_or_else(|| folder_name(dir), Ok)?, *lang)?;
    let (kept, files): (Vec<_>, Vec<_>) =
        scaffold(*lang, *kind, &id).into_iter().partition(|(path, _)| dir.join(path).symlink_metadata().is_ok());

    let needed = kept.iter().map(|(path, _)| path.as_path()).filter(|path| !OPTIONAL.map(Path::new).contains(path));
    if let Some(path) = Language::entries(dir).map(|(entry, _)| Path::new(entry)).chain(needed).next() {
        let problem = format!("{} already exists, so nothing was written", dir.join(path).display());
        return Err(hinted(problem, "name a new or empty folder"));
    }
    for (path, text) in &files {
        embedded::write(&dir.join(path), text)?;
    }
    unpack_sdk(&Project::open(dir)?)?;

    for (path, _) in kept {
        eprintln!("Kept your {}", path.display());
    }
    let last = match kind {
        Kind::Provider => "tersely compact FILE --provider plugin.wasm",
        Kind::Hook | Kind::Extension => "tersely plugin install plugin.wasm",
    };
    let steps = [&in_folder(dir, lang.setup()), "tersely plugin build", "tersely plugin test plugin.wasm", last];
    print(format!("Created the {lang} {} `{id}` in {}. Next:\n\n  {}", kind.name(), dir.display(), steps.join("\n  ")))
}

fn scaffold(language: Language, kind: Kind, id: &str) -> Vec<(PathBuf, String)> {
    let folders =
        ["common".into(), format!("{}/common", language.folder()), format!("{}/{}", language.folder(), kind.name())];
    let files = folders.iter().flat_map(|folder| embedded::template(folder)).map(|(path, text)| {
        // Under its own name, cargo would take a template's manifest for a package of this repository.
        let path = if path.extension().is_some_and(|end| end == "in") { path.with_extension("") } else { path };
        (path, text.replace(TEMPLATE_ID, id).replace("{setup}", language.setup()).replace("{test}", language.test()))
    });
    files.collect()
}

fn folder_name(dir: &Path) -> Result<String> {
    // `.` and `..` have no name until they are resolved.
    let named = match dir.file_name() {
        Some(_) => dir.to_owned(),
        None => dir.canonicalize().with_context(|| format!("cannot find {}", dir.display()))?,
    };
    Ok(named.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

/// `My_Notes v2` becomes `my-notes-v2`.
fn normalise(name: &str, language: Language) -> Result<String> {
    let words: Vec<_> = name.split([' ', '_', '.', '-']).filter(|word| !word.is_empty()).collect();
    let id = words.join("-").to_ascii_lowercase();
    let fault = if !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        "an id has only the letters a-z, digits and `-`".into()
    } else if id.is_empty() || id.len() > LONGEST_ID {
        format!("an id has from 1 to {LONGEST_ID} characters")
    } else if language == Language::Rust && id.starts_with(|c: char| c.is_ascii_digit()) {
        "it also names the crate, which cannot start with a digit".into()
    } else if TAKEN.contains(&id.as_str()) {
        "Tersely uses that name itself".into()
    } else {
        return Ok(id);
    };
    Err(hinted(format!("{name:?} cannot be a plugin's id: {fault}"), "choose one with `--id`, such as `--id my-notes`"))
}
