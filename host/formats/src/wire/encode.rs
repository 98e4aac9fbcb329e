//! Writes messages and requests in any of the APIs.

use std::sync::Arc;

use serde::Serialize;
use tersely_transcript::Message;

use super::hygiene::{Hygiene, Purpose};
use super::json::Json;
use super::{Api, Request, anthropic, chat, responses};

/// The messages for a request that the caller makes itself.
#[derive(Debug, Serialize)]
pub struct EncodedContext<'a> {
    pub messages: Encoded<'a>,
    /// In the API that keeps it apart from the messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<Encoded<'a>>,
}

/// JSON to serialise as text. Made into a `Value`, it would have its largest integers rounded.
#[derive(Debug, Serialize)]
pub struct Encoded<'a>(Json<'a>);

impl Api {
    pub fn encode_context(self, messages: &[Arc<Message>]) -> EncodedContext<'_> {
        let (system, items) = self.encode(messages, Purpose::Context);
        EncodedContext { messages: Encoded(Json::List(items)), system: system.map(Encoded) }
    }

    /// The body of a streaming request.
    pub fn encode_request(self, request: &Request) -> Vec<u8> {
        let body = match self {
            Self::OpenAiCompletions => chat::request(request),
            Self::AnthropicMessages => anthropic::request(request),
            Self::OpenAiResponses => responses::request(request),
        };
        body.to_bytes()
    }

    /// The system prompt, where it stands apart from the list, and the list.
    pub(super) fn encode<'a>(
        self,
        messages: &'a [Arc<Message>],
        purpose: Purpose<'a>,
    ) -> (Option<Json<'a>>, Vec<Json<'a>>) {
        let hygiene = Hygiene::new(self, purpose);
        match self {
            Self::OpenAiCompletions => (None, chat::encode(messages, hygiene)),
            Self::AnthropicMessages => anthropic::encode(messages, hygiene),
            Self::OpenAiResponses => (None, responses::encode(messages, hygiene)),
        }
    }
}
