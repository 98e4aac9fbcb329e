//! The summary model as the chain and plugins see it: one name for a chain of fallbacks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use tersely_compaction::{Completion, Failure, Model, ModelFailure, Prompt};
use tersely_formats::wire::{ErrorClass, Request, ThinkingLevel, interruption, without_reasoning};
use tersely_models::{Models, Purpose, Target};
use tersely_store::Row;
use tersely_transcript::{Calibration, Live, Message, Role, tokens};

use crate::error::Result;
use crate::request::{ResolvedRequest, Spent, thinking_level};
use crate::session::Branch;
use crate::tuning::CAUTIOUS_WINDOW;

pub(crate) struct SummaryModel {
    models: Arc<Models>,
    targets: Vec<Target>,
    window: u32,
    max_output: u32,
    thinking: Option<ThinkingLevel>,
    timeout: Duration,
    spent: Arc<Spent>,
}

impl SummaryModel {
    /// None if there is no target.
    pub async fn new(
        branch: &Branch,
        request: &ResolvedRequest,
        targets: &[Target],
        purpose: Purpose,
    ) -> crate::error::Result<Option<Arc<Self>>> {
        let Some(first) = targets.first() else { return Ok(None) };
        let (limits, (row, live)) = (request.settings.models.limits(first).await, branch.snapshot().await?);
        let configured = request.compaction.thinking_level.as_ref().and_then(|level| level.parse().ok());
        let inherited = request.window.demand.thinking.or(thinking_level(&row, &live, &request.agent));
        Ok(Some(Arc::new(Self {
            models: request.settings.models.clone(),
            targets: targets.iter().map(|target| target.clone().with_purpose(purpose)).collect(),
            window: limits.window.unwrap_or_else(|| shown_to_fit(first, &row, &live).max(CAUTIOUS_WINDOW)),
            max_output: limits.max_output.unwrap_or(u32::MAX),
            // The flush and plugins choose output limits that a session's deep thinking would use up.
            thinking: configured.or(inherited.filter(|_| purpose == Purpose::Summary)),
            timeout: Duration::from_secs(request.compaction.timeout_seconds.get()),
            spent: request.spent.clone(),
        })))
    }

    async fn ask(&self, target: &Target, prompt: &Prompt) -> Result<Completion, ModelFailure> {
        let system = Some(&prompt.system).filter(|text| !text.trim().is_empty());
        let system = system.map(|text| Message::new(Role::System, text.clone()));
        let messages: Vec<_> = system.into_iter().chain([Message::user(&prompt.user)]).map(Arc::new).collect();
        let estimate = messages.iter().map(|message| tokens::of_message(message)).sum();
        let request =
            Request { messages, max_tokens: Some(prompt.max_tokens), thinking: self.thinking, ..Request::default() };

        let answer = tokio::time::timeout(self.timeout, self.models.complete(target, request, &mut |_| ())).await;
        let late = Failure::new(format!("{} gave no answer in {} s", target.name(), self.timeout.as_secs()))
            .with_hint("raise `agents.defaults.compaction.timeoutSeconds`, or use a faster summary model");
        let reply = answer.map_err(|_| ModelFailure::Other(late))?.map_err(|error| match error.refusal() {
            Some(refusal) if matches!(refusal.class, ErrorClass::ContextOverflow | ErrorClass::PayloadTooLarge) => {
                refusal.limit.inspect(|&window| self.models.learn_window(target, window));
                ModelFailure::TooLong { window: refusal.limit }
            }
            _ => ModelFailure::Other(Failure::new(error.to_string()).with_hint(error.hint())),
        })?;

        let usage = reply.usage.clone().unwrap_or_default();
        self.spent.input.fetch_add(usage.prompt().into(), Relaxed);
        self.spent.output.fetch_add(usage.output.into(), Relaxed);
        if Calibration::looks_truncated(estimate, usage.prompt()) {
            return Err(ModelFailure::TooLong { window: Some(usage.prompt()) });
        }
        if let Some(reason) = interruption(&reply) {
            let failure = Failure::new(format!("the answer of {} ended in `{reason}`", target.name()));
            return Err(ModelFailure::Other(
                failure.with_hint("set `agents.defaults.compaction.model` to another model"),
            ));
        }
        if reply.calls().next().is_some() {
            return Err(ModelFailure::Other(Failure::new(format!("{} did not answer with a summary", target.name()))));
        }
        Ok(Completion {
            text: without_reasoning(&reply.text()),
            input_tokens: usage.prompt(),
            output_tokens: usage.output,
            cut_off: reply.was_cut_off(),
        })
    }
}

/// The largest context of this conversation that the target's provider has answered.
fn shown_to_fit(target: &Target, row: &Row, live: &Live) -> u32 {
    let is_its = |provider: &Option<String>| provider.as_deref() == Some(target.provider());
    let replies = live.tail.iter().filter_map(|entry| entry.message()).filter(|reply| is_its(&reply.provider));
    let sizes =
        replies.filter_map(|reply| reply.usage.as_ref()).map(|usage| usage.prompt().saturating_add(usage.output));
    // The row's figure serves where a server reports no usage.
    sizes.chain(row.usage.context_tokens.filter(|_| is_its(&row.usage.model_provider))).max().unwrap_or(0)
}

#[async_trait]
impl Model for SummaryModel {
    fn window(&self) -> u32 {
        self.window
    }

    fn max_output(&self) -> u32 {
        self.max_output
    }

    fn thinking_budget(&self) -> u32 {
        self.thinking.map_or(0, ThinkingLevel::budget)
    }

    async fn complete(&self, prompt: Prompt) -> Result<Completion, ModelFailure> {
        let mut first_failure = None;
        for target in &self.targets {
            match self.ask(target, &prompt).await {
                Err(failure @ ModelFailure::Other(_)) => _ = first_failure.get_or_insert(failure),
                answer => return answer,
            }
        }
        Err(first_failure.unwrap_or(ModelFailure::Other(Failure::new("there is no summary model"))))
    }
}
