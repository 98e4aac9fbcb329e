//! Matches tool results with their calls.
//!
//! Ids repeat in real conversations, so a result belongs to the nearest earlier message
//! that has an unanswered call with its id.

use std::collections::HashMap;

use crate::{Message, Role};

/// Positions are those of the list given to [`Pairs::of`].
#[derive(Debug, Default)]
pub struct Pairs {
    /// For each message, where the result of each of its calls stands.
    pub results: Vec<Vec<Option<usize>>>,
}

impl Pairs {
    pub fn of<'a>(messages: impl IntoIterator<Item = Option<&'a Message>>) -> Self {
        let mut pairs = Self::default();
        let mut open: HashMap<&str, Vec<(usize, usize)>> = HashMap::new();
        for (at, message) in messages.into_iter().enumerate() {
            let calls: Vec<_> = message.into_iter().flat_map(Message::calls).collect();
            pairs.results.push(vec![None; calls.len()]);
            // Reversed, so that calls which share an id in one message are answered in order.
            for (slot, call) in calls.into_iter().enumerate().rev() {
                open.entry(&call.id).or_default().push((at, slot));
            }
            let answered = message
                .filter(|message| message.role == Role::ToolResult)
                .and_then(|result| open.get_mut(result.tool_call_id.as_deref().unwrap_or_default())?.pop());
            if let Some((caller, slot)) = answered {
                pairs.results[caller][slot] = Some(at);
            }
        }
        pairs
    }

    /// For each position, and the end, whether a cut just before it parts no call from its result.
    pub fn clean_cuts(&self) -> Vec<bool> {
        let mut reach = 0;
        let mut clean = vec![true];
        for (at, results) in self.results.iter().enumerate() {
            reach = results.iter().flatten().fold(reach, |reach, &result| reach.max(result));
            clean.push(reach <= at);
        }
        clean
    }
}
