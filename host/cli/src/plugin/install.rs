//! `tersely plugin install` and `remove`.
//!
//! An install checks a private copy of the component, and that copy is what it puts in place.
//! Nothing changes until the component has loaded and the new configuration has been read back.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use axum::http::Method;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tersely_engine::EngineError;
use tersely_gateway::Home;
use tersely_gateway::config::{Config, edit};
use tersely_sandbox::{Export, Grant, LoadFault, Manifest, PluginError, Registry, Source};

use super::config;
use super::load::{component, explained, load, not_installed, synced};
use super::text::joined;
use crate::client::Client;
use crate::output::{hinted, print, warn};

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file, or a project's folder, which is built first
    path: PathBuf,
    /// Grants to give: model, history, workspace, workspace:write, http:HOST[:PORT]
    #[arg(long, value_name = "GRANT", value_delimiter = ',')]
    allow: Vec<Grant>,
    /// Refuse the file unless it has this checksum
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
}

pub async fn install(args: &Args, home: &Home) -> Result<()> {
    let from = component(&args.path)?;
    let refuse = |fault| explained(PluginError::Load { from: from.clone(), fault });
    let bytes = from.read().map_err(refuse)?;
    let checksum = format!("{:x}", Sha256::digest(&bytes));
    if let Some(expected) = args.sha256.as_ref().filter(|hex| !hex.trim().eq_ignore_ascii_case(&checksum)) {
        let problem = format!("the SHA-256 of {from} is {checksum}, not {expected}, so nothing was installed");
        return Err(hinted(problem, "get the file and its checksum from their publisher again"));
    }

    let (dir, _alone) = lock(home)?;
    let settings = Config::load(home)?.plugins;
    let copy = draft(&dir, &bytes)?;
    let plugin = load(Source::File(copy.path().into()), &settings, home).await.map_err(|error| match error {
        PluginError::Load { fault, .. } => refuse(fault),
        other => explained(other),
    })?;
    let Manifest { id, version, needs, .. } = plugin.manifest();

    // An update takes the old file's place, whatever that is called.
    let holder = synced(&settings, home).await.find(id).await.ok();
    let place = match holder.as_ref().map(|old| old.source()) {
        None => dir.join(id).with_extension("wasm"),
        Some(Source::File(old)) if plugin.settings().path.is_none() => old.clone(),
        Some(other) => return Err(refuse(LoadFault::Duplicate { id: id.clone(), by: other.clone() })),
    };
    if holder.is_none() && load(Source::File(place.clone()), &settings, home).await.is_ok() {
        return Err(hinted(format!("{} holds another plugin", place.display()), "rename that file, or remove it"));
    }

    let mut allow = plugin.settings().allow.clone();
    // Any file can state the id, so one that takes another's place gets no grant unasked.
    let replaces = holder.as_ref().is_some_and(|old| !old.has_code_of(&plugin));
    if replaces && !args.path.is_dir() && allow.iter().any(|grant| !args.allow.contains(grant)) {
        let problem = format!("{from} would replace the installed `{id}` and get its grants: {}", joined(&allow));
        return Err(hinted(problem, format!("if it is an update that you trust, add {}", allow_option(&allow))));
    }
    let had = allow.len();
    for grant in &args.allow {
        if !allow.contains(grant) {
            allow.push(grant.clone());
        }
    }
    if allow.len() > had {
        edit_config(home, |text| config::allow(text, id, &allow[had..]))?;
    }
    copy.persist(&place).with_context(|| format!("cannot write {}", place.display()))?;
    tell_daemon(home).await;

    let verb = if holder.is_some() { "Updated" } else { "Installed" };
    print(format!("{verb} {id} {version} ({})", Export::list(plugin.exports())))?;
    print(format!("  file     {}\n  sha256   {checksum}\n  granted  {}", place.display(), joined(&allow)))?;
    let missing: Vec<_> = needs.iter().filter(|grant| !allow.contains(grant)).cloned().collect();
    if !missing.is_empty() {
        warn(format!("it asks for more\nhint: if you trust it, install it again with {}", allow_option(&missing)));
    }
    if !plugin.settings().enabled {
        warn(explained(PluginError::Disabled { id: id.clone() }));
    } else if plugin.exports().contains(&Export::Provider) {
        print(format!("To use it, set `agents.defaults.compaction.provider` to \"{id}\", or pass `--provider {id}`."))?;
    }
    Ok(())
}

pub async fn remove(id: &str, home: &Home) -> Result<()> {
    let (dir, _alone) = lock(home)?;
    let config = Config::load(home)?;
    let reports = synced(&config.plugins, home).await.reports();
    let found: Vec<_> = reports.iter().filter(|report| report.id == id).collect();
    if found.is_empty() {
        return Err(not_installed(id));
    }
    if found.iter().all(|report| report.path.is_none()) {
        return Err(hinted(format!("`{id}` is part of Tersely"), "it runs only when it is named or nothing else can"));
    }
    if config.all_agents().any(|agent| agent.compaction.provider.as_deref() == Some(id)) {
        let problem = format!("`{id}` is the configured provider, and the daemon would not start without it");
        return Err(hinted(problem, format!("change `compaction.provider` in {} first", home.config().display())));
    }

    // Its grants must not wait for the next plugin that takes the id.
    if config.plugins.entries.contains_key(id) {
        edit_config(home, |text| config::forget(text, id, &["allow", "path"]))?;
    }
    // A file elsewhere is the user's own.
    for file in found.iter().filter_map(|report| report.path.as_ref()).filter(|file| file.parent() == Some(&dir)) {
        fs::remove_file(file).map_err(EngineError::file("remove", file))?;
    }
    tell_daemon(home).await;
    print(format!("Removed {id}"))
}

fn allow_option(grants: &[Grant]) -> String {
    format!("`--allow {}`", joined(grants).replace(' ', ""))
}

/// The plugins' folder, held against another install, which would overwrite this one's grants.
fn lock(home: &Home) -> Result<(PathBuf, File)> {
    let dir = Registry::new(home.path()).dir();
    let open = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let held = File::open(&dir)?;
        held.lock().map(|()| held)
    };
    let held = open().map_err(EngineError::file("open", &dir))?;
    Ok((dir, held))
}

/// A hidden file that is ready to be renamed into place.
fn draft(dir: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let write = || {
        let mut file = NamedTempFile::new_in(dir)?;
        file.write_all(bytes)?;
        file.as_file().sync_all().map(|()| file)
    };
    Ok(write().map_err(EngineError::file("write in", dir))?)
}

fn edit_config(home: &Home, change: impl FnOnce(&str) -> tersely_engine::Result<String>) -> Result<()> {
    let path = home.config();
    let attempt = || {
        let changed = change(&edit::read(home)?)?;
        Config::parse(&changed, &path)?;
        edit::write(home, &changed)
    };
    attempt()
        .map_err(|error| hinted(format!("cannot edit {}: {error}", path.display()), "edit `plugins.entries` by hand"))
}

/// The daemon would notice by itself, but not before the user's next command.
async fn tell_daemon(home: &Home) {
    if home.address().is_none() {
        return;
    }
    let reload = async |client: &Client| client.call::<serde::de::IgnoredAny>(Method::POST, "/v1/reload", &()).await;
    if let Err(error) = Client::with(home.clone(), reload).await {
        warn(format!("the daemon has not taken up the change: {error:#}"));
    }
}
