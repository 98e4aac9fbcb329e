//! Prints for people and for programs. Text from a conversation never steers the terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;
use tersely_engine::EngineError;
use tersely_sandbox::printable;
use tersely_server::ApiError;

use console::style;

/// An error whose last line says what to do.
pub fn hinted(problem: impl Display, hint: impl Display) -> anyhow::Error {
    anyhow::anyhow!("{problem}\nhint: {hint}")
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // The reader has what it wanted, as with `| head`.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("{} {}", style("error:").for_stderr().red().bold(), printable(&explain(error)));
    ExitCode::FAILURE
}

/// An error with its causes and its hint.
pub fn explain(error: &anyhow::Error) -> String {
    let own = error.downcast_ref::<EngineError>().map(EngineError::hint);
    let hint = own.or_else(|| error.downcast_ref::<ApiError>().map(|error| error.hint.clone()));
    format!("{error:#}{}", hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default())
}

pub fn warn(text: impl Display) {
    eprintln!("{} {}", style("warning:").for_stderr().yellow().bold(), printable(&text.to_string()));
}

pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", printable(&text.to_string()))?)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// Aligned columns with no rules, which read well in a pipe too.
pub fn print_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt())
}

/// With thousands separated.
pub fn count(number: impl Into<u64>) -> String {
    indicatif::HumanCount(number.into()).to_string()
}

/// How long ago a time in milliseconds since the epoch was.
pub fn ago(millis: i64) -> String {
    let elapsed = (jiff::Timestamp::now().as_millisecond() - millis).max(0).unsigned_abs();
    format!("{:#} ago", indicatif::HumanDuration(std::time::Duration::from_millis(elapsed)))
}

/// Shows on a terminal's standard error until it is dropped.
pub fn spinner(message: &'static str) -> indicatif::ProgressBar {
    let spinner =
        indicatif::ProgressBar::new_spinner().with_message(message).with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(120));
    spinner
}
