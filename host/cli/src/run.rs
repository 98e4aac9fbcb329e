//! `tersely run`: starts a program with its base URLs pointing at the proxy. A known coding agent also gets
//! recall, and leaves compaction to Tersely.

use std::ffi::OsString;
use std::io::ErrorKind;

use anyhow::Result;
use tersely_engine::SessionKey;
use tersely_gateway::config::Config;
use tersely_gateway::{Home, recall_token};
use tokio::process::Command;

use crate::attach::{Attached, Summaries};
use crate::client::escape;
use crate::harness::{Harness, Launch, Site};
use crate::mcp::SESSION_VARIABLE;
use crate::output::{self, hinted};
use crate::record::Record;
use crate::route::{NO_PROXY, Proxy, add_provider_hint, has_http_proxy, variable};
use crate::settings::Files;

/// For each provider: whether its clients expect the API's version in a base URL, and the variables they read.
const CLIENTS: [(&str, bool, &[&str]); 2] =
    [("openai", true, &["OPENAI_BASE_URL", "OPENAI_API_BASE"]), ("anthropic", false, &["ANTHROPIC_BASE_URL"])];
/// From here on, an exit code says that a signal ended the command.
const FIRST_SIGNAL_CODE: i32 = 128;

#[derive(clap::Args)]
pub struct Args {
    /// Keep the conversation under this name, and set TERSELY_MCP_URL and TERSELY_MCP_TOKEN for recall
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    session: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let config = Config::load(&home)?;
    let recall = args.session.as_deref().map(|name| SessionKey::of_proxy("*", name.trim())).transpose()?;
    let (agent, mut files, mut session) =
        (Harness::of_program(&args.command[0]), Files::default(), args.session.clone());
    if let Some(agent) = agent {
        // Else a set-up's values would pass for the user's, and outrank the shell's.
        let record = Record::read(&home, agent)?;
        if let Err(error) = record.undo(&mut files) {
            output::warn(format!("{error:#}"));
        }
        session = session.or(record.session);
    }
    let daemon = Attached::to(&home).await?;
    let proxy = Proxy::new(config, daemon.address, session)?;

    let (site, arguments) = (Site { home: &home, proxy: &proxy, files: &files }, &args.command[1..]);
    let launch = agent.map_or_else(|| launch_program(&site, arguments), |agent| launch_agent(&site, agent, arguments));
    let mut command = Command::new(&args.command[0]);
    // An agent may have an HTTP proxy in files of its own.
    if agent.is_some() || has_http_proxy() {
        command.envs(NO_PROXY.map(|name| (name, proxy.no_proxy(variable))));
    }
    command.args(launch.arguments).envs(launch.variables);
    command.envs(args.session.map(|name| (SESSION_VARIABLE, name)));
    if let Some(key) = recall {
        command.env("TERSELY_MCP_URL", format!("http://{}/mcp/{}", proxy.address, escape(key.rest())));
        command.env("TERSELY_MCP_TOKEN", recall_token(&home.token()?, &key));
    }
    let code = supervise(&mut command).await.unwrap_or_else(|cause| {
        let problem = format!("cannot run {}: {cause}", args.command[0].display());
        output::report(&hinted(problem, "check its name, its permissions and PATH"));
        // As a shell has it.
        if cause.kind() == ErrorKind::NotFound { 127 } else { 126 }
    });
    drop(launch.temporary_file);
    daemon.leave(if code < FIRST_SIGNAL_CODE { Summaries::Finish } else { Summaries::Drop }).await;
    std::process::exit(code)
}

fn launch_program(site: &Site, arguments: &[OsString]) -> Launch {
    let (variables, left_alone) = base_urls(site.proxy);
    // A value is not shown, as a URL can hold a key.
    for name in left_alone {
        let api = if name.starts_with("ANTHROPIC") { "anthropic-messages" } else { "openai-completions" };
        let problem = format!("{name} is left as it is, so requests to it are not compacted");
        output::warn(hinted(problem, add_provider_hint(site.home, api)));
    }
    Launch { arguments: arguments.to_vec(), variables, ..Launch::default() }
}

/// An agent that Tersely cannot serve starts as it would have without it.
fn launch_agent(site: &Site, agent: Harness, arguments: &[OsString]) -> Launch {
    let unchanged = Launch { arguments: arguments.to_vec(), ..Launch::default() };
    match agent.launch(site, arguments) {
        Ok(Some(launch)) => Launch { variables: [base_urls(site.proxy).0, launch.variables].concat(), ..launch },
        Ok(None) => unchanged,
        Err(error) => {
            output::warn(format!("{} runs without Tersely: {error:#}", agent.name()));
            // This fails if its settings cannot be read, which the warning has just said.
            agent.launch_alone(site, arguments).unwrap_or(unchanged)
        }
    }
}

/// The variables to set, and those whose address no provider has.
fn base_urls(proxy: &Proxy) -> (Vec<(&'static str, String)>, Vec<&'static str>) {
    let (mut urls, mut left_alone) = (Vec::new(), Vec::new());
    for (default, is_versioned, names) in CLIENTS {
        // A program may read any of the names, so one that is unset follows one that is set.
        let first = names.iter().find_map(|name| variable(name));
        for &name in names {
            match proxy.route(variable(name).or(first.clone()).as_deref(), default) {
                Some(mut route) => {
                    route.is_versioned = is_versioned;
                    urls.push((name, route.to_string()));
                }
                None => left_alone.extend(variable(name).map(|_| name)),
            }
        }
    }
    (urls, left_alone)
}

/// Runs the command to its end, passing signals on, and gives its exit code.
#[cfg(unix)]
async fn supervise(command: &mut Command) -> std::io::Result<i32> {
    use std::os::unix::process::ExitStatusExt;

    use futures_util::{StreamExt, stream};
    use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use nix::unistd::{Pid, getpgrp, tcgetpgrp};

    let listen = |signal: Signal| {
        let mut heard = tokio::signal::unix::signal((signal as i32).into())?;
        std::io::Result::Ok(stream::poll_fn(move |context| heard.poll_recv(context)).map(move |()| signal))
    };
    let signals: Result<Vec<_>, _> =
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].map(listen).into_iter().collect();
    let mut signals = stream::select_all(signals?);
    let mut child = command.spawn()?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            Some(signal) = signals.next() => {
                // A terminal sends its own to both processes, and to many agents a second Ctrl-C means quit.
                let in_front = std::fs::File::open("/dev/tty").is_ok_and(|tty| tcgetpgrp(tty) == Ok(getpgrp()));
                if let Some(id) = child.id().filter(|_| !(in_front && matches!(signal, SIGINT | SIGQUIT))) {
                    // It fails only if the child has just ended.
                    let _ = nix::sys::signal::kill(Pid::from_raw(id.cast_signed()), signal);
                }
            }
        }
    };
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}

#[cfg(not(unix))]
async fn supervise(command: &mut Command) -> std::io::Result<i32> {
    // The console sends Ctrl-C to both processes, and this one must outlive it.
    tokio::spawn(tokio::signal::ctrl_c());
    Ok(command.status().await?.code().unwrap_or(1))
}
