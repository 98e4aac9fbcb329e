//! Finds a few options among an agent's arguments, without knowing its whole grammar.

use std::ffi::OsString;
use std::ops::Range;

/// One use of an option that takes a value.
pub struct Given<'a> {
    pub value: &'a str,
    /// The one or two arguments that it takes up.
    pub at: Range<usize>,
}

/// Each `--name value`, `--name=value`, `-n value` and `-nvalue`, in order.
pub fn values<'a>(arguments: &'a [OsString], names: &[&str]) -> Vec<Given<'a>> {
    let options = before_operands(arguments);
    let given = |(at, argument): (usize, &'a OsString), name: &str| match argument.to_str()?.strip_prefix(name)? {
        "" => Some(Given { value: options.get(at + 1)?.to_str()?, at: at..at + 2 }),
        rest => {
            let value = rest.strip_prefix('=').or((!name.starts_with("--")).then_some(rest))?;
            Some(Given { value, at: at..at + 1 })
        }
    };
    options.iter().enumerate().filter_map(|argument| names.iter().find_map(|name| given(argument, name))).collect()
}

/// The first of these options that is there, with or without a value.
pub fn first_of<'a>(arguments: &[OsString], names: &[&'a str]) -> Option<&'a str> {
    let given = || before_operands(arguments).iter().filter_map(|argument| argument.to_str()?.split('=').next());
    names.iter().copied().find(|&name| given().any(|argument| argument == name))
}

/// Whether the first argument is one of these words.
pub fn start_with(arguments: &[OsString], subcommands: &[&str]) -> bool {
    arguments.first().is_some_and(|first| subcommands.iter().any(|name| first == name))
}

fn before_operands(arguments: &[OsString]) -> &[OsString] {
    arguments.split(|argument| argument == "--").next().unwrap_or_default()
}
