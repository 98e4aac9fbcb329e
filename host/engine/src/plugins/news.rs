//! Turns what has happened on a branch into the events that extensions get. Pure.

use std::sync::Arc;

use tersely_formats::harness;
use tersely_sandbox::Event;
use tersely_transcript::{Entry, EntryId, Live, Origin, Role};

pub(crate) enum News {
    /// `is_start` if nothing was said on the branch before them.
    Added {
        entries: Vec<Arc<Entry>>,
        is_start: bool,
    },
    /// The unanswered messages at the end of the branch, which another conversation sent first.
    Repeated {
        is_start: bool,
    },
    Compacted(Event),
    AboutToReset,
}

impl News {
    pub fn into_events(self, live: &Live) -> Vec<Event> {
        match self {
            Self::Added { entries, is_start } => {
                let answer = entries.iter().rposition(is_answer);
                let unanswered = &entries[answer.map_or(0, |at| at + 1)..];
                let start = is_start.then_some(Event::SessionStart);
                let end = answer.map(|at| Event::TurnEnd(turn_ending_with(&entries[at].id, live).to_vec()));
                let prompt = unanswered.iter().any(is_prompt).then(|| Event::BeforePromptBuild(unanswered.to_vec()));
                [start, end, prompt].into_iter().flatten().collect()
            }
            Self::Repeated { is_start } => {
                let is_reply = |entry: &Arc<Entry>| entry.message().is_some_and(|it| it.role == Role::Assistant);
                let unanswered = &live.tail[live.tail.iter().rposition(is_reply).map_or(0, |at| at + 1)..];
                let entries = unanswered.iter().filter(|entry| !entry.is_side()).cloned().collect();
                Self::Added { entries, is_start }.into_events(live)
            }
            Self::Compacted(event) => vec![event],
            Self::AboutToReset => vec![Event::BeforeReset(live.tail.clone())],
        }
    }
}

/// From the first message after the answer before, whoever sent that. So no entry is in two turns.
fn turn_ending_with<'a>(answer: &EntryId, live: &'a Live) -> &'a [Arc<Entry>] {
    let Some(end) = live.tail.iter().rposition(|entry| entry.id == *answer) else { return &[] };
    let since = &live.tail[live.tail[..end].iter().rposition(is_answer).map_or(0, |at| at + 1)..=end];
    let is_said = |entry: &Arc<Entry>| entry.message().is_some_and(|message| !message.is_instruction());
    &since[since.iter().position(is_said).unwrap_or(0)..]
}

fn is_prompt(entry: &Arc<Entry>) -> bool {
    entry.message().is_some_and(|message| harness::origin(message) == Origin::Person)
}

fn is_answer(entry: &Arc<Entry>) -> bool {
    entry.message().is_some_and(|message| message.role == Role::Assistant && message.calls().next().is_none())
}
