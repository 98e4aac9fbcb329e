//! Writes the daemon's log, and prints it: `tersely logs`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use anyhow::Result;
use tersely_engine::EngineError;
use tersely_engine::files::private_file;
use tersely_gateway::Home;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::output::hinted;

/// A log of this size is copied to `tersely.log.1` and emptied.
const MAX_LOG_BYTES: u64 = 16 << 20;
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing new lines
    #[arg(long, short)]
    follow: bool,
    /// How many of the last lines to start with
    #[arg(long, short = 'n', default_value_t = 100)]
    lines: usize,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let mut file = File::open(home.log()).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => hinted("there is no log yet", "`tersely serve` writes one"),
        _ => EngineError::file("read", home.log())(cause).into(),
    })?;
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    let lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    io::stdout().write_all(&lines[lines.len().saturating_sub(args.lines)..].concat())?;
    if !args.follow {
        return Ok(());
    }
    loop {
        tokio::time::sleep(POLL).await;
        if file.metadata()?.len() < file.stream_position()? {
            file.rewind()?;
        }
        io::copy(&mut file, &mut io::stdout())?;
    }
}

/// Only Tersely's own crates log: their lines are known to hold no keys or message text.
fn own_crates(level: Level) -> Targets {
    Targets::new().with_target("tersely", level)
}

pub fn warnings_to_stderr() {
    let layer =
        tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false).without_time().with_target(false);
    tracing_subscriber::registry().with(layer).with(own_crates(Level::WARN)).init();
}

/// With `echo`, to standard error too.
pub fn to_file(home: &Home, echo: bool) -> Result<()> {
    let file = private_file().append(true).open(home.log()).map_err(EngineError::file("open", home.log()))?;
    let log = std::sync::Mutex::new(Log { file, home: home.clone(), echo });
    let layer = tracing_subscriber::fmt::layer().with_writer(log).with_ansi(false).with_target(false);
    tracing_subscriber::registry().with(layer).with(own_crates(Level::INFO)).init();
    Ok(())
}

struct Log {
    file: File,
    home: Home,
    echo: bool,
}

/// A full disk or a closed terminal costs log lines, and nothing more.
impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.file.metadata().is_ok_and(|file| file.len() > MAX_LOG_BYTES) {
            let _ = std::fs::copy(self.home.log(), self.home.log().with_added_extension("1"));
            let _ = self.file.set_len(0);
        }
        let _ = (self.file.write_all(line), self.echo.then(|| io::stderr().write_all(line)));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
