//! The languages that `new` and `build` know, and the tools that each needs.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use crate::output::hinted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    /// JavaScript or TypeScript
    #[value(alias = "javascript")]
    Js,
    C,
}

/// The file by which a project's language is known. TypeScript comes first, as it may have been compiled in place.
const ENTRIES: [(&str, Language); 5] = [
    ("Cargo.toml", Language::Rust),
    ("plugin.py", Language::Python),
    ("plugin.ts", Language::Js),
    ("plugin.js", Language::Js),
    ("plugin.c", Language::C),
];

impl Language {
    /// The entry files that are in `dir`.
    pub fn entries(dir: &Path) -> impl Iterator<Item = (&'static str, Self)> {
        ENTRIES.into_iter().filter(|(file, _)| dir.join(file).is_file())
    }

    /// The language of the project in `dir`, and its entry file.
    pub fn of(dir: &Path) -> Result<(&'static str, Self)> {
        let mut found = Self::entries(dir);
        let Some((entry, language)) = found.next() else {
            let files = ENTRIES.map(|(file, _)| file).join(", ");
            let problem = format!("{} holds no plugin: it has none of {files}", dir.display());
            return Err(hinted(problem, "start one with `tersely plugin new`"));
        };
        if let Some((other, _)) = found.find(|(_, other)| *other != language) {
            let problem = format!("{} has both {entry} and {other}", dir.display());
            return Err(hinted(problem, "give each plugin a folder of its own"));
        }
        Ok((entry, language))
    }

    /// Its folder in `sdk/templates`.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Python => "python",
            Self::Js => "js",
            Self::C => "c",
        }
    }

    /// Run in the project, this installs its tools.
    pub fn setup(self) -> &'static str {
        match self {
            Self::Rust => "rustup target add wasm32-unknown-unknown",
            Self::Python => "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1 pytest==9.2.0",
            Self::Js => "npm install --save-dev --save-exact componentize-qjs@0.5.0 esbuild@0.28.2",
            Self::C => "python3 -m venv .venv && .venv/bin/pip install ziglang==0.17.1",
        }
    }

    /// Run in a scaffold, this runs its unit tests.
    pub fn test(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Python => ".venv/bin/pytest",
            Self::Js => "npm test",
            Self::C => "cc -I.tersely/sdk plugin.c test/main.c -o .tersely/test && .tersely/test",
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rust => "Rust",
            Self::Python => "Python",
            Self::Js => "JavaScript",
            Self::C => "C",
        })
    }
}
