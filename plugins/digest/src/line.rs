//! The account as text, and back.

use std::fmt;

pub const HEADING: &str = "## What happened";
const LEFT_OUT: &str = " (turns left out: ";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// Opens a turn.
    Asked,
    /// The first line of the turn's final reply.
    Answer,
    Tools,
    /// The first line of a remark on the way.
    Note,
    /// More of the reply or remark above.
    More,
    /// A line of another provider's summary.
    Inherited,
}

/// A longer mark comes before any that it starts with.
const MARKS: [(Kind, &str); 6] = [
    (Kind::Asked, "Asked "),
    (Kind::Answer, "- Answer: "),
    (Kind::Tools, "- Tools: "),
    (Kind::Note, "- "),
    (Kind::More, "  "),
    (Kind::Inherited, "> "),
];

#[derive(Debug, Clone)]
pub struct Line {
    pub kind: Kind,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct Account {
    pub turns_left_out: usize,
    pub lines: Vec<Line>,
}

impl Account {
    pub fn parse(text: &str) -> Self {
        let Some((heading, body)) = text.strip_prefix(HEADING).map(|rest| rest.split_once('\n').unwrap_or((rest, "")))
        else {
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            return Self {
                turns_left_out: 0,
                lines: lines.map(|line| Line { kind: Kind::Inherited, text: line.into() }).collect(),
            };
        };
        let marked = |line: &str| {
            MARKS.iter().find_map(|&(kind, mark)| Some(Line { kind, text: line.strip_prefix(mark)?.into() }))
        };
        Self {
            turns_left_out: heading.trim_start_matches(LEFT_OUT).trim_end_matches(')').parse().unwrap_or(0),
            lines: body.lines().filter_map(marked).collect(),
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = MARKS.iter().find(|&&(kind, _)| kind == self.kind).map_or("", |&(_, mark)| mark);
        write!(f, "{}{mark}{}", if self.kind == Kind::Asked { "\n\n" } else { "\n" }, self.text)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(HEADING)?;
        if self.turns_left_out > 0 {
            write!(f, "{LEFT_OUT}{})", self.turns_left_out)?;
        }
        self.lines.iter().try_for_each(|line| line.fmt(f))
    }
}
