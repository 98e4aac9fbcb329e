//! A turn whose input has been stored: it asks the model, and its fallbacks, until there is an answer.

use std::sync::Arc;

use tersely_engine::compact::AutoCompactor;
use tersely_engine::context::{Pipeline, Prepared};
use tersely_engine::exchange::{Exchanged, exchange};
use tersely_engine::intake::Intake;
use tersely_engine::plugins::PluginRequest;
use tersely_engine::recall::Recall;
use tersely_engine::request::{Demand, Flush, RequestSpec, ResolvedRequest, fallback_models, fixed_tokens};
use tersely_engine::session::Branch;
use tersely_engine::settings::EngineSettings;
use tersely_engine::usage::Answered;
use tersely_engine::{EngineError, Result};
use tersely_formats::wire::{ErrorClass, Refusal, Request, Tool};
use tersely_models::Target;
use tersely_transcript::{Block, Entry, Message, Role, StopReason, ToolCall};

use super::call::{Call, ROUND_BREAK};
use super::input::{awaited, nudge};
use super::types::{Answer, Listener};
use crate::recall_tools::RecallTools;
use crate::tuning::MAX_RECALL_ROUNDS;

pub(super) struct Running<'a> {
    pub intake: &'a Intake,
    pub pipeline: &'a Pipeline,
    pub compactor: &'a AutoCompactor,
    pub settings: Arc<EngineSettings>,
    pub branch: Branch,
    pub listener: &'a Listener,
    pub model: Target,
    pub demand: Demand,
    pub system: Option<String>,
    pub tools: Vec<Tool>,
    pub recall: RecallTools,
    pub idempotency_key: Option<String>,
    /// False for a heartbeat or another message that no person sent.
    pub is_interaction: bool,
}

/// A stored reply, and the request that got it.
type Reply = (Arc<Message>, Arc<ResolvedRequest>);

impl Running<'_> {
    /// Asks the model until it answers, or calls a tool that only the caller can run.
    pub async fn finish(self) -> Result<Answer> {
        let mut request = self.resolve(&self.model).await?;
        let mut answer = Answer { calls: self.answer_own_calls(&request).await?, ..Answer::default() };
        if !answer.calls.is_empty() {
            return Ok(answer);
        }
        let nudge = nudge(&*self.branch.live().await?);
        if let Some(nudge) = nudge {
            self.branch.add(vec![nudge], Vec::new()).await?;
        }
        for round in 0..=MAX_RECALL_ROUNDS {
            let reply;
            (reply, request) = self.ask(request, round < MAX_RECALL_ROUNDS, answer.reply.is_some()).await?;
            let said = Answer::of(&reply);
            answer.reply =
                answer.reply.into_iter().chain(said.reply).reduce(|before, more| before + ROUND_BREAK + &more);
            answer.cut_off = said.cut_off;
            if said.calls.is_empty() {
                break;
            }
            answer.calls = self.answer_own_calls(&request).await?;
            if !answer.calls.is_empty() {
                break;
            }
        }
        self.compactor.anticipate(&self.branch, &request, &Prepared::as_it_is(&self.branch, &request).await?).await?;
        Ok(answer)
    }

    async fn resolve(&self, model: &Target) -> Result<Arc<ResolvedRequest>> {
        let spec = RequestSpec {
            model: Some(model.clone()),
            demand: self.demand,
            fixed: fixed_tokens(self.system.as_deref(), &self.tools),
            fixed_once_compacted: fixed_tokens(None, &self.recall.tools),
            flush: if self.is_interaction { Flush::Due } else { Flush::Heartbeat },
            ..RequestSpec::default()
        };
        ResolvedRequest::new(self.settings.clone(), self.branch.key(), spec).await
    }

    /// Tries the turn's model and then each fallback. `last` serves again for its own model.
    async fn ask(&self, last: Arc<ResolvedRequest>, offers_recall: bool, has_spoken: bool) -> Result<Reply> {
        let fallbacks = fallback_models(&self.settings.models, &last.agent);
        let others: Vec<_> = fallbacks.filter(|other| other.name() != self.model.name()).collect();
        let mut first_error = None;
        for model in std::iter::once(&self.model).chain(&others) {
            let request =
                if last.model_name() == Some(model.name()) { last.clone() } else { self.resolve(model).await? };
            let recall = if offers_recall { &self.recall.tools[..] } else { &[] };
            let mut call = Call::new(model, self.frame(), recall, self.listener, has_spoken);
            match self.ask_model(request, &mut call).await.map_err(explain) {
                // Another model cannot take over a reply that the caller has begun to hear.
                Err(error @ (EngineError::Model(_) | EngineError::Overflow { .. })) if !call.has_delivered() => {
                    tracing::warn!(key = %self.branch.key(), kind = ?error.kind(), "a call to the model failed");
                    first_error.get_or_insert(error);
                }
                answer => return answer,
            }
        }
        Err(first_error.unwrap_or(EngineError::NoModel))
    }

    fn frame(&self) -> Request {
        let system = self.system.iter().map(|text| Arc::new(Message::new(Role::System, text.clone())));
        Request {
            messages: system.collect(),
            tools: self.tools.clone(),
            thinking: self.demand.thinking,
            cache: true,
            ..Request::default()
        }
    }

    async fn ask_model(&self, request: Arc<ResolvedRequest>, call: &mut Call<'_>) -> Result<Reply> {
        let branch = &self.branch;
        let exchanged = branch.abortable(exchange(self.pipeline, branch, request, call)).await;
        if matches!(exchanged, Err(EngineError::Aborted)) && !call.text().trim().is_empty() {
            let partial = Message {
                stop_reason: Some(StopReason::Aborted),
                ..Message::assistant(vec![Block::text(call.text())])
            };
            branch.add(vec![Entry::unnumbered(partial)], Vec::new()).await?;
        }
        let Exchanged { answer, request, estimate } = exchanged?;
        let mut reply = answer?;
        call.finish();
        if reply.calls().all(|call| !self.recall.owns(call)) {
            reply.idempotency_key.clone_from(&self.idempotency_key);
        }
        let entry = Entry::unnumbered(reply);
        let (reply, locked) = (entry.message().cloned().unwrap_or_default(), branch.lock().await?);
        let edits = Answered { reply: &reply, estimate, is_activity: self.is_interaction }.account(
            branch,
            &request,
            locked.row(),
        );
        self.intake.add(locked, branch, vec![entry], edits, PluginRequest::Request(request.clone())).await?;
        Ok((reply, request))
    }

    /// Answers the open `search` and `expand` calls, and returns those that are the caller's.
    async fn answer_own_calls(&self, request: &ResolvedRequest) -> Result<Vec<ToolCall>> {
        let (awaited, leaf) = self.branch.live().await.map(|live| (awaited(&live), live.leaf.clone()))?;
        let (own, callers): (Vec<_>, Vec<_>) = awaited.into_iter().partition(|call| self.recall.owns(call));
        let recall = Recall::new(self.branch.clone(), leaf);
        for call in &own {
            let result = self.recall.answer(call, &recall, request.window.size).await;
            self.branch.add(vec![Entry::unnumbered(result)], Vec::new()).await?;
        }
        Ok(callers)
    }
}

/// Tells the user what is left to do after an overflow that recovery did not cure.
fn explain(error: EngineError) -> EngineError {
    const NEXT: &str = "your message is stored; try again, or send /compact or /new";
    let is_too_large =
        |refusal: &Refusal| matches!(refusal.class, ErrorClass::ContextOverflow | ErrorClass::PayloadTooLarge);
    match error {
        EngineError::Model(error) if error.refusal().is_some_and(is_too_large) => {
            EngineError::Overflow { cause: error.to_string(), hint: NEXT.into(), by_hook: false }
        }
        EngineError::Overflow { cause, hint, by_hook } => {
            EngineError::Overflow { cause, hint: format!("{hint}; {NEXT}"), by_hook }
        }
        error => error,
    }
}
