//! Claude Code takes its base URL and its switches from variables, and the `env` of its settings overrides those.

mod settings;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tersely_gateway::config::overlay;

use self::settings::{ALL_SOURCES, CommandLine, MANAGED_FOLDER, state_file, user_file};
use super::arguments;
use super::site::{Installed, Launch, NO_LIMIT, Plan, SERVER, Site, Variables, text_of, this_program};
use crate::output::hinted;
use crate::route::{NO_PROXY, Route, has_http_proxy, hosts, variable};
use crate::settings::{Applied, Edit, Files};

const BASE_URL: &str = "ANTHROPIC_BASE_URL";
/// These headers tell a turn from a title or from its own `/compact`.
const HINT_HEADERS: &str = "CLAUDE_CODE_GATEWAY_HINT_HEADERS";
const NO_COMPACTION: &str = "DISABLE_AUTO_COMPACT";
/// Without its own compaction it would stop near the window, and never send the request that Tersely shrinks.
const BLOCKING_LIMIT: &str = "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE";
const SET_UP_VARIABLES: [&str; 6] = [BASE_URL, HINT_HEADERS, NO_COMPACTION, BLOCKING_LIMIT, NO_PROXY[0], NO_PROXY[1]];
/// Where `tersely run` has its daemon, which may be that of another state folder than the set-up's.
const RUN_ADDRESS: &str = "TERSELY_RUN_ADDRESS";
const HOOKS: [&str; 2] = ["hooks", "UserPromptSubmit"];
/// Only the code 2 stops a prompt. This way a binary that is gone stops it too.
const HOOK_ENDING: &str = " claude-hook || exit 2";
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
/// It compacts this far below its auto-compact window.
const RESERVE: u32 = 33_000;

pub fn launch(site: &Site, given: &[OsString]) -> Result<Option<Launch>> {
    if arguments::start_with(given, &SUBCOMMANDS) {
        return Ok(None);
    }
    if let Some(option) = arguments::first_of(given, &["--bg", "--background"]) {
        let refusal = hinted(format!("with {option} it outlives this command"), "use `tersely setup claude`");
        return if installed().is_some() { Ok(None) } else { Err(refusal) };
    }
    let line = CommandLine::read(given, site.files)?;
    let (_, mut variables) = variables(site, &line.settings(site.files)?, line.last("--autocompact"))?;
    let mut earlier = earlier_values(site, &line)?;
    earlier.retain(|(name, _)| variables.iter().all(|(set, _)| set != name));
    variables.extend(earlier);
    let mut launch = line.with(variables)?;
    launch.arguments.splice(0..0, recall_options(site)?);
    launch.variables.push((RUN_ADDRESS, site.proxy.address.to_string()));
    Ok(Some(launch))
}

pub fn launch_alone(site: &Site, given: &[OsString]) -> Result<Launch> {
    let line = CommandLine::read(given, site.files)?;
    let earlier = earlier_values(site, &line)?;
    line.with(earlier)
}

pub fn setup(site: &Site) -> Result<Plan> {
    let (state, file) = (state_file()?, user_file()?);
    // It would ignore the whole file.
    site.files.require_plain_json(&file)?;
    let mut edits = vec![
        Edit::set(&state, ["mcpServers", SERVER], recall_server(site)?),
        Edit::add(&file, ["permissions", "allow"], RECALL_TOOLS),
        Edit::add(&file, HOOKS, hook(site)?),
    ];
    let (route, variables) = variables(site, &settings::read(site.files, "user")?, None)?;
    edits.extend(variables.into_iter().map(|(name, value)| Edit::set(&file, ["env", name], value)));
    Ok(Plan { edits, route: Some(route) })
}

pub fn installed() -> Option<Installed> {
    let files = Files::default();
    let (state, settings) = (files.json(&state_file().ok()?).ok()?, files.json(&user_file().ok()?).ok()?);
    Installed::calling(&state["mcpServers"][SERVER], &settings["env"][BASE_URL])
}

pub fn recognise(installed: &Installed) -> Result<Vec<Applied>> {
    let (files, state, file) = (Files::default(), state_file()?, user_file()?);
    let settings = files.json(&file)?;
    let mut edits = vec![
        Edit::set(&state, ["mcpServers", SERVER], files.json(&state)?["mcpServers"][SERVER].clone()),
        Edit::add(&file, ["permissions", "allow"], RECALL_TOOLS),
    ];
    let is_ours = |hook: &&Value| hook["hooks"][0]["command"].as_str().is_some_and(|it| it.ends_with(HOOK_ENDING));
    let hooks = settings[HOOKS[0]][HOOKS[1]].as_array().into_iter().flatten().filter(is_ours);
    edits.extend(hooks.map(|hook| Edit::add(&file, HOOKS, hook.clone())));
    let host = installed.address.map(|address| address.ip().to_string()).unwrap_or_default();
    let variables = [(HINT_HEADERS, "1".into())].into_iter().chain(compaction_off());
    let variables = variables.chain(NO_PROXY.map(|name| (name, host.clone())));
    edits.extend(variables.map(|(name, value)| Edit::set(&file, ["env", name], value)));

    let mut found: Vec<_> = edits.into_iter().filter(|edit| edit.holds(&files)).map(|edit| edit.found(None)).collect();
    if installed.route.is_some() {
        let base_url = Edit::set(&file, ["env", BASE_URL], settings["env"][BASE_URL].clone());
        found.push(base_url.found(installed.own_base_url("anthropic")));
    }
    Ok(found)
}

/// For its hook, which has the variables that are in force. None if its requests do not go to the set-up's address.
pub fn route_in_force() -> Option<Route> {
    let route = Route::parse(&variable(BASE_URL)?).filter(|_| cloud(variable).is_none())?;
    installed().is_none_or(|installed| installed.address == Some(route.address)).then_some(route)
}

/// For its hook: whether `tersely run` has a daemon on this route already.
pub fn is_served_by_run(route: &Route) -> bool {
    variable(RUN_ADDRESS) == Some(route.address.to_string())
}

/// For its hook: the set-up outranks the variables that Claude Code was started with, which only Linux shows.
/// That is an error if a key would reach another host, and otherwise may be worth a warning.
pub fn compare_with_shell(site: &Site, route: &Route) -> Result<Option<String>> {
    let started_with = variable("CLAUDE_PID").and_then(|id| std::fs::read(format!("/proc/{id}/environ")).ok());
    let started_with = String::from_utf8_lossy(started_with.as_deref().unwrap_or_default());
    let Ok(own) = settings::read(site.files, ALL_SOURCES) else { return Ok(None) };
    let outranked = |name: &str| {
        let value = started_with.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))?;
        (!value.trim().is_empty() && own["env"].get(name).is_none()).then_some(value)
    };
    if let Some(url) = outranked(BASE_URL)
        && site.proxy.route(Some(url), &route.provider).is_none_or(|meant| meant.provider != route.provider)
    {
        let destination = site.proxy.destination(route);
        return Err(hinted(
            format!("Tersely's set-up outranks your shell's {BASE_URL}, so your key would go to {destination}"),
            "start it with `tersely run -- claude`, which follows the shell",
        ));
    }
    let in_force = variable(NO_PROXY[0]).unwrap_or_default();
    let is_lost = |host| hosts(&in_force).all(|listed| listed != host && listed != "*");
    let loses_hosts = has_http_proxy() && NO_PROXY.into_iter().filter_map(outranked).flat_map(hosts).any(is_lost);
    let warning =
        "Tersely's set-up outranks your shell's NO_PROXY, which has changed. Run `tersely setup claude` again.";
    Ok(loses_hosts.then(|| warning.into()))
}

fn recall_server(site: &Site) -> Result<Value> {
    let mut server = site.server_at_address()?;
    // Otherwise the model has to search for the two tools before it can call one.
    overlay(&mut server, &json!({ "type": "stdio", "alwaysLoad": true }));
    Ok(server)
}

fn recall_options(site: &Site) -> Result<Vec<OsString>> {
    // It refuses to start with other servers than an organisation's list.
    if Path::new(MANAGED_FOLDER).join("managed-mcp.json").exists() {
        return Ok(Vec::new());
    }
    // With `=`, these lists end before the user's own arguments.
    let servers = json!({ "mcpServers": { SERVER: recall_server(site)? } });
    Ok(vec![format!("--mcp-config={servers}").into(), format!("--allowedTools={RECALL_TOOLS}").into()])
}

fn hook(site: &Site) -> Result<Value> {
    let quoted = |path: &Path| text_of(path).map(|text| format!("'{}'", text.replace('\'', r"'\''")));
    let command = format!("TERSELY_HOME={} {}{HOOK_ENDING}", quoted(site.home.path())?, quoted(&this_program()?)?);
    Ok(json!({ "hooks": [{ "type": "command", "command": command }] }))
}

/// What the variables that a set-up has changed would be without it. An empty one counts as unset.
fn earlier_values(site: &Site, line: &CommandLine) -> Result<Variables> {
    let (own, on_disk) = (line.settings(site.files)?, line.settings(&Files::default())?);
    let value = |name: &str| own["env"].get(name).map(as_text).or_else(|| variable(name));
    // To some programs an empty `no_proxy` cancels `NO_PROXY`.
    let earlier = |name| if NO_PROXY.contains(&name) { Some(site.proxy.no_proxy(value)) } else { value(name) };
    let changed = SET_UP_VARIABLES.into_iter().filter(|name| own["env"][name] != on_disk["env"][name]);
    Ok(changed.map(|name| (name, earlier(name).unwrap_or_default())).collect())
}

fn variables(site: &Site, settings: &Value, window_option: Option<&str>) -> Result<(Route, Variables)> {
    let managed = settings::managed(site.files)?;
    if managed["env"].get(BASE_URL).is_some() {
        return Err(hinted(format!("managed settings fix {BASE_URL}"), "ask whoever manages this machine"));
    }
    let value = |name: &str| {
        let set = managed["env"].get(name).or(settings["env"].get(name)).map(as_text);
        set.or_else(|| variable(name)).filter(|value| !value.is_empty())
    };
    if let Some(cloud) = cloud(value) {
        return Err(hinted(
            format!("{cloud} is set, and the proxy does not speak that cloud's API"),
            "unset it to use Tersely",
        ));
    }

    let route = site.proxy.route(value(BASE_URL).as_deref(), "anthropic");
    let mut route = route.ok_or_else(|| site.unknown_address(BASE_URL, "anthropic-messages"))?;
    let window = value("CLAUDE_CODE_AUTO_COMPACT_WINDOW").or(window_option.map(str::to_owned));
    let window = window.or(settings.get("autoCompactWindow").map(as_text)).and_then(|size| tokens(&size));
    route.threshold = window.and_then(|window| window.checked_sub(RESERVE)).or(route.threshold);

    let mut variables = vec![(BASE_URL, route.to_string()), (HINT_HEADERS, "1".into())];
    variables.extend(NO_PROXY.map(|name| (name, site.proxy.no_proxy(value))));
    if site.proxy.compacts(&route) {
        variables.extend(compaction_off());
    }
    Ok((route, variables))
}

fn compaction_off() -> Variables {
    vec![(NO_COMPACTION, "1".into()), (BLOCKING_LIMIT, NO_LIMIT.to_string())]
}

fn cloud(value: impl Fn(&str) -> Option<String>) -> Option<&'static str> {
    let is_on = |name: &&str| value(name).is_some_and(|on| ["1", "true", "yes", "on"].contains(&&*on.to_lowercase()));
    CLOUDS.into_iter().find(is_on)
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
