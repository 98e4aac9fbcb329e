//! Claude Code takes its base URL and its switches from variables, and the `env` of its settings overrides those.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tersely_gateway::config::overlay;

use super::arguments;
use super::site::{Launch, NO_LIMIT, SERVER, Site, folder, unknown_address};
use crate::output::hinted;
use crate::route::variable;
use crate::settings::Edit;

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const RECALL_TOOLS: &str = "mcp__tersely";
/// Each has it call a cloud's own endpoint, whatever the base URL.
const CLOUDS: [&str; 6] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
];
const SUBCOMMANDS: [&str; 24] = [
    "accept-program",
    "agents",
    "attach",
    "auth",
    "auto-mode",
    "daemon",
    "doctor",
    "gateway",
    "import",
    "install",
    "kill",
    "logs",
    "mcp",
    "plugin",
    "plugins",
    "purge",
    "remote-control",
    "respawn",
    "rm",
    "setup-token",
    "stop",
    "ultrareview",
    "update",
    "upgrade",
];
const MANAGED_FOLDER: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };
/// It compacts this far below its auto-compact window.
const RESERVE: u32 = 33_000;

pub fn launch(site: &Site, given: &[OsString]) -> Result<Option<Launch>> {
    if arguments::start_with(given, &SUBCOMMANDS) {
        return Ok(None);
    }
    if let Some(option) = arguments::first_of(given, &["--bg", "--background"]) {
        return Err(hinted(format!("with {option} it outlives this command"), "use `tersely setup claude`"));
    }
    let last = |name| arguments::values(given, &[name]).pop();
    let own = last("--settings");
    let own_file = own.as_ref().map(|own| Path::new(own.value)).filter(|path| path.is_file());
    let mut own_settings = match (&own, own_file) {
        (_, Some(file)) => site.files.json(file)?,
        (Some(own), None) => serde_json::from_str(own.value).context("--settings is neither a file nor JSON")?,
        (None, None) => json!({}),
    };
    let sources = last("--setting-sources").map_or("user,project,local", |sources| sources.value);
    let mut settings =
        read_settings(site, if arguments::first_of(given, &["--restricted"]).is_some() { "" } else { sources })?;
    overlay(&mut settings, &own_settings);
    let variables = variables(site, &settings, last("--autocompact").map(|window| window.value))?;

    let mut launch = Launch { arguments: given.to_vec(), ..Launch::default() };
    if variables.iter().any(|(name, _)| settings["env"].get(name).is_some()) {
        // Only `--settings` outranks the files, and only the last one counts.
        variables.iter().for_each(|(name, value)| overlay(&mut own_settings, &json!({ "env": { *name: value } })));
        let mut merged = OsString::from(own_settings.to_string());
        if let Some(file) = own_file {
            // It may hold a key, and its permission rules are relative to its folder.
            let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
            let copy = tempfile::Builder::new().prefix(".tersely-").suffix(".json").tempfile_in(folder);
            let mut copy = copy.context("cannot write a copy of the --settings file beside it")?;
            copy.write_all(merged.as_encoded_bytes())?;
            merged = copy.path().into();
            launch.temporary_file = Some(copy.into_temp_path());
        }
        launch.arguments.splice(own.map_or(0..0, |own| own.at), ["--settings".into(), merged]);
    }
    // It refuses to start with other servers than an organisation's list.
    if !Path::new(MANAGED_FOLDER).join("managed-mcp.json").exists() {
        // With `=`, these lists end before the user's own arguments.
        let servers = json!({ "mcpServers": { SERVER: recall_server(site)? } });
        let recall = [format!("--mcp-config={servers}"), format!("--allowedTools={RECALL_TOOLS}")];
        launch.arguments.splice(0..0, recall.map(OsString::from));
    }
    Ok(Some(Launch { variables, ..launch }))
}

pub fn setup(site: &Site) -> Result<Vec<Edit>> {
    let (state, settings) = (state_file()?, user_settings()?);
    let mut edits = vec![
        Edit::set(&state, ["mcpServers", SERVER], recall_server(site)?),
        Edit::add(&settings, ["permissions", "allow"], RECALL_TOOLS),
    ];
    let variables = variables(site, &read_settings(site, "user")?, None)?;
    edits.extend(variables.into_iter().map(|(name, value)| Edit::set(&settings, ["env", name], value)));
    Ok(edits)
}

fn recall_server(site: &Site) -> Result<Value> {
    let mut server = site.recall_server()?;
    // Otherwise the model has to search for the two tools before it can call one.
    overlay(&mut server, &json!({ "type": "stdio", "alwaysLoad": true }));
    Ok(server)
}

fn variables(site: &Site, settings: &Value, window_option: Option<&str>) -> Result<Vec<(&'static str, String)>> {
    let managed = managed_settings(site)?;
    if managed["env"].get(BASE_URL).is_some() {
        return Err(hinted(format!("managed settings fix {BASE_URL}"), "ask whoever manages this machine"));
    }
    let value = |name: &str| {
        let set = managed["env"].get(name).or(settings["env"].get(name)).map(as_text);
        set.or_else(|| variable(name)).filter(|value| !value.is_empty())
    };
    let is_on = |name: &&str| value(name).is_some_and(|on| ["1", "true", "yes", "on"].contains(&&*on.to_lowercase()));
    if let Some(cloud) = CLOUDS.into_iter().find(is_on) {
        return Err(hinted(
            format!("{cloud} is set, and the proxy does not speak that cloud's API"),
            "unset it to use Tersely",
        ));
    }

    let mut route =
        site.proxy.route(value(BASE_URL).as_deref(), "anthropic").ok_or_else(|| unknown_address(BASE_URL))?;
    let window = value("CLAUDE_CODE_AUTO_COMPACT_WINDOW").or(window_option.map(str::to_owned));
    let window = window.or(settings.get("autoCompactWindow").map(as_text)).and_then(|size| tokens(&size));
    route.threshold = window.and_then(|window| window.checked_sub(RESERVE)).or(route.threshold);

    // These headers tell a turn from a title or from its own `/compact`.
    let mut variables = vec![(BASE_URL, route.to_string()), ("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1".into())];
    if site.proxy.compacts(&route) {
        variables.push(("DISABLE_AUTO_COMPACT", "1".into()));
        // Without its own compaction it would stop near the window, and never send the request that Tersely shrinks.
        variables.push(("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", NO_LIMIT.to_string()));
    }
    Ok(variables)
}

/// The files of `sources`, merged as Claude Code does.
fn read_settings(site: &Site, sources: &str) -> Result<Value> {
    let here = std::env::current_dir()?;
    let repository = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let files = [
        ("user", user_settings()?),
        ("project", here.join(".claude/settings.json")),
        ("local", here.join(".claude/settings.local.json")),
        ("local", repository.join(".claude/settings.local.json")),
    ];
    let mut settings = json!({ "env": site.files.json(&state_file()?)?["env"] });
    for (_, file) in files.iter().filter(|(source, _)| sources.split(',').any(|given| given.trim() == *source)) {
        overlay(&mut settings, &site.files.json(file)?);
    }
    Ok(settings)
}

fn managed_settings(site: &Site) -> Result<Value> {
    let drop_ins =
        std::fs::read_dir(Path::new(MANAGED_FOLDER).join("managed-settings.d")).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        drop_ins.map(|file| file.path()).filter(|file| file.extension() == Some("json".as_ref())).collect();
    files.sort();
    files.insert(0, Path::new(MANAGED_FOLDER).join("managed-settings.json"));
    // Its copy of what an organisation's server has set.
    files.push(user_settings()?.with_file_name("remote-settings.json"));
    let mut settings = json!({});
    for file in files {
        overlay(&mut settings, &site.files.json(&file)?);
    }
    Ok(settings)
}

fn user_settings() -> Result<PathBuf> {
    Ok(folder("CLAUDE_CONFIG_DIR", ".claude")?.join("settings.json"))
}

/// Where it keeps the MCP servers of all projects.
fn state_file() -> Result<PathBuf> {
    Ok(folder("CLAUDE_CONFIG_DIR", "")?.join(".claude.json"))
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// A size such as `500000`, `500k` or `1m`.
fn tokens(size: &str) -> Option<u32> {
    let size = size.to_lowercase();
    let scaled = [("k", 1e3), ("m", 1e6), ("", 1.0)]
        .into_iter()
        .find_map(|(unit, scale)| size.strip_suffix(unit)?.parse::<f64>().ok().map(|number| number * scale));
    scaled.map(|tokens| tokens as u32)
}
