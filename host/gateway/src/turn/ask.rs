//! One call to the conversation's model, or to its fallbacks, with the reply streamed and stored.

use std::sync::Arc;

use tersely_formats::wire::{Delta, ErrorClass, Refusal, Request, Tool};
use tersely_models::{ModelError, Models, Target};
use tersely_transcript::{Block, Entry, Message, Role, StopReason};

use super::silent::Filter;
use super::{Listener, ROUND_BREAK, Running, TurnEvent};
use crate::context::{Prepared, fixed_tokens};
use crate::exchange::{Exchanged, Sender, account_for};
use crate::flush::Flush;
use crate::setting::Setting;
use crate::{GatewayError, Result};

struct Call<'a> {
    models: Arc<Models>,
    target: Target,
    /// Everything but the conversation.
    request: Request,
    recall: &'a [Tool],
    listener: &'a Listener,
    filter: Filter,
    /// The text so far, to be stored if the turn is aborted.
    text: String,
    delivered: bool,
    /// What goes before the first text.
    lead: &'static str,
}

impl Call<'_> {
    fn deliver(&mut self, text: &str) {
        if !text.is_empty() {
            self.delivered |= self.listener.is_listening();
            self.listener.tell(TurnEvent::Text { text: [std::mem::take(&mut self.lead), text].concat() });
        }
    }
}

impl Sender for Call<'_> {
    type Answer = std::result::Result<Message, ModelError>;

    async fn send(
        &mut self,
        prepared: &Prepared,
        setting: &Setting,
        without_thinking: bool,
    ) -> (Self::Answer, Option<Refusal>) {
        let mut request = Request { max_tokens: setting.reply_room(), ..self.request.clone() };
        request.messages.extend(prepared.view.messages());
        request.thinking = request.thinking.filter(|level| !(without_thinking && level.thinks()));
        // They join when the prefix changes anyway, and there is nothing to recall before that.
        if prepared.live.compaction.is_some() {
            request.tools.extend_from_slice(self.recall);
        }
        let (models, target) = (self.models.clone(), self.target.clone());
        let mut on_delta = |delta| match delta {
            Delta::Thinking(text) => self.listener.tell(TurnEvent::Thinking { text }),
            Delta::Text(text) => {
                self.text += &text;
                let text = self.filter.push(&text);
                self.deliver(&text);
            }
        };
        let answer = models.complete(&target, request, &mut on_delta).await;
        let refusal = answer.as_ref().err().and_then(ModelError::refusal).filter(|_| self.text.is_empty()).cloned();
        (answer, refusal)
    }
}

impl Running<'_> {
    /// The stored reply, and the setting of the model that gave it.
    pub(super) async fn ask(&self, offer_recall: bool, has_spoken: bool) -> Result<(Arc<Entry>, Setting)> {
        let models = self.gateway.models();
        let fallbacks =
            self.agent.model.iter().flat_map(|model| model.fallbacks()).filter_map(|name| models.target(name).ok());
        let others: Vec<_> = fallbacks.filter(|other| other.name() != self.model.name()).collect();
        let mut first_error = None;
        for target in std::iter::once(self.model.clone()).chain(others) {
            match self.ask_model(target, offer_recall, has_spoken).await {
                // Another model cannot take over a reply that the caller has begun to hear.
                Err((error @ (GatewayError::Model(_) | GatewayError::Overflow { .. }), false)) => {
                    tracing::warn!(key = %self.branch.session.key, kind = ?error.kind(), "a call to the model failed");
                    first_error.get_or_insert(error);
                }
                answer => return answer.map_err(|(error, _)| error),
            }
        }
        Err(first_error.unwrap_or(GatewayError::NoModel))
    }

    pub(super) async fn setting(&self, target: Target) -> Result<Setting> {
        let system = self.setup.system(&self.agent);
        let fixed = fixed_tokens(system, &self.tools);
        let mut setting = self.gateway.setting(&self.branch.session.key, Some(target), fixed, self.max_tokens).await?;
        setting.think_at(self.thinking);
        setting.fixed_once_compacted = fixed_tokens(None, &self.recall.tools);
        setting.flush = if self.is_interaction { Flush::Due } else { Flush::Heartbeat };
        Ok(setting)
    }

    /// An error comes with whether any of the reply has been delivered.
    async fn ask_model(
        &self,
        target: Target,
        offer_recall: bool,
        has_spoken: bool,
    ) -> std::result::Result<(Arc<Entry>, Setting), (GatewayError, bool)> {
        let mut setting = self.setting(target.clone()).await.map_err(|error| (error, false))?;
        let system = self.setup.system(&self.agent).map(|text| Arc::new(Message::new(Role::System, text.to_owned())));
        let mut call = Call {
            models: setting.models.clone(),
            target,
            request: Request {
                messages: system.into_iter().collect(),
                tools: self.tools.clone(),
                thinking: self.thinking,
                cache: true,
                ..Request::default()
            },
            recall: if offer_recall { &self.recall.tools } else { &[] },
            listener: self.listener,
            filter: Filter::default(),
            text: String::new(),
            delivered: false,
            lead: if has_spoken { ROUND_BREAK } else { "" },
        };
        let exchanged = self.branch.abortable(self.gateway.exchange(&self.branch, &mut setting, &mut call)).await;
        let delivered = call.delivered;
        self.store(exchanged, call, &setting).await.map(|reply| (reply, setting)).map_err(|error| (error, delivered))
    }

    async fn store(
        &self,
        exchanged: Result<Exchanged<<Call<'_> as Sender>::Answer>>,
        mut call: Call<'_>,
        setting: &Setting,
    ) -> Result<Arc<Entry>> {
        if matches!(exchanged, Err(GatewayError::Aborted)) && !call.text.trim().is_empty() {
            let partial =
                Message { stop_reason: Some(StopReason::Aborted), ..Message::assistant(vec![Block::text(&call.text)]) };
            self.branch.commit(vec![Entry::unnumbered(partial)], |_| ()).await?;
        }
        let Exchanged { answer, prepared } = exchanged.map_err(explain)?;
        let mut reply = answer.map_err(|error| explain(error.into()))?;
        let rest = std::mem::take(&mut call.filter).finish();
        call.deliver(&rest);
        if reply.calls().all(|call| !self.recall.owns(call)) {
            reply.idempotency_key = self.idempotency_key.clone();
        }
        let (entry, now) = (Entry::unnumbered(reply), self.gateway.now());
        let reply = entry.message().cloned().unwrap_or_default();
        let stored = self.branch.commit(vec![entry], |row| {
            account_for(row, setting, prepared.estimate(), &reply);
            row.last_activity_at = if self.is_interaction { Some(now) } else { row.last_activity_at };
        });
        stored.await?.pop().ok_or(GatewayError::Aborted)
    }
}

/// Tells the user what is left to do after an overflow that recovery did not cure.
fn explain(error: GatewayError) -> GatewayError {
    const NEXT: &str = "your message is stored; try again, or send /compact or /new";
    let is_too_large =
        |refusal: &Refusal| matches!(refusal.class, ErrorClass::ContextOverflow | ErrorClass::PayloadTooLarge);
    match error {
        GatewayError::Model(error) if error.refusal().is_some_and(is_too_large) => {
            GatewayError::Overflow { cause: error.to_string(), hint: NEXT.into(), by_hook: false }
        }
        GatewayError::Overflow { cause, hint, by_hook } => {
            GatewayError::Overflow { cause, hint: format!("{hint}; {NEXT}"), by_hook }
        }
        error => error,
    }
}
