//! Calls to the summary model, metered.
//!
//! A call is charged its worst case before it starts and its real cost when it ends, so that parallel
//! calls cannot overrun the allowance together.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tersely_compaction::Model;
use tersely_transcript::tokens;

use super::Context;
use crate::Grant;
use crate::bindings::model::{Completion, Host, Prompt};
use crate::bindings::types::Error;

const PARALLEL_CALLS: usize = 4;

impl Context {
    fn model(&self) -> Result<Arc<dyn Model>, Error> {
        self.require(Grant::Model)?;
        let unset = || Error::Failed("there is no model; set `agents.defaults.model`".into());
        self.scope.model.clone().ok_or_else(unset)
    }

    /// Starts the call at once.
    fn ask(&self, prompt: Prompt) -> Result<impl Future<Output = Result<Completion, Error>> + use<>, Error> {
        let model = self.model()?;
        let Prompt { system, user, max_tokens } = prompt;
        let max_tokens = max_tokens.min(model.max_output()).max(1);
        let input = tokens::of_text(&system).saturating_add(tokens::of_text(&user)).saturating_add(tokens::PER_MESSAGE);
        let reserved = u64::from(input) + u64::from(max_tokens);

        let (spent, limit) = (self.trace.model_tokens.clone(), self.settings.max_model_tokens);
        if spent.load(Relaxed) + reserved > limit.get().into() {
            let key = format!("plugins.entries.{}.maxModelTokens", self.id);
            return Err(self.deny(format!("this prompt would take the call past {limit} model tokens; raise `{key}`")));
        }
        spent.fetch_add(reserved, Relaxed);

        Ok(self.delegate(async move {
            let answer = model.complete(tersely_compaction::Prompt { system, user, max_tokens }).await;
            // Some servers report no usage, and a failed call may still have been billed.
            let or = |reported, estimate| if reported > 0 { reported } else { estimate };
            let answer = answer.map(|answer| Completion {
                cut_off: answer.cut_off,
                input_tokens: or(answer.input_tokens, input),
                output_tokens: or(answer.output_tokens, tokens::of_text(&answer.text)),
                text: answer.text,
            });
            let cost = |answer: &Completion| u64::from(answer.input_tokens) + u64::from(answer.output_tokens);
            spent.fetch_add(answer.as_ref().map_or(input.into(), cost), Relaxed);
            spent.fetch_sub(reserved, Relaxed);
            answer.map_err(|failure| failure.to_string())
        }))
    }
}

impl Host for Context {
    fn window(&mut self) -> Result<u32, Error> {
        Ok(self.model()?.window())
    }

    async fn complete(&mut self, prompt: Prompt) -> Result<Completion, Error> {
        self.ask(prompt)?.await
    }

    async fn complete_all(&mut self, prompts: Vec<Prompt>) -> Vec<Result<Completion, Error>> {
        let mut answers = Vec::new();
        let mut running = FuturesOrdered::new();
        for prompt in prompts {
            if running.len() == PARALLEL_CALLS {
                answers.extend(running.next().await);
            }
            let asked = self.ask(prompt);
            running.push_back(async { asked?.await });
        }
        answers.extend(running.collect::<Vec<_>>().await);
        answers
    }
}
