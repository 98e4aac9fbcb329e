//! A part of a message, named by position, so that it can be stored without a copy of its text.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::trim::clip_call;
use crate::{Block, Message, tokens};

const GAP: &str = "[The rest of this result was compacted]";
/// The note of a [`Span::Earlier`].
pub const EARLIER: &str = "[This was invoked earlier. Its guidance still holds, but it is not a new request]";
/// The tokens that a [`Span::Short`] block is cut down to.
pub const SHORT_TOKENS: u32 = 120;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Span {
    Block(usize),
    /// These bytes of a text block.
    Text(usize, Range<usize>),
    /// A call or thinking that is there only to keep the request well formed.
    Short(usize),
    /// A note in the place of a tool's output.
    Gap,
    /// A note that the command which follows was given earlier, lest the model carry it out again.
    Earlier,
}

impl Span {
    fn position(&self) -> Option<(usize, usize)> {
        match self {
            Self::Block(block) | Self::Short(block) => Some((*block, 0)),
            Self::Text(block, bytes) => Some((*block, bytes.start)),
            Self::Gap | Self::Earlier => None,
        }
    }
}

/// Spans that do not overlap, in the message's order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Excerpt(Vec<Span>);

impl FromIterator<Span> for Excerpt {
    fn from_iter<T: IntoIterator<Item = Span>>(spans: T) -> Self {
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort_by_key(Span::position);
        spans.dedup();
        Self(spans)
    }
}

impl Excerpt {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, span: &Span) -> bool {
        self.0.binary_search_by_key(&span.position(), Span::position).is_ok_and(|at| self.0[at] == *span)
    }

    /// All of `message` that is not in this excerpt, and is not blank.
    pub fn rest_of(&self, message: &Message) -> Self {
        let mut taken = self.0.iter().filter(|span| span.position().is_some()).peekable();
        let mut rest = Vec::new();
        for (at, block) in message.content.iter().enumerate() {
            let text = block.as_text().unwrap_or_default();
            let (mut from, mut is_touched) = (0, false);
            let mut leave = |bytes: Range<usize>| {
                let says_something = text.get(bytes.clone()).is_some_and(|text| !text.trim().is_empty());
                rest.extend(says_something.then_some(Span::Text(at, bytes)));
            };
            while let Some(span) = taken.next_if(|span| span.position().is_some_and(|(block, _)| block == at)) {
                let bytes = if let Span::Text(_, bytes) = span { bytes.clone() } else { 0..text.len() };
                leave(from..bytes.start);
                (from, is_touched) = (bytes.end, true);
            }
            if is_touched {
                leave(from..text.len());
            } else if !block.is_blank() {
                rest.push(Span::Block(at));
            }
        }
        Self(rest)
    }

    /// The message with only these spans for its content.
    pub fn apply(&self, message: &Message) -> Message {
        let same_text = |a: &Span, b: &Span| matches!((a, b), (Span::Text(a, _), Span::Text(b, _)) if a == b);
        let blocks = self.0.chunk_by(same_text).filter_map(|spans| block_of(spans, message)).collect();
        message.with_content(blocks)
    }
}

fn block_of(spans: &[Span], message: &Message) -> Option<Block> {
    let Some((at, _)) = spans[0].position() else {
        return Some(Block::text(if spans[0] == Span::Gap { GAP } else { EARLIER }));
    };
    Some(match (&spans[0], message.content.get(at)?) {
        (Span::Text(..), Block::Text { text, extra }) => {
            let piece = |span: &Span| if let Span::Text(_, bytes) = span { text.get(bytes.clone()) } else { None };
            let pieces: Vec<_> = spans.iter().filter_map(piece).map(|piece| piece.trim_matches('\n')).collect();
            Block::Text { text: pieces.join("\n\n"), extra: extra.clone() }
        }
        (Span::Short(_), Block::ToolCall(call)) if tokens::of_block(&message.content[at]) > SHORT_TOKENS => {
            let mut call = call.clone();
            clip_call(&mut call, SHORT_TOKENS, " […] ");
            Block::ToolCall(call)
        }
        (Span::Short(_), Block::Thinking { thinking, extra, .. }) => Block::Thinking {
            thinking: tokens::head(thinking, SHORT_TOKENS).to_owned(),
            signature: None,
            extra: extra.clone(),
        },
        (_, block) => block.clone(),
    })
}
