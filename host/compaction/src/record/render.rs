//! Writes the record out within its budget.
//!
//! Sections are filled in order of importance, and each may take only a share of what is left,
//! so that none starves the next. What one leaves unused passes on.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use tersely_formats::harness;
use tersely_transcript::{Entry, Origin, Status, Todo, tokens};

use super::quotes::{self, Quote};
use super::work::Task;
use super::{Access, Record, names_in};
use crate::{IdentifierPolicy, Request, secrets};

const RULES: &str = "Workspace rules";
const LEFT_OUT: &str = "Instructions that were too long to keep";
const PINNED: &str = "Pinned";
pub(super) const OPEN: &str = "The user's request, still open where this record ends";
const QUESTION: &str = "The agent's question, not yet answered where this record ends";
pub(super) const TODOS: &str = "Open items of the to-do list";
const TASKS: &str = "Delegated tasks";
pub(super) const CHANGED: &str = "Files changed";
const PRINTED: &str = "Ids that tools printed";
pub(super) const SAID: &str = "What the user said, word for word";
const ATTACHED: &str = "Attachments and searches";
pub(super) const READ: &str = "Files read";
const FAILURES: &str = "Recent tool failures";
const ANSWERS: &str = "The agent's last answers";
const NAMES: &str = "Exact names, by where they came up";
pub(super) const HEADINGS: [&str; 15] = [
    RULES, LEFT_OUT, PINNED, OPEN, QUESTION, TODOS, TASKS, CHANGED, PRINTED, SAID, ATTACHED, READ, FAILURES, ANSWERS,
    NAMES,
];
pub(super) const IN_PROGRESS: &str = " (in progress)";

pub(crate) struct Layout<'a> {
    pub tokens: u32,
    /// What the context shows anyway, and the record need not repeat.
    pub account: &'a str,
    pub carried: &'a [Arc<Entry>],
    pub kept: &'a [Arc<Entry>],
    pub request: &'a Request,
    /// Without it, only rules, pins, the work in hand and the files are written.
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
        page.section(LEFT_OUT, 20, |room| newest_within(self.left_out.iter().map(Quote::bullet), room).concat());
        page.section(PINNED, 70, |room| pins(&pinned, room));
        let mut shown: Vec<_> = pinned.iter().map(|entry| &entry.id).collect();
        shown.extend(self.open_request().map(|open| &open.id));
        self.write_work_in_hand(&mut page, settings.identifier_policy);
        if layout.whole {
            let said: Vec<_> = self.said.iter().filter(|quote| !shown.contains(&&quote.id)).cloned().collect();
            page.section(SAID, 75, |room| self.users_words(said, layout.account, room));
        }
        page.section(ATTACHED, 15, |room| newest_within(self.attachments.iter().map(Quote::bullet), room).concat());
        page.section(READ, 10, |room| self.file_list(Access::Read, room));
        if layout.whole {
            let failures = self.failures.iter().map(|f| format!("- [{}] {} → {}\n", f.id, f.call, f.error));
            page.section(FAILURES, 10, |room| newest_within(failures, room).concat());
            let is_new = |reply: &&Quote| {
                self.work
                    .question
                    .as_ref()
                    .is_none_or(|question| question.id != reply.id || question.text != reply.text)
                    && !layout.account.contains(tokens::head(reply.text.lines().next().unwrap_or_default(), 20))
            };
            let replies = self.replies[self.replies.len().saturating_sub(settings.recent_turns_preserve)..].iter();
            page.section(ANSWERS, 12, |room| newest_within(replies.filter(is_new).map(Quote::bullet), room).concat());
        }
        if layout.whole && settings.identifier_policy != IdentifierPolicy::Off {
            let kept = layout
                .carried
                .iter()
                .chain(layout.kept)
                .filter_map(|entry| entry.outgoing())
                .map(|message| message.full_text());
            let visible: Vec<_> = kept.chain([layout.account.to_owned(), page.text.clone()]).collect();
            page.section(NAMES, 100, |room| self.name_lists(&visible, room));
        }
        page.text
    }

    fn open_request(&self) -> Option<&Quote> {
        self.request.as_ref().filter(|_| !self.answered)
    }

    fn write_work_in_hand(&self, page: &mut Page, policy: IdentifierPolicy) {
        let work = &self.work;
        if let Some(open) = self.open_request() {
            let date = open.date.as_ref().map(|date| format!(" ({date})")).unwrap_or_default();
            let share = if work.todos.is_empty() && work.tasks.is_empty() { 80 } else { 50 };
            page.section(&format!("{OPEN} [{}]{date}", open.id), share, |room| clipped(&open.text, room));
        }
        page.section(QUESTION, 60, |room| {
            // The question is at the end.
            let text = |question: &Quote| tokens::tail(&question.text, room.saturating_sub(20)).to_owned();
            work.question.iter().map(|question| Quote::new(&question.id, text(question)).bullet()).collect()
        });
        page.section(TODOS, 70, |room| todo_list(&work.todos, room));
        // What belongs to an earlier request is less in hand.
        page.section(TASKS, if work.has_new_task { 30 } else { 15 }, |room| task_list(&work.tasks, room));
        page.section(CHANGED, 20, |room| self.file_list(Access::Changed, room));
        let printed = work.printed.iter().filter(|_| policy != IdentifierPolicy::Off).map(|line| format!("- {line}\n"));
        // The newest is the one most likely to be needed, so even a small record has room for it.
        let newest = printed.clone().next_back().filter(|_| work.has_new_id).map_or(0, |line| tokens::of_text(&line));
        let usual = page.room(PRINTED, 6).max(newest);
        page.section(PRINTED, 40, |room| newest_within(printed, room.min(usual)).concat());
    }

    fn users_words(&self, mut said: Vec<Quote>, account: &str, room: u32) -> String {
        // A date that all share is said once.
        let first_date = self.said.first().and_then(|first| first.date.as_ref());
        let one_date =
            first_date.filter(|_| self.said.iter().all(|quote| quote.date.as_ref() == first_date) && said.len() > 3);
        let lead = one_date.map(|date| format!("All on {date}:\n")).unwrap_or_default();
        said.iter_mut().filter(|_| one_date.is_some()).for_each(|quote| quote.date = None);
        let room = room.saturating_sub(tokens::of_text(&lead));

        let note = |count: usize| {
            let (first, last) = self.span.clone().unwrap_or_default();
            format!("({count} more are left out; they are among the entries {first} to {last}.)\n")
        };
        // Where room is short, what the account quotes whole is not repeated.
        let is_short = said.iter().map(Quote::tokens).sum::<u32>() > room;
        let is_in_account = |quote: &Quote| {
            is_short && quote.date.is_none() && account.contains(&format!("[{}]: {}\n", quote.id, quote.text))
        };
        let size = |quote: &Quote| if is_in_account(quote) { 0 } else { quote.tokens() };
        let mut chosen = quotes::choose(&said, room, size);
        if self.forgotten > 0 || chosen.contains(&false) {
            chosen = quotes::choose(&said, room.saturating_sub(tokens::of_text(&note(99_999))), size);
        }
        let left_out = self.forgotten + chosen.iter().filter(|&&chosen| !chosen).count();
        let chosen = said.into_iter().zip(chosen).filter_map(|(quote, chosen)| chosen.then_some(quote));
        let mut quotes: Vec<_> = chosen.filter(|quote| !is_in_account(quote)).collect();
        let note = (left_out > 0).then(|| note(left_out)).filter(|note| tokens::of_text(note) <= room);
        let spent: u32 = quotes.iter().map(Quote::bullet).chain(note.clone()).map(|line| tokens::of_text(&line)).sum();
        lengthen(&mut quotes, room.saturating_sub(spent));
        let lead = (!quotes.is_empty()).then_some(lead);
        lead.into_iter().chain(quotes.iter().map(Quote::bullet)).chain(note).collect()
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
        let (who, text) = match harness::origin(message) {
            Origin::Person => ("The user", harness::meaning(message).typed()),
            Origin::Model => ("The agent", message.full_text()),
            Origin::Tool => ("A tool", message.full_text()),
            Origin::Harness => ("The harness", message.full_text()),
        };
        Some(format!("[{}] {who}: {}", entry.id, secrets::mask(&text)))
    };
    let texts: Vec<_> = pinned.iter().filter_map(label).collect();
    let cap = tokens::fair_cap(texts.iter().map(|text| tokens::of_text(text) + 1), room).saturating_sub(1);
    texts.iter().map(|text| format!("{}\n", clipped(text, cap))).collect()
}

fn clipped(text: &str, room: u32) -> String {
    tokens::clip(text, room, " […] ").into_owned()
}

/// Every item if it can be, shortened if it must be. The first ones come first.
fn todo_list(todos: &[Todo], room: u32) -> String {
    const SHORTEST: u32 = 15;
    let frame = |todo: &Todo| {
        let id = todo.id.as_ref().map(|id| format!("#{id} ")).unwrap_or_default();
        (format!("- {id}"), if todo.status == Status::InProgress { IN_PROGRESS } else { "" })
    };
    let frames: u32 = todos.iter().map(frame).map(|(before, after)| tokens::of_text(&(before + after)) + 1).sum();
    let sizes = todos.iter().map(|todo| tokens::of_text(&todo.text));
    let cap = tokens::fair_cap(sizes, room.saturating_sub(frames)).max(SHORTEST);
    let line = |todo: &Todo| {
        let (before, after) = frame(todo);
        format!("{before}{}{after}\n", clipped(&todo.text, cap))
    };
    newest_within(todos.iter().rev().map(line), room).into_iter().rev().collect()
}

/// Each task by its id and brief. Their reports share the room that is left, the newest first.
fn task_list(tasks: &IndexMap<String, Task>, room: u32) -> String {
    let head = |(id, task): (&String, &Task)| {
        let state = if task.report.is_some() { "" } else { " (no report yet)" };
        Quote::new(&task.entry, format!("{id}: {}{state}", task.brief))
    };
    let listed = newest_within(tasks.iter().map(|task| head(task).bullet()), room);
    let mut spare = room.saturating_sub(listed.iter().map(|line| tokens::of_text(line)).sum());
    let mut lines = Vec::new();
    for (at, (id, task)) in tasks.iter().rev().take(listed.len()).enumerate() {
        let (mut quote, is_oldest) = (head((id, task)), at + 1 == listed.len());
        let bare = tokens::of_text(&quote.bullet());
        if let Some(report) = task.report.as_ref().filter(|_| spare > 20) {
            // Indenting its lines takes a little room too.
            quote.text += &format!("\n{}", clipped(report, if is_oldest { spare * 9 / 10 } else { spare * 2 / 3 }));
        }
        lines.push(quote.bullet());
        spare = spare.saturating_sub(tokens::of_text(&quote.bullet()) - bare);
    }
    lines.into_iter().rev().collect()
}

/// Shows more of the long messages with the `spare` room. The opening one, and any that the agent only
/// acknowledged, is likely to be a brief, and may take half of it; other pastes share a tenth.
fn lengthen(quotes: &mut [Quote], spare: u32) {
    for (briefs, share) in [(true, spare / 2), (false, spare / 10)] {
        let long = quotes.iter_mut().enumerate().filter(|(at, quote)| (*at == 0 || quote.is_remark) == briefs);
        let long: Vec<_> = long.filter_map(|(_, quote)| Some((quote.whole.take()?, quote))).collect();
        let cap = tokens::fair_cap(long.iter().map(|(whole, _)| tokens::of_text(whole)), share);
        for (whole, quote) in long.into_iter().filter(|(_, quote)| cap > tokens::of_text(&quote.text)) {
            quote.text = clipped(&whole, cap);
        }
    }
}

/// The last of `lines` that fit in `room`, in order.
fn newest_within(lines: impl DoubleEndedIterator<Item = String>, mut room: u32) -> Vec<String> {
    let fits = |line: &String| room.checked_sub(tokens::of_text(line)).map(|left| room = left).is_some();
    let mut kept: Vec<_> = lines.rev().take_while(fits).collect();
    kept.reverse();
    kept
}
