//! `tersely plugin test`: calls each of a plugin's exports on awkward transcripts, and checks the answers.
//!
//! The plugin gets the grants that it asks for, on stand-ins: a scripted model, the case's own entries as
//! history and an empty workspace. Only the configuration can let it reach a host.

mod cases;

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use console::style;
use tersely_compaction::{Brief, Completion, Decision, Failure, Hook, Model, ModelFailure, Prompt, Provider, Summary};
use tersely_gateway::Home;
use tersely_sandbox::{Bound, Event, Export, Grant, Plugin, PluginSettings, Scope};
use tersely_transcript::{AttemptOutcome, tokens};

use self::cases::{Case, Conditions};
use super::load::Target;
use super::text::indented;
use crate::output::print;

pub async fn run(target: &Target, home: &Home) -> Result<()> {
    let plugin = target.load(home).await?;
    let (ok, fail) = (style("ok  ").green(), style("FAIL").red());
    let (mut checks, mut failed) = (0, 0);
    for &export in plugin.exports() {
        print(format!("{} as {}", plugin.id(), export.name()))?;
        let mut answered = false;
        for case in cases::all() {
            let verdict = judge(&case, check(export, &bind(&plugin, &case), &case.brief).await);
            answered |= verdict == Ok("");
            (checks, failed) = (checks + 1, failed + usize::from(verdict.is_err()));
            match verdict {
                Ok(note) => writeln!(stdout(), "  {ok}  {}{note}", case.name),
                Err(problem) => writeln!(stdout(), "  {fail}  {}\n{}", case.name, indented(&problem, 8)),
            }?;
        }
        if !answered {
            (checks, failed) = (checks + 1, failed + 1);
            writeln!(stdout(), "  {fail}  it answered in none of the cases")?;
        }
    }
    ensure!(failed == 0, "`{}` failed {failed} of {checks} checks", plugin.id());
    print(format!("`{}` passed all {checks} checks", plugin.id()))
}

/// A pass may have a note. Handing over is no fault, nor is a clean failure for want of a model or a grant.
fn judge(case: &Case, result: Result<(), Failure>) -> Result<&'static str, String> {
    let Err(failure) = result else { return Ok("") };
    match failure.outcome {
        AttemptOutcome::Declined => Ok(" (handed over)"),
        AttemptOutcome::Failed if case.conditions != Conditions::Normal => Ok(" (failed cleanly)"),
        _ => Err(failure.message),
    }
}

fn bind(plugin: &Plugin, case: &Case) -> Bound {
    let settings = plugin.settings().clone();
    let asked = plugin.manifest().needs.iter().filter(|grant| !matches!(grant, Grant::Http { .. }));
    let allow = asked.chain(&settings.allow).filter(|_| case.conditions != Conditions::NoGrants).cloned().collect();
    plugin.with_settings(PluginSettings { allow, ..settings }).bind(Scope {
        model: Some(Arc::new(Scripted { is_down: case.conditions == Conditions::ModelDown })),
        history: Arc::new(case.brief.entries.clone()),
        ..Scope::default()
    })
}

async fn check(export: Export, plugin: &Bound, brief: &Brief) -> Result<(), Failure> {
    match export {
        Export::Provider => match plugin.summarize(brief).await? {
            blank if blank.text.trim().is_empty() => {
                Err(Failure { outcome: AttemptOutcome::Declined, ..Failure::new("") })
            }
            summary => fits(&summary, brief),
        },
        Export::Hook => match plugin.before_compact(brief).await? {
            Decision::Proceed { pins, .. } => pins.iter().try_for_each(|id| in_plan("pinned", id, brief)),
            Decision::Cancel { .. } => Ok(()),
            Decision::Supply { summary, .. } if summary.text.trim().is_empty() => {
                Err(Failure::new("the summary that it supplied is blank"))
            }
            Decision::Supply { summary, first_kept } => {
                let moved = first_kept.filter(|id| Some(id) != brief.first_kept.as_ref());
                moved.map_or(Ok(()), |id| in_plan("cut at", &id, brief)).and(fits(&summary, brief))
            }
        },
        Export::Extension => {
            for event in events(brief) {
                match plugin.on_event(&brief.session, &event).await {
                    Err(failure) if failure.outcome != AttemptOutcome::Declined => return Err(failure),
                    _ => {}
                }
            }
            Ok(())
        }
    }
}

/// A session's whole life, in order.
fn events(brief: &Brief) -> [Event; 5] {
    let summary = "The user asked for a fix, which was made.";
    let compacted = Event::AfterCompaction {
        summary: summary.into(),
        provider: tersely_sandbox::DIGEST.into(),
        tokens_before: brief.tokens_before,
        tokens_after: tokens::of_text(summary),
    };
    let first = brief.entries.iter().take(1).cloned().collect();
    let all = || brief.entries.clone();
    [Event::SessionStart, Event::BeforePromptBuild(first), Event::TurnEnd(all()), compacted, Event::BeforeReset(all())]
}

fn fits(summary: &Summary, brief: &Brief) -> Result<(), Failure> {
    let (size, budget) = (tokens::of_text(&summary.text), brief.token_budget);
    let over =
        || Failure::new(format!("the summary takes {size} tokens and the plan's budget is {budget}, so it is refused"));
    if size <= budget { Ok(()) } else { Err(over()) }
}

fn in_plan(verb: &str, id: &str, brief: &Brief) -> Result<(), Failure> {
    let known = brief.entries.iter().any(|entry| entry.id == id);
    if known { Ok(()) } else { Err(Failure::new(format!("it {verb} {id:?}, which is not among the plan's entries"))) }
}

/// Refuses what a real model would, and otherwise answers in a few words.
struct Scripted {
    is_down: bool,
}

#[async_trait]
impl Model for Scripted {
    fn window(&self) -> u32 {
        32_000
    }

    fn max_output(&self) -> u32 {
        4096
    }

    async fn complete(&self, prompt: Prompt) -> Result<Completion, ModelFailure> {
        let input_tokens = tokens::of_text(&prompt.system) + tokens::of_text(&prompt.user);
        if self.is_down {
            return Err(ModelFailure::Other(Failure::new("the model's server does not answer")));
        }
        if input_tokens + prompt.max_tokens > self.window() {
            return Err(ModelFailure::TooLong { window: Some(self.window()) });
        }
        let text = "The rounding was fixed.".to_owned();
        Ok(Completion { input_tokens, output_tokens: tokens::of_text(&text), text, cut_off: false })
    }
}
