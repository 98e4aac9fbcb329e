//! Decides what a turn's input adds to the session. Pure.

use std::sync::Arc;

use tersely_engine::intake::waiting_system_events;
use tersely_engine::session::RowEdit;
use tersely_engine::{EngineError, Result};
use tersely_store::Row;
use tersely_transcript::{Body, Entry, Live, Message, Pairs, Role, ToolCall, View};

use super::types::Input;

const LATE: &str = include_str!("../../prompts/late.md");

/// The field of an entry that has the whole of what was sent, where a command came before the message.
pub(super) const SENT_AS: &str = "sentAs";

/// How a turn's input came.
#[derive(Default)]
pub(super) struct Arrival {
    /// By an earlier try with the same idempotency key.
    pub is_stored: bool,
    pub is_resumed: bool,
    pub sent_as: Option<String>,
}

impl Arrival {
    /// What the input adds to the transcript, and changes in the row.
    pub fn entries(
        self,
        input: Input,
        idempotency_key: &Option<String>,
        row: &Row,
        live: &Live,
    ) -> Result<(Vec<Entry>, Vec<RowEdit>)> {
        let is_persons = input.persons_message().is_some();
        let keyed = |message| Entry::unnumbered(Message { idempotency_key: idempotency_key.clone(), ..message });
        match input {
            _ if self.is_stored => Ok(Default::default()),
            Input::ToolResults(results) => {
                Ok((new_results(live, results)?.into_iter().map(keyed).collect(), Vec::new()))
            }
            Input::Message(message) => {
                let mut entry = keyed(*message);
                if let (Body::Message { extra, .. }, Some(_)) = (&mut entry.body, idempotency_key) {
                    extra.extend(self.sent_as.map(|text| (SENT_AS.into(), text.into())));
                }
                let mut edits = vec![RowEdit::SystemEventsDelivered];
                edits.extend(is_persons.then_some(RowEdit::PersonSpoke { resumed: self.is_resumed }));
                Ok((waiting_system_events(row).into_iter().chain([entry]).collect(), edits))
            }
        }
    }
}

/// Calls that have no result, each with the position of its message in the tail.
pub(super) fn unanswered(live: &Live) -> Vec<(usize, &ToolCall)> {
    let messages: Vec<_> = live.tail.iter().map(|entry| entry.message().map(Arc::as_ref)).collect();
    let pairs = Pairs::of(messages.iter().copied());
    let mut open = Vec::new();
    for (at, message) in messages.into_iter().enumerate() {
        let calls = message.filter(|message| !message.was_cut_off()).into_iter().flat_map(Message::calls);
        open.extend(calls.zip(&pairs.results[at]).filter(|(_, result)| result.is_none()).map(|(call, _)| (at, call)));
    }
    open
}

/// The calls of the newest reply that still lack a result, unless the user has spoken since.
pub(super) fn awaited(live: &Live) -> Vec<ToolCall> {
    let is_spoken = |entry: &Arc<Entry>| entry.message().is_some_and(|message| message.role != Role::ToolResult);
    let last = live.tail.iter().rposition(is_spoken);
    unanswered(live).into_iter().filter(|&(at, _)| Some(at) == last).map(|(_, call)| call.clone()).collect()
}

/// The results that are new. One that is sent again, while the model has yet to answer it, is left out.
fn new_results(live: &Live, results: Vec<Message>) -> Result<Vec<Message>> {
    let mut open = unanswered(live);
    let since_reply =
        || live.tail.iter().rev().filter_map(|entry| entry.message()).take_while(|m| m.role != Role::Assistant);
    let mut new = Vec::new();
    for result in results {
        let id = result.tool_call_id.clone().unwrap_or_default();
        if let Some(at) = open.iter().rposition(|(_, call)| call.id == id) {
            new.push(Message { tool_name: Some(open.remove(at).1.name.clone()), ..result });
        } else if !since_reply().any(|earlier| earlier.tool_call_id == result.tool_call_id) {
            return Err(EngineError::UnknownCall {
                id,
                awaited: awaited(live).into_iter().map(|call| call.id).collect(),
            });
        }
    }
    Ok(new)
}

/// Input that the conversation has moved past leaves the model's own reply last, and it needs
/// something to answer.
pub(super) fn nudge(live: &Live) -> Option<Entry> {
    let last = live.tail.iter().rev().find_map(|entry| entry.outgoing())?;
    let ends_with_reply = || View::of(live).parts.last().is_some_and(|part| part.message.role == Role::Assistant);
    (last.role != Role::User && ends_with_reply())
        .then(|| Entry::new(Body::custom_message("tersely", LATE.trim().into(), false)))
}
