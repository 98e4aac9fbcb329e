//! `summarizeInStages`: the built-in provider that asks a model.
//!
//! Material that fits one request takes one. Otherwise its chunks are summarised side by side,
//! and the notes on them become the material of the next stage. Any call that fails, fails the
//! whole: a summary with a hole in it is worse than none.

mod audit;
mod material;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use tersely_transcript::{fence, tokens};

use crate::tuning::{
    MAX_RETRIES, MAX_SHRINKS, MIN_CHUNK, OUTPUT_CEILING, OUTPUT_GROWTH, PARALLEL_CALLS, THINKING_ROOM,
};
use crate::{
    Brief, CompactionSettings, Failure, IdentifierPolicy, Mode, Model, ModelFailure, Prompt, Provider, Summary,
};

pub use material::recount;

pub const STAGES: &str = "summarizeInStages";

const SYSTEM: &str = include_str!("../../prompts/system.md");
const WHOLE: &str = include_str!("../../prompts/whole.md");
const PART: &str = include_str!("../../prompts/part.md");
const RETRY: &str = include_str!("../../prompts/retry.md");
const IDENTIFIERS: &str = include_str!("../../prompts/identifiers.md");
const SAFEGUARD_HEADINGS: &str = include_str!("../../prompts/headings-safeguard.md");
const DEFAULT_HEADINGS: &str = include_str!("../../prompts/headings-default.md");

pub(crate) struct Stages<'a> {
    model: &'a dyn Model,
    headings: &'static str,
    audited: bool,
    retries: u32,
}

/// The sizes of one run's calls.
#[derive(Clone, Copy)]
struct Sizes {
    window: u32,
    chunk: u32,
    max_output: u32,
}

/// Why a run gave no summary.
enum Setback {
    Model(ModelFailure),
    /// Thinking needs this output limit, and the chunks must be smaller to leave room for it.
    NeedsOutput(u32),
}

impl From<ModelFailure> for Setback {
    fn from(failure: ModelFailure) -> Self {
        Self::Model(failure)
    }
}

impl<'a> Stages<'a> {
    /// Standing in for a configured provider forces safeguard mode.
    pub fn new(model: &'a dyn Model, settings: &CompactionSettings, is_fallback: bool) -> Self {
        let safeguard = is_fallback || settings.mode == Mode::Safeguard;
        Self {
            model,
            headings: if safeguard { SAFEGUARD_HEADINGS } else { DEFAULT_HEADINGS },
            audited: safeguard && settings.quality_guard.enabled,
            retries: settings.quality_guard.max_retries.min(MAX_RETRIES),
        }
    }

    async fn run(&self, brief: &Brief, window: u32, least_output: u32) -> Result<String, Setback> {
        let guidance = guidance(brief);
        let sizes = self.sizes(brief, &guidance, window, least_output).map_err(ModelFailure::Other)?;
        let mut chunks = material::pack(material::of(brief), sizes.chunk);
        while chunks.len() > 1 {
            // Notes on three chunks fit one, so each stage has fewer than the last.
            let (parts, budget) = (chunks.len(), brief.token_budget.min(sizes.chunk / 4));
            let guidance = &guidance;
            let note = async |(at, chunk): (usize, String)| {
                let task = PART.replace("{part}", &(at + 1).to_string()).replace("{parts}", &parts.to_string());
                let notes = self.write(&chunk, &(task + guidance), budget, sizes, false).await?;
                Ok::<_, Setback>(format!("[Notes on part {} of {parts}]\n{notes}", at + 1))
            };
            let calls: Vec<_> = chunks.into_iter().enumerate().map(note).collect();
            let notes: Vec<String> = stream::iter(calls).buffered(PARALLEL_CALLS).try_collect().await?;
            chunks = material::pack(notes, sizes.chunk);
        }
        let task = WHOLE.replace("{headings}", self.headings) + &guidance;
        self.write(&chunks.concat(), &task, brief.token_budget, sizes, self.audited).await
    }

    fn sizes(&self, brief: &Brief, guidance: &str, window: u32, least_output: u32) -> Result<Sizes, Failure> {
        let wanted = brief.token_budget + self.model.thinking_budget().max(THINKING_ROOM);
        let max_output = wanted.min(window / 4).max(least_output).min(self.output_ceiling(window));
        let words: u32 = [SYSTEM, PART, RETRY, RETRY, self.headings, guidance].into_iter().map(tokens::of_text).sum();
        let chunk = usable(window).saturating_sub(max_output + words);
        if chunk < MIN_CHUNK {
            return Err(Failure::new(format!(
                "the summary model's window of {window} tokens leaves no room for the history"
            ))
            .with_hint("set `agents.defaults.compaction.model` to a larger model, or shorten the instructions"));
        }
        Ok(Sizes { window, chunk, max_output })
    }

    fn output_ceiling(&self, window: u32) -> u32 {
        (window / 2).min(self.model.max_output()).min(OUTPUT_CEILING)
    }

    /// One piece of writing within `budget`, asked for again while it has a fault.
    async fn write(
        &self,
        material: &str,
        task: &str,
        budget: u32,
        sizes: Sizes,
        audited: bool,
    ) -> Result<String, Setback> {
        let mut max_tokens = sizes.max_output;
        let mut words = budget.min(sizes.max_output) * 2 / 5;
        let (mut complaint, mut retries) = (String::new(), self.retries);
        loop {
            let task = task.replacen("{words}", &words.to_string(), 1);
            let user = format!("{}\n\n{task}{complaint}", fence("conversation", material));
            let room = usable(sizes.window).saturating_sub(tokens::of_text(SYSTEM) + tokens::of_text(&user));
            let completion = self.model.complete(Prompt { system: SYSTEM.into(), user, max_tokens }).await?;
            // Asking for fewer words would not help where it is thinking that took the limit.
            let thought_too_long = completion.cut_off && tokens::of_text(&completion.text) < max_tokens / 2;
            let raised = (max_tokens * OUTPUT_GROWTH).min(self.output_ceiling(sizes.window));
            if thought_too_long && raised > max_tokens {
                if room < raised.min(max_tokens * 2) {
                    return Err(Setback::NeedsOutput(raised));
                }
                max_tokens = raised.min(room);
                continue;
            }
            let text = audit::cap(completion.text.trim(), budget);
            let fault = if completion.cut_off {
                words /= 2;
                "it was cut off by the output limit".to_owned()
            } else if text.is_empty() {
                "it held no text".to_owned()
            } else if let Some(fault) = audit::headings(&text, self.headings).filter(|_| audited) {
                fault
            } else {
                return Ok(text);
            };
            if retries == 0 {
                let failure = Failure::new(format!("the model's summary was refused: {fault}"));
                let failure = failure.with_hint("set `agents.defaults.compaction.model` to a stronger model");
                return Err(ModelFailure::Other(failure).into());
            }
            (complaint, retries) = (format!("\n{}", RETRY.replace("{fault}", &fault)), retries - 1);
        }
    }
}

/// The window, less a margin for the error in estimates.
fn usable(window: u32) -> u32 {
    window - window / 12
}

fn guidance(brief: &Brief) -> String {
    let identifiers = (brief.identifier_policy == IdentifierPolicy::Strict).then_some(IDENTIFIERS.trim());
    let lines = identifiers.into_iter().chain(brief.instructions.iter().map(String::as_str));
    lines.map(|line| format!("\n{line}")).collect()
}

#[async_trait]
impl Provider for Stages<'_> {
    fn id(&self) -> &str {
        STAGES
    }

    async fn summarize(&self, brief: &Brief) -> Result<Summary, Failure> {
        let (mut window, mut least_output, mut shrinks) = (self.model.window(), 0, 0);
        while shrinks <= MAX_SHRINKS {
            match self.run(brief, window, least_output).await {
                Ok(text) => return Ok(Summary { text, details: None }),
                Err(Setback::NeedsOutput(more)) => least_output = more,
                Err(Setback::Model(ModelFailure::Other(failure))) => return Err(failure),
                Err(Setback::Model(ModelFailure::TooLong { window: stated })) => {
                    shrinks += 1;
                    let sent = brief.entries.iter().map(|entry| entry.tokens()).sum::<u32>().max(4096);
                    window = stated.filter(|&stated| stated < window).unwrap_or(window.min(sent) / 2);
                }
            }
        }
        Err(Failure::new("the summary model refused even small requests as too long")
            .with_hint("set the model's `contextWindow` in `models.providers`"))
    }
}
