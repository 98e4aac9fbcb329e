//! Puts a streamed reply together.
//!
//! Each API's stream is folded into the JSON of an unstreamed reply and then decoded like one,
//! so the two cannot disagree.

use tersely_transcript::Message;

use super::reply::event;
use super::{Api, Delta, ReplyError, anthropic, chat, responses};

#[derive(Debug)]
pub struct Assembler {
    api: Api,
    stream: Stream,
    failure: Option<ReplyError>,
}

#[derive(Debug)]
enum Stream {
    Chat(chat::Stream),
    Anthropic(anthropic::Stream),
    Responses(responses::Stream),
}

impl Api {
    pub fn assembler(self) -> Assembler {
        let stream = match self {
            Self::OpenAiCompletions => Stream::Chat(Default::default()),
            Self::AnthropicMessages => Stream::Anthropic(Default::default()),
            Self::OpenAiResponses => Stream::Responses(Default::default()),
        };
        Assembler { api: self, stream, failure: None }
    }
}

impl Assembler {
    /// Takes the `data` of one server-sent event. After an error, [`finish`](Self::finish) fails too.
    pub fn feed(&mut self, sse_data: &str) -> Result<Vec<Delta>, ReplyError> {
        let data = sse_data.trim();
        if data == "[DONE]"
            && let Stream::Chat(stream) = &mut self.stream
        {
            stream.done = true;
        }
        if data.is_empty() || data == "[DONE]" {
            return Ok(Vec::new());
        }
        let deltas = event(data).and_then(|event| match &mut self.stream {
            Stream::Chat(stream) => stream.feed(event),
            Stream::Anthropic(stream) => stream.feed(event),
            Stream::Responses(stream) => Ok(stream.feed(event)),
        });
        let mut deltas = deltas.inspect_err(|error| self.failure = Some(error.clone()))?;
        deltas.retain(|(Delta::Text(text) | Delta::Thinking(text))| !text.is_empty());
        Ok(deltas)
    }

    /// Whether the stream's last event has come, so that nothing is gained by waiting for it to close.
    pub fn is_done(&self) -> bool {
        match &self.stream {
            Stream::Chat(stream) => stream.done,
            Stream::Anthropic(stream) => stream.done,
            Stream::Responses(stream) => stream.response.is_some(),
        }
    }

    pub fn finish(self) -> Result<Message, ReplyError> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let reply = match self.stream {
            Stream::Chat(stream) => stream.finish(),
            Stream::Anthropic(stream) => stream.finish(),
            Stream::Responses(stream) => stream.finish(),
        };
        self.api.reply(reply.ok_or(ReplyError::Cut)?)
    }
}
