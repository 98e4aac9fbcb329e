//! Recognises a turn that is sent again with its idempotency key.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tersely_engine::intake::{is_same_message, reused_key, stored_under};
use tersely_engine::session::Locked;
use tersely_engine::{Result, SessionKey};
use tersely_transcript::{Body, Entry, Message, Role};

use super::input::{SENT_AS, unanswered};
use super::types::{Input, Turn};
use crate::tuning::MAX_ANSWERED_COMMANDS;

/// How far it got.
pub(super) enum EarlierTry {
    None,
    Stored,
    Answered(Arc<Message>),
}

/// Fails if the key was used for other input.
pub(super) async fn earlier_try(locked: &mut Locked, turn: &Turn) -> Result<EarlierTry> {
    let entries = stored_under(locked, turn.idempotency_key.as_deref()).await?;
    let Some(last) = entries.last().and_then(|entry| entry.message()) else { return Ok(EarlierTry::None) };
    let is_reply = last.role == Role::Assistant;
    let input = &entries[..entries.len() - usize::from(is_reply)];
    let is_same = match (&turn.input, input) {
        (Input::Message(sent), [stored]) => is_message(stored, sent),
        (Input::Message(_), _) => false,
        (Input::ToolResults(sent), _) => {
            let live = locked.live(locked.leaf().cloned()).await?;
            let is_open =
                |sent: &Message| unanswered(&live).iter().any(|(_, call)| Some(&call.id) == sent.tool_call_id.as_ref());
            // A result that had come before was not stored again.
            input.iter().all(|stored| sent.iter().any(|sent| is_message(stored, sent)))
                && sent.iter().all(|sent| input.iter().any(|stored| is_message(stored, sent)) || !is_open(sent))
        }
    };
    match (is_same, is_reply) {
        (false, _) => Err(reused_key()),
        (true, true) => Ok(EarlierTry::Answered(last.clone())),
        (true, false) => Ok(EarlierTry::Stored),
    }
}

fn is_message(stored: &Entry, sent: &Message) -> bool {
    let Body::Message { message, extra } = &stored.body else { return false };
    extra.get(SENT_AS).map_or_else(|| is_same_message(message, sent), |whole| *whole == *sent.text())
}

/// The newest commands that came with a key. A command stores no entry to find it by, and a second `/new`
/// would end the conversation that followed the first.
#[derive(Default)]
pub(super) struct AnsweredCommands(Mutex<VecDeque<AnsweredCommand>>);

struct AnsweredCommand {
    request: (SessionKey, String),
    text: Option<blake3::Hash>,
    reply: String,
}

impl AnsweredCommands {
    pub fn note(&self, key: &SessionKey, turn: &Turn, reply: &str) {
        let Some(request) = request_of(key, turn) else { return };
        let mut answered = self.0.lock();
        answered.push_front(AnsweredCommand { request, text: text_hash(turn), reply: reply.into() });
        answered.truncate(MAX_ANSWERED_COMMANDS);
    }

    /// Fails if the key was used for other input.
    pub fn reply_to(&self, key: &SessionKey, turn: &Turn) -> Result<Option<String>> {
        let Some(request) = request_of(key, turn) else { return Ok(None) };
        match self.0.lock().iter().find(|earlier| earlier.request == request) {
            Some(earlier) if earlier.text != text_hash(turn) => Err(reused_key()),
            earlier => Ok(earlier.map(|earlier| earlier.reply.clone())),
        }
    }
}

fn request_of(key: &SessionKey, turn: &Turn) -> Option<(SessionKey, String)> {
    turn.idempotency_key.clone().map(|request| (key.clone(), request))
}

fn text_hash(turn: &Turn) -> Option<blake3::Hash> {
    turn.input.persons_message().map(|message| blake3::hash(message.text().as_bytes()))
}
