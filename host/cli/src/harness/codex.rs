//! Codex takes everything from `config.toml`, and `-c` overrides a key of it for one run.
//!
//! Only the base URL of the provider in use changes. So its login, its list of threads to resume and
//! the features that depend on the provider stay as they are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tersely_gateway::config::overlay;

use super::arguments;
use super::site::{Launch, NO_LIMIT, SERVER, Site, folder, unknown_address};
use crate::output::hinted;
use crate::settings::{Edit, toml};

const SYSTEM_CONFIG: &str = "/etc/codex/config.toml";
/// It outranks even `-c`.
const MANAGED_CONFIG: &str = "/etc/codex/managed_config.toml";
/// Those that hold no conversation.
const OTHER_SUBCOMMANDS: [&str; 10] =
    ["completion", "debug", "doctor", "features", "login", "logout", "mcp", "plugin", "sandbox", "update"];
const WINDOW: &str = "model_context_window";
const COMPACT_LIMIT: &str = "model_auto_compact_token_limit";
const USUAL_WINDOW: u64 = 272_000;
/// Codex hides other variables from an MCP server, and `tersely mcp` may have to serve as the daemon.
const DAEMON_VARIABLES: [&str; 12] = [
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "ALL_PROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// A key's path, and its value.
type Override = (Vec<String>, Value);

pub fn launch(site: &Site, given: &[OsString]) -> Result<Option<Launch>> {
    if arguments::start_with(given, &OTHER_SUBCOMMANDS) {
        return Ok(None);
    }
    if let Some(option) = arguments::first_of(given, &["--oss", "--remote", "--cloud"]) {
        return Err(hinted(format!("with {option} its provider is chosen elsewhere"), "name one in its config.toml"));
    }
    let mut config = site.files.toml(Path::new(SYSTEM_CONFIG))?;
    if arguments::first_of(given, &["--ignore-user-config"]).is_none() {
        overlay(&mut config, &site.files.toml(&user_config()?)?);
    }
    if let Some(profile) = arguments::values(given, &["--profile", "-p"]).pop() {
        let file = user_config()?.with_file_name(format!("{}.config.toml", profile.value));
        overlay(&mut config, &site.files.toml(&file)?);
    }
    let own = arguments::values(given, &["--config", "-c"]);
    for (key, text) in own.iter().filter_map(|option| option.value.split_once('=')) {
        let value = toml::parse_value(text).unwrap_or_else(|| text.trim().trim_matches(['"', '\'']).into());
        overlay(&mut config, &key.trim().rsplit('.').fold(value, |inner, name| json!({ name: inner })));
    }

    let mut overrides = overrides(site, &config)?;
    // `-c` would mix the keys of the two.
    if config["mcp_servers"].get(SERVER).is_none() {
        overrides.push(recall_server(site)?);
    }
    let mut options = Vec::new();
    for (path, value) in overrides {
        options.extend(["-c".into(), format!("{}={}", path.join("."), toml::value_of(&value)?).into()]);
    }
    // The last value of a key wins.
    let after_own = own.last().map_or(0, |option| option.at.end);
    let mut arguments = given.to_vec();
    arguments.splice(after_own..after_own, options);
    Ok(Some(Launch { arguments, ..Launch::default() }))
}

pub fn setup(site: &Site) -> Result<Vec<Edit>> {
    let (file, mut config) = (user_config()?, site.files.toml(Path::new(SYSTEM_CONFIG))?);
    overlay(&mut config, &site.files.toml(&file)?);
    let overrides = overrides(site, &config)?.into_iter().chain([recall_server(site)?]);
    Ok(overrides.map(|(path, value)| Edit::set(&file, path, value)).collect())
}

fn overrides(site: &Site, config: &Value) -> Result<Vec<Override>> {
    let managed = site.files.toml(Path::new(MANAGED_CONFIG))?;
    if ["model_provider", "model_providers", "openai_base_url"].iter().any(|key| managed.get(key).is_some()) {
        return Err(hinted(format!("{MANAGED_CONFIG} fixes its provider"), "ask whoever manages this machine"));
    }
    let path = match config["model_provider"].as_str().unwrap_or("openai") {
        "openai" => vec!["openai_base_url"],
        // A request that is signed for AWS cannot be changed, and `-c` cannot spell a key with a dot.
        id if config["model_providers"][id].is_object()
            && config["model_providers"][id].get("aws").is_none()
            && !id.contains('.') =>
        {
            vec!["model_providers", id, "base_url"]
        }
        id => {
            let problem = format!("its provider `{id}` cannot be given another base URL");
            return Err(hinted(problem, "define one with a `base_url` under `model_providers` in its config.toml"));
        }
    };
    let base_url = path.iter().fold(config, |table, &key| &table[key]).as_str().filter(|url| !url.is_empty());
    let mut route = site.proxy.route(base_url, "openai").ok_or_else(|| unknown_address(&path.join(".")))?;
    if base_url.is_none() {
        route.plan = Some("chatgpt".into());
    }
    route.threshold = own_threshold(config).or(route.threshold);

    let mut overrides = vec![(path, json!(route.to_string()))];
    if site.proxy.compacts(&route) {
        // It has no switch. In this scope it takes the limit as it is, and stops only at the model's largest window.
        overrides.push((vec![WINDOW], json!(NO_LIMIT)));
        overrides.push((vec![COMPACT_LIMIT], json!(NO_LIMIT)));
        overrides.push((vec!["model_auto_compact_token_limit_scope"], json!("body_after_prefix")));
    }
    Ok(overrides.into_iter().map(|(path, value)| (path.into_iter().map(str::to_owned).collect(), value)).collect())
}

/// Where it would compact, if the user has moved that.
fn own_threshold(config: &Value) -> Option<u32> {
    let [window, limit] =
        [WINDOW, COMPACT_LIMIT].map(|key| config[key].as_u64().filter(|&size| size < NO_LIMIT.into()));
    window.or(limit)?;
    (window.unwrap_or(USUAL_WINDOW) / 10 * 9).min(limit.unwrap_or(u64::MAX)).try_into().ok()
}

fn recall_server(site: &Site) -> Result<Override> {
    let mut server = site.recall_server()?;
    // `required` has it wait for the server, and so for the daemon, before its first request.
    let own = json!({ "env_vars": DAEMON_VARIABLES, "required": true, "default_tools_approval_mode": "approve" });
    overlay(&mut server, &own);
    Ok((vec!["mcp_servers".into(), SERVER.into()], server))
}

fn user_config() -> Result<PathBuf> {
    Ok(folder("CODEX_HOME", ".codex")?.join("config.toml"))
}
