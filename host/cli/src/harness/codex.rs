//! Codex takes everything from `config.toml`, and `-c` overrides a key of it for one run.
//!
//! Only the base URL of the provider in use changes. So its login, its list of threads to resume and
//! the features that depend on the provider stay as they are.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tersely_gateway::config::overlay;

use super::arguments;
use super::site::{Installed, Launch, NO_LIMIT, Plan, SERVER, Site, folder};
use crate::output::hinted;
use crate::route::Route;
use crate::settings::{Applied, Edit, Files, toml};

const SYSTEM_CONFIG: &str = "/etc/codex/config.toml";
/// It outranks even `-c`.
const MANAGED_CONFIG: &str = "/etc/codex/managed_config.toml";
/// Those that hold no conversation.
const OTHER_SUBCOMMANDS: [&str; 10] =
    ["completion", "debug", "doctor", "features", "login", "logout", "mcp", "plugin", "sandbox", "update"];
const CONFIG_OPTIONS: [&str; 2] = ["--config", "-c"];
const WINDOW: &str = "model_context_window";
const COMPACT_LIMIT: &str = "model_auto_compact_token_limit";
const LIMIT_SCOPE: &str = "model_auto_compact_token_limit_scope";
const USUAL_WINDOW: u64 = 272_000;
/// The provider of Tersely's that takes a ChatGPT login's token.
const PLAN: &str = "chatgpt";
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
    check_env_file(site)?;
    let (config, on_disk) = (read_config(site.files, given)?, read_config(&Files::default(), given)?);
    let (_, mut overrides) = overrides(site, &config)?;
    if on_disk["mcp_servers"].get(SERVER).is_none() {
        overrides.push(recall_server(site)?);
    }
    // The last value of a key wins.
    with_options(given, [over_set_up(site, &config, &on_disk)?, overrides].concat()).map(Some)
}

pub fn launch_alone(site: &Site, given: &[OsString]) -> Result<Launch> {
    let (config, on_disk) = (read_config(site.files, given)?, read_config(&Files::default(), given)?);
    with_options(given, over_set_up(site, &config, &on_disk)?)
}

pub fn setup(site: &Site) -> Result<Plan> {
    let (route, overrides) = overrides(site, &read_config(site.files, &[])?)?;
    let (file, overrides) = (user_config()?, overrides.into_iter().chain([recall_server(site)?]));
    let edits = overrides.map(|(path, value)| Edit::set(&file, path, value));
    Ok(Plan { edits: edits.chain([no_proxy(site.proxy.address)?]).collect(), route: Some(route) })
}

pub fn installed() -> Option<Installed> {
    let config = Files::default().toml(&user_config().ok()?).ok()?;
    let base_url = base_url_path(&config).map_or(&Value::Null, |path| at(&config, &path));
    Installed::calling(&config["mcp_servers"][SERVER], base_url)
}

pub fn recognise(installed: &Installed) -> Result<Vec<Applied>> {
    let (files, file) = (Files::default(), user_config()?);
    let config = files.toml(&file)?;
    let mut edits: Vec<_> = compaction_off().map(|(path, value)| Edit::set(&file, path, value)).into();
    edits.push(Edit::set(&file, ["mcp_servers", SERVER], config["mcp_servers"][SERVER].clone()));
    edits.extend(installed.address.map(no_proxy).transpose()?);

    let mut found: Vec<_> = edits.into_iter().filter(|edit| edit.holds(&files)).map(|edit| edit.found(None)).collect();
    if installed.route.is_some() {
        let path = base_url_path(&config)?;
        found.push(Edit::set(&file, &path, at(&config, &path).clone()).found(installed.own_base_url("openai")));
    }
    Ok(found)
}

/// The configuration that it starts with.
fn read_config(files: &Files, given: &[OsString]) -> Result<Value> {
    let mut config = files.toml(Path::new(SYSTEM_CONFIG))?;
    if arguments::first_of(given, &["--ignore-user-config"]).is_none() {
        overlay(&mut config, &files.toml(&user_config()?)?);
    }
    if let Some(profile) = arguments::values(given, &["--profile", "-p"]).pop() {
        let file = user_config()?.with_file_name(format!("{}.config.toml", profile.value));
        overlay(&mut config, &files.toml(&file)?);
    }
    let own = arguments::values(given, &CONFIG_OPTIONS);
    for (key, text) in own.iter().filter_map(|option| option.value.split_once('=')) {
        let value = toml::parse_value(text).unwrap_or_else(|| text.trim().trim_matches(['"', '\'']).into());
        overlay(&mut config, &key.trim().rsplit('.').fold(value, |inner, name| json!({ name: inner })));
    }
    Ok(config)
}

fn with_options(given: &[OsString], overrides: Vec<Override>) -> Result<Launch> {
    let mut options = Vec::new();
    for (path, value) in overrides {
        options.extend(["-c".into(), format!("{}={}", path.join("."), toml::value_of(&value)?).into()]);
    }
    let after_own = arguments::values(given, &CONFIG_OPTIONS).last().map_or(0, |option| option.at.end);
    let mut arguments = given.to_vec();
    arguments.splice(after_own..after_own, options);
    Ok(Launch { arguments, ..Launch::default() })
}

/// Gives a run the user's own values in place of a set-up's, and points the set-up's server at this run's daemon.
fn over_set_up(site: &Site, own: &Value, on_disk: &Value) -> Result<Vec<Override>> {
    // `-c` cannot remove a key, so these stand for one that was not there.
    let window = own[WINDOW].as_u64().unwrap_or(USUAL_WINDOW);
    let mut usual = vec![top(WINDOW, window), top(COMPACT_LIMIT, window / 10 * 9), top(LIMIT_SCOPE, "total")];
    usual.extend(base_url_path(own).ok().map(|path| (path, json!(""))));
    let mut overrides = Vec::new();
    for (path, usual) in usual.into_iter().filter(|(path, _)| at(own, path) != at(on_disk, path)) {
        let earlier = Some(at(own, &path).clone()).filter(|value| !value.is_null());
        overrides.push((path, earlier.unwrap_or(usual)));
    }
    // `-c` would mix its keys with those of a server of the user's own.
    let (path, server) = recall_server(site)?;
    if at(on_disk, &path) != at(own, &path) && *at(on_disk, &path) != server {
        overrides.push((path, server));
    }
    Ok(overrides)
}

fn overrides(site: &Site, config: &Value) -> Result<(Route, Vec<Override>)> {
    let managed = site.files.toml(Path::new(MANAGED_CONFIG))?;
    if ["model_provider", "model_providers", "openai_base_url"].iter().any(|key| managed.get(key).is_some()) {
        return Err(hinted(format!("{MANAGED_CONFIG} fixes its provider"), "ask whoever manages this machine"));
    }
    let path = base_url_path(config)?;
    let base_url = at(config, &path).as_str().filter(|url| !url.is_empty());
    let route = site.proxy.route(base_url, "openai");
    let mut route = route.ok_or_else(|| site.unknown_address(&path.join("."), "openai-responses"))?;
    if base_url.is_none() {
        route.plan = plan(site)?;
    }
    route.threshold = own_threshold(config).or(route.threshold);

    let mut overrides = vec![(path, json!(route.to_string()))];
    if site.proxy.compacts(&route) {
        overrides.extend(compaction_off());
    }
    Ok((route, overrides))
}

/// It has no switch. In this scope it takes the limit as it is, and stops only at the model's largest window.
fn compaction_off() -> [Override; 3] {
    [top(WINDOW, NO_LIMIT), top(COMPACT_LIMIT, NO_LIMIT), top(LIMIT_SCOPE, "body_after_prefix")]
}

fn base_url_path(config: &Value) -> Result<Vec<String>> {
    let id = config["model_provider"].as_str().unwrap_or("openai");
    let provider = &config["model_providers"][id];
    if id == "openai" {
        return Ok(vec!["openai_base_url".into()]);
    }
    // A request that is signed for AWS cannot be changed, and `-c` cannot spell a key with a dot.
    if !provider.is_object() || provider.get("aws").is_some() || id.contains('.') {
        let problem = format!("its provider `{id}` cannot be given another base URL");
        return Err(hinted(problem, "define one with a `base_url` under `model_providers` in its config.toml"));
    }
    Ok(["model_providers", id, "base_url"].map(str::to_owned).into())
}

/// The provider for a ChatGPT login, which `models.mode: "replace"` may have left out.
fn plan(site: &Site) -> Result<Option<String>> {
    if site.proxy.has_provider(PLAN) {
        return Ok(Some(PLAN.into()));
    }
    let login = site.files.json(&user_config()?.with_file_name("auth.json")).unwrap_or_default();
    if login["tokens"].is_object() && !login["OPENAI_API_KEY"].is_string() {
        let hint = format!("add it to `models.providers` in {}, or remove `models.mode`", site.home.config().display());
        return Err(hinted(format!("it has a ChatGPT login, and Tersely has no provider `{PLAN}`"), hint));
    }
    Ok(None)
}

/// It fills in the two variables as it starts, so the shell's own hosts stay.
fn no_proxy(address: SocketAddr) -> Result<Edit> {
    Ok(Edit::line(&env_file()?, format!("NO_PROXY=\"{},${{NO_PROXY}},${{no_proxy}}\" # For Tersely.", address.ip())))
}

/// That file outranks the variables that a run is given.
fn check_env_file(site: &Site) -> Result<()> {
    let (file, host) = (env_file()?, site.proxy.address.ip().to_string());
    let text = Files::default().text(&file)?.unwrap_or_default();
    let list = text.lines().rev().find_map(|line| line.trim().trim_start_matches("export ").strip_prefix("NO_PROXY="));
    if list.is_some_and(|list| ![&*host, "NO_PROXY", "*"].iter().any(|enough| list.contains(enough))) {
        let problem = format!("NO_PROXY in {} would let an HTTP proxy read its key", file.display());
        return Err(hinted(problem, format!("add {host} to that list")));
    }
    Ok(())
}

fn top(key: &str, value: impl Into<Value>) -> Override {
    (vec![key.into()], value.into())
}

fn at<'a>(config: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(config, |table, key| &table[key])
}

/// Where it would compact, if the user has moved that.
fn own_threshold(config: &Value) -> Option<u32> {
    let [window, limit] =
        [WINDOW, COMPACT_LIMIT].map(|key| config[key].as_u64().filter(|&size| size < NO_LIMIT.into()));
    window.or(limit)?;
    (window.unwrap_or(USUAL_WINDOW) / 10 * 9).min(limit.unwrap_or(u64::MAX)).try_into().ok()
}

fn recall_server(site: &Site) -> Result<Override> {
    let mut server = site.server_at_address()?;
    // `required` has it wait for the server, and so for the daemon, before its first request.
    let own = json!({ "env_vars": DAEMON_VARIABLES, "required": true, "default_tools_approval_mode": "approve" });
    overlay(&mut server, &own);
    Ok((vec!["mcp_servers".into(), SERVER.into()], server))
}

fn env_file() -> Result<PathBuf> {
    Ok(user_config()?.with_file_name(".env"))
}

fn user_config() -> Result<PathBuf> {
    Ok(folder("CODEX_HOME", ".codex")?.join("config.toml"))
}
