//! Writes the record out within its budget.
//!
//! Sections are filled in order of importance, and each may take only a share of what is left,
//! so that none starves the next. What one leaves unused passes on.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::Regex;
use tersely_transcript::{Entry, Origin, tokens};

use super::calls::Access;
use super::{Quote, Record, names_in};
use crate::{IdentifierPolicy, Request, secrets};

const RULES: &str = "Workspace rules";
const PINNED: &str = "Pinned";
pub(super) const OPEN: &str = "The user's request, still open where this record ends";
pub(super) const SAID: &str = "What the user said, word for word";
pub(super) const CHANGED: &str = "Files changed";
pub(super) const READ: &str = "Files read";
const FAILURES: &str = "Recent tool failures";
const ANSWERS: &str = "The agent's last answers";
const NAMES: &str = "Exact names, by where they came up";
pub(super) const HEADINGS: [&str; 9] = [RULES, PINNED, OPEN, SAID, CHANGED, READ, FAILURES, ANSWERS, NAMES];

/// Words with which people lay down rules that outlast the task at hand.
static RULE: LazyLock<Regex> = LazyLock::new(|| {
    let english = r"(?i-u:\b(?:always|never|must|do not|don't|from now on|remember|rules?|important)\b)";
    Regex::new(&format!("{english}|必须|不要|永远|记住")).expect("the pattern is valid")
});

pub(crate) struct Layout<'a> {
    pub tokens: u32,
    /// What the context shows anyway, and the record need not repeat.
    pub account: &'a str,
    pub kept: &'a [Arc<Entry>],
    pub request: &'a Request,
    /// Without it, only rules, pins, the open request and the files are written.
    pub whole: bool,
}

struct Page {
    text: String,
    left: u32,
}

impl Page {
    /// The room for the body of a section that may take this percentage of what is left.
    fn room(&self, heading: &str, percent: u32) -> u32 {
        (self.left * percent / 100).saturating_sub(tokens::of_text(heading) + 3)
    }

    fn section(&mut self, heading: &str, percent: u32, body: impl FnOnce(u32) -> String) {
        let room = self.room(heading, percent);
        let body = body(room);
        let body = tokens::head(body.trim_end(), room);
        if !body.is_empty() {
            let section = format!("## {heading}\n{body}\n\n");
            self.left = self.left.saturating_sub(tokens::of_text(&section));
            self.text += &section;
        }
    }
}

impl Record {
    pub(crate) fn render(&self, layout: &Layout) -> String {
        let (request, settings) = (layout.request, &layout.request.settings);
        let mut page = Page { text: String::new(), left: layout.tokens };
        let is_kept = |entry: &&Arc<Entry>| layout.kept.iter().any(|kept| kept.id == entry.id);
        let pinned: Vec<_> = request.pinned.iter().filter(|entry| !is_kept(entry)).collect();

        page.section(RULES, 50, |_| request.rules.clone().unwrap_or_default());
        page.section(PINNED, 70, |room| pins(&pinned, room));
        let mut shown: Vec<_> = pinned.iter().map(|entry| &entry.id).collect();
        if let Some(open) = self.request.as_ref().filter(|_| !self.answered) {
            let heading = format!("{OPEN} [{}]", open.id);
            page.section(&heading, 80, |room| tokens::clip(&open.text, room, " […] ").into_owned());
            shown.push(&open.id);
        }
        if layout.whole {
            let said: Vec<_> = self.said.iter().filter(|quote| !shown.contains(&&quote.id)).cloned().collect();
            page.section(SAID, 70, |room| self.users_words(&said, room));
        }
        page.section(CHANGED, 20, |room| self.file_list(Access::Changed, room));
        page.section(READ, 10, |room| self.file_list(Access::Read, room));
        if layout.whole {
            let failures = self.failures.iter().map(|f| format!("- [{}] {} → {}\n", f.id, f.call, f.error));
            page.section(FAILURES, 10, |room| newest_within(failures, room).concat());
            let is_new = |reply: &&Quote| {
                !layout.account.contains(tokens::head(reply.text.lines().next().unwrap_or_default(), 20))
            };
            let replies = self.replies[self.replies.len().saturating_sub(settings.recent_turns_preserve)..].iter();
            page.section(ANSWERS, 12, |room| newest_within(replies.filter(is_new).map(bullet), room).concat());
        }
        if layout.whole && settings.identifier_policy != IdentifierPolicy::Off {
            let kept = layout.kept.iter().filter_map(|entry| entry.outgoing()).map(|message| message.full_text());
            let visible: Vec<_> = kept.chain([layout.account.to_owned(), page.text.clone()]).collect();
            page.section(NAMES, 100, |room| self.name_lists(&visible, room));
        }
        page.text
    }

    fn users_words(&self, said: &[Quote], room: u32) -> String {
        let note = |count: usize| {
            let (first, last) = self.span.clone().unwrap_or_default();
            format!("({count} more are left out; they are among the entries {first} to {last}.)\n")
        };
        let mut chosen = choose_quotes(said, room);
        if self.forgotten > 0 || chosen.contains(&false) {
            chosen = choose_quotes(said, room.saturating_sub(tokens::of_text(&note(99_999))));
        }
        let left_out = self.forgotten + chosen.iter().filter(|&&chosen| !chosen).count();
        let mut quotes: Vec<_> =
            said.iter().zip(chosen).filter(|&(_, chosen)| chosen).map(|(quote, _)| quote.clone()).collect();
        let note = (left_out > 0).then(|| note(left_out)).filter(|note| tokens::of_text(note) <= room);
        let spent: u32 = quotes.iter().map(bullet).chain(note.clone()).map(|line| tokens::of_text(&line)).sum();
        lengthen(&mut quotes, room.saturating_sub(spent));
        quotes.iter().map(bullet).chain(note).collect()
    }

    fn file_list(&self, access: Access, room: u32) -> String {
        let paths = self.files.iter().filter(|&(_, &how)| how == access);
        let mut lines = newest_within(paths.map(|(path, _)| format!("{}\n", secrets::mask(path))), room);
        lines.sort();
        lines.concat()
    }

    fn name_lists(&self, visible: &[String], mut room: u32) -> String {
        let mut known: HashSet<&str> = visible.iter().flat_map(|text| names_in(text)).flat_map(pieces).collect();
        let mut groups: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for (name, source) in self.names.ranked() {
            let source = if name.ends_with(source) { "files" } else { source };
            let heading = if groups.contains_key(source) { 0 } else { tokens::of_text(source) + 2 };
            // A longer name makes any that it contains needless, and gets their room back.
            let contained = |listed: &&str| *listed != name && pieces(name).any(|piece| piece == *listed);
            let Some(left) = room.checked_sub(heading + cost(name)).filter(|_| !known.contains(name)) else { continue };
            room = left;
            if pieces(name).any(|piece| known.contains(piece)) {
                for names in groups.values_mut() {
                    room += names.extract_if(.., |listed| contained(listed)).map(cost).sum::<u32>();
                }
            }
            known.extend(pieces(name));
            groups.entry(source).or_default().push(name);
        }
        let line = |(source, mut names): (&str, Vec<&str>)| {
            names.sort_unstable();
            (!names.is_empty()).then(|| format!("- {source}: {}\n", names.join(" ")))
        };
        groups.into_iter().filter_map(line).collect()
    }
}

fn cost(name: &str) -> u32 {
    tokens::of_text(&format!(" {name}"))
}

/// A name, and the names that can be read off it: its starts and ends at each `/` or `.`.
fn pieces(name: &str) -> impl Iterator<Item = &str> {
    let joints = name.match_indices(['/', '.']).flat_map(|(at, _)| [&name[..at], &name[at + 1..]]);
    std::iter::once(name).chain(joints).filter(|piece| piece.len() >= 6)
}

fn pins(pinned: &[&Arc<Entry>], room: u32) -> String {
    let label = |entry: &&Arc<Entry>| {
        let message = entry.outgoing()?;
        let (who, text) = match message.origin() {
            Origin::Person => ("The user", message.typed().join("\n")),
            Origin::Model => ("The agent", message.full_text()),
            Origin::Tool => ("A tool", message.full_text()),
            Origin::Harness => ("The harness", message.full_text()),
        };
        Some(format!("[{}] {who}: {}", entry.id, secrets::mask(&text)))
    };
    let texts: Vec<_> = pinned.iter().filter_map(label).collect();
    let cap = tokens::fair_cap(texts.iter().map(|text| tokens::of_text(text) + 1), room).saturating_sub(1);
    texts.iter().map(|text| format!("{}\n", tokens::clip(text, cap, " […] "))).collect()
}

/// Later lines are indented, so that no quote can pass for a heading or another quote.
fn bullet(quote: &Quote) -> String {
    let lines: Vec<_> = quote.text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    format!("- [{}] {}\n", quote.id, lines.join("\n  "))
}

/// Shows more of the long messages with the `spare` room. The opening one and those that lay down
/// rules are likely to be a brief, and may take half of it; other pastes share a tenth.
fn lengthen(quotes: &mut [Quote], spare: u32) {
    let is_brief = |at: usize, text: &str| at == 0 || RULE.is_match(text);
    for (briefs, share) in [(true, spare / 2), (false, spare / 10)] {
        let long = quotes
            .iter_mut()
            .enumerate()
            .filter(|(at, q)| q.whole.as_ref().is_some_and(|text| is_brief(*at, text) == briefs));
        let long: Vec<_> = long.filter_map(|(_, quote)| Some((quote.whole.take()?, quote))).collect();
        let cap = tokens::fair_cap(long.iter().map(|(whole, _)| tokens::of_text(whole)), share);
        for (whole, quote) in long.into_iter().filter(|(_, quote)| cap > tokens::of_text(&quote.text)) {
            quote.text = tokens::clip(&whole, cap, " […] ").into_owned();
        }
    }
}

/// Which of the user's messages fit in `room`. The newest win, except that up to half of it goes
/// first to the opening request and to the oldest and newest messages that lay down rules.
pub(super) fn choose_quotes(said: &[Quote], room: u32) -> Vec<bool> {
    let mut chosen = vec![false; said.len()];
    let mut spent = 0;
    let mut fill = |order: &mut dyn Iterator<Item = usize>, limit: u32| {
        for at in order {
            let size = tokens::of_text(&bullet(&said[at]));
            if !chosen[at] && spent + size <= limit {
                (chosen[at], spent) = (true, spent + size);
            }
        }
    };
    let lasting: Vec<_> = (0..said.len()).filter(|&at| at == 0 || RULE.is_match(&said[at].text)).collect();
    fill(&mut lasting.iter().copied(), room / 4);
    fill(&mut lasting.iter().copied().rev(), room / 2);
    fill(&mut (0..said.len()).rev(), room);
    chosen
}

/// The last of `lines` that fit in `room`, in order.
fn newest_within(lines: impl DoubleEndedIterator<Item = String>, mut room: u32) -> Vec<String> {
    let fits = |line: &String| room.checked_sub(tokens::of_text(line)).map(|left| room = left).is_some();
    let mut kept: Vec<_> = lines.rev().take_while(fits).collect();
    kept.reverse();
    kept
}
