//! The work in hand: what the agent needs in order to go on from where it stands.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use tersely_transcript::{Act, EntryId, Status, Todo, tokens};

use super::calls::one_line;
use super::quotes::Quote;
use crate::secrets;
use crate::tuning::{
    FEW_IDS, ID_CONTEXT, MAX_PRINTED, MAX_TASKS, MAX_TODOS, QUESTION_CONTEXT, QUESTION_TOKENS, TODO_TOKENS,
};

/// A question mark of any script that ends a sentence, and is not part of code or an address.
static QUESTION_MARK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"[?؟፧](?:[*_"”»)]*(?:[ \r\n]|$))|？"#).expect("the pattern is valid"));

/// A word that may be made at random, or a number that is called an id.
static ID: LazyLock<Regex> = LazyLock::new(|| {
    let numbered = r#"(?i:(?:\b|_)(?:p?id|job|run|ticket|order|issue|pull|pr))["']?[ :=/#]{1,3}["']?[0-9]{2,}\b"#;
    Regex::new(&format!(r"(?-u:({numbered})|[0-9A-Za-z]{{7,}})")).expect("the pattern is valid")
});

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Work {
    /// What the agent last asked, until the person speaks.
    pub question: Option<Quote>,
    /// The items that are still open.
    pub todos: Vec<Todo>,
    /// By their ids, least recently heard of first.
    pub tasks: IndexMap<String, Task>,
    /// Lines of output that gave an id, oldest first.
    pub printed: Vec<String>,
    /// Whether a task was started or reported, or an id printed, since the person's last request.
    pub has_new_task: bool,
    pub has_new_id: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Task {
    /// The entry that has its report, or else its start.
    pub entry: EntryId,
    pub brief: String,
    pub report: Option<String>,
}

impl Work {
    pub fn start_turn(&mut self) {
        (self.has_new_task, self.has_new_id) = (false, false);
    }

    pub fn apply(&mut self, act: Act, entry: &EntryId) {
        let plain = |text: &str, limit| one_line(&secrets::mask(text), limit);
        match act {
            Act::List(todos) => {
                self.todos =
                    todos.into_iter().map(|todo| Todo { text: plain(&todo.text, TODO_TOKENS), ..todo }).collect();
            }
            Act::Update { id, text, status } => {
                let (id, text) = (Some(plain(&id, 20)), text.map(|text| plain(&text, TODO_TOKENS)));
                match (self.todos.iter_mut().find(|todo| todo.id == id), text) {
                    (Some(todo), text) => {
                        todo.text = text.unwrap_or(std::mem::take(&mut todo.text));
                        todo.status = status.unwrap_or(todo.status);
                    }
                    (None, Some(text)) => self.todos.push(Todo { id, text, status: status.unwrap_or(Status::Pending) }),
                    (None, None) => {}
                }
            }
            Act::Delegate { task, brief } => {
                *self.task(&task, entry) = Task { entry: entry.clone(), brief: plain(&brief, 50), report: None }
            }
            Act::Ask(question) => self.ask(entry, &secrets::mask(&question)),
            Act::Read(_) | Act::Change(_) => {}
        }
        self.todos.retain(|todo| todo.status != Status::Closed);
        self.todos.truncate(MAX_TODOS);
    }

    pub fn report(&mut self, task: &str, entry: &EntryId, report: &str, limit: u32) {
        self.task(task, entry).report = Some(tokens::clip(report, limit, " […] ").into_owned());
    }

    fn task(&mut self, id: &str, entry: &EntryId) -> &mut Task {
        self.has_new_task = true;
        let id = one_line(id, 40);
        let task = Task { entry: entry.clone(), ..self.tasks.shift_remove(&id).unwrap_or_default() };
        if self.tasks.len() >= MAX_TASKS {
            let oldest_done = self.tasks.values().position(|task| task.report.is_some());
            self.tasks.shift_remove_index(oldest_done.unwrap_or(0));
        }
        self.tasks.entry(id).or_insert(task)
    }

    /// Notes the questions in a reply with which the agent handed the turn back.
    pub fn hear_final_reply(&mut self, entry: &EntryId, reply: &str) {
        let in_prose = |mark: &regex::Match| {
            let line = reply[..mark.start()].rsplit('\n').next().unwrap_or_default();
            // With a space on each side it is an operator.
            let is_operator = line.ends_with(' ') && mark.as_str().ends_with(' ');
            line.matches('`').count().is_multiple_of(2) && !is_operator
        };
        // A reply that goes on for long after a question has answered it itself.
        let end = tokens::tail(reply, QUESTION_TOKENS);
        let start = reply.len() - end.len();
        let marks: Vec<_> =
            QUESTION_MARK.find_iter(reply).filter(|mark| mark.start() >= start).filter(in_prose).collect();
        let (Some(first), Some(last)) = (marks.first(), marks.last()) else { return };
        let before = tokens::tail(&reply[..first.start()], QUESTION_CONTEXT.0);
        let after = tokens::head(&reply[last.end()..], QUESTION_CONTEXT.1);
        let from = first.start() - before.len();
        let gap = if from > 0 { "[…] " } else { "" };
        self.ask(entry, &format!("{gap}{}", &reply[from..last.end() + after.len()]));
    }

    fn ask(&mut self, entry: &EntryId, question: &str) {
        self.question = Some(Quote::new(entry, tokens::clip(question, QUESTION_TOKENS, " […] ").into_owned()));
    }

    /// Notes the ids that a command printed. They cannot be had again by reading a file.
    pub fn hear_output(&mut self, entry: &EntryId, tool: &str, output: &str) {
        // After a listing, a last line of another sort can still tell of what was made.
        let last_apart = || {
            let mut lines = output.trim_end().rsplit('\n');
            let (last, before) = (lines.next()?, lines.next()?);
            let first_word = |line| str::split_whitespace(line).next().unwrap_or_default();
            (first_word(last) != first_word(before) && !is_random(first_word(last))).then(|| lines_with_ids(last))?
        };
        let Some(lines) = lines_with_ids(output).or_else(last_apart).filter(|lines| !lines.is_empty()) else { return };
        let said = one_line(&lines.join(" | "), 150);
        self.printed.retain(|earlier| !earlier.ends_with(&said));
        self.printed.push(format!("[{entry}] {tool}: {said}"));
        self.printed.drain(..self.printed.len().saturating_sub(MAX_PRINTED));
        self.has_new_id = true;
    }
}

/// Each id in `output` with the words around it. None if there are too many.
fn lines_with_ids(output: &str) -> Option<Vec<&str>> {
    let is_id = |found: &regex::Captures| found.get(1).is_some() || is_random(&found[0]);
    let mut lines: Vec<&str> = Vec::new();
    for id in ID.captures_iter(output).filter(is_id).map(|found| found.get_match()) {
        if lines.last().is_some_and(|line| line.contains(id.as_str())) {
            continue;
        } else if lines.len() == FEW_IDS {
            return None;
        }
        let from = output.ceil_char_boundary(id.start().saturating_sub(ID_CONTEXT));
        let to = output.floor_char_boundary(id.end() + ID_CONTEXT);
        let start = output[from..id.start()].rfind('\n').map_or(from, |at| from + at + 1);
        let end = output[id.end()..to].find('\n').map_or(to, |at| id.end() + at);
        lines.push(&output[start..end]);
    }
    Some(lines)
}

/// Whether letters and digits take turns in a word, as they do not in `base64url` or `x86`.
fn is_random(word: &str) -> bool {
    let turns = word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
    turns >= 3 || (turns >= 1 && (word.len() >= 20 || word.bytes().all(|byte| byte.is_ascii_hexdigit())))
}
