//! One call to a model, with its reply streamed to the listener.

use tersely_engine::context::Prepared;
use tersely_engine::exchange::Sender;
use tersely_engine::request::ResolvedRequest;
use tersely_engine::silent::Filter;
use tersely_formats::wire::{Delta, Refusal, Request, Tool};
use tersely_models::{ModelError, Target};
use tersely_transcript::Message;

use super::types::{Listener, TurnEvent};

/// Between what the model says before and after a round of recall.
pub(super) const ROUND_BREAK: &str = "\n\n";

pub(super) struct Call<'a> {
    target: &'a Target,
    /// Everything but the conversation.
    frame: Request,
    recall: &'a [Tool],
    listener: &'a Listener,
    filter: Filter,
    text: String,
    has_delivered: bool,
    /// What goes before the first text.
    lead: &'static str,
}

impl<'a> Call<'a> {
    pub fn new(
        target: &'a Target,
        frame: Request,
        recall: &'a [Tool],
        listener: &'a Listener,
        has_spoken: bool,
    ) -> Self {
        let lead = if has_spoken { ROUND_BREAK } else { "" };
        Self {
            target,
            frame,
            recall,
            listener,
            filter: Filter::default(),
            text: String::new(),
            has_delivered: false,
            lead,
        }
    }

    /// The text so far.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether the caller has begun to hear the reply.
    pub fn has_delivered(&self) -> bool {
        self.has_delivered
    }

    /// Delivers what was held back in case it was `NO_REPLY`.
    pub fn finish(&mut self) {
        let rest = std::mem::take(&mut self.filter).finish();
        self.deliver(&rest);
    }

    fn deliver(&mut self, text: &str) {
        if !text.is_empty() {
            self.has_delivered |= self.listener.is_listening();
            self.listener.tell(TurnEvent::Text { text: [std::mem::take(&mut self.lead), text].concat() });
        }
    }
}

impl Sender for Call<'_> {
    type Answer = std::result::Result<Message, ModelError>;

    async fn send(
        &mut self,
        prepared: &Prepared,
        resolved: &ResolvedRequest,
        without_thinking: bool,
    ) -> (Self::Answer, Option<Refusal>) {
        let mut request = Request { max_tokens: resolved.window.reply_room(), ..self.frame.clone() };
        request.messages.extend(prepared.view.messages());
        request.thinking = request.thinking.filter(|level| !(without_thinking && level.thinks()));
        // They join when the prefix changes anyway, and there is nothing to recall before that.
        if prepared.live.compaction.is_some() {
            request.tools.extend_from_slice(self.recall);
        }
        let (models, target) = (&resolved.settings.models, self.target);
        let mut on_delta = |delta| match delta {
            Delta::Thinking(text) => self.listener.tell(TurnEvent::Thinking { text }),
            Delta::Text(text) => {
                self.text += &text;
                let text = self.filter.push(&text);
                self.deliver(&text);
            }
        };
        let answer = models.complete(target, request, &mut on_delta).await;
        let refusal = answer.as_ref().err().and_then(ModelError::refusal).filter(|_| self.text.is_empty()).cloned();
        (answer, refusal)
    }
}
