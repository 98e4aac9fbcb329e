//! Runs a plan: the hooks, then each provider in turn until one gives a usable account.
//!
//! Dropping the future ends everything, so an abort starts no fallback.

use std::sync::Arc;
use std::time::Instant;

use tersely_transcript::{
    Attempt, AttemptOutcome, Body, Compaction, Entry, EntryId, Live, Provenance, Reason, View, tokens,
};

use crate::record::Layout;
use crate::stages::Stages;
use crate::{Brief, Decision, Failure, Hook, Mode, Model, Plan, Provider, Summary, secrets};

/// The bundled provider that needs no model.
pub const DIGEST: &str = "digest";
/// The author of a summary that is the record alone.
pub const RECORD: &str = "record";

/// Who takes part in a compaction.
pub struct Participants<'a> {
    pub hooks: Vec<&'a dyn Hook>,
    /// The configured provider.
    pub provider: Option<&'a dyn Provider>,
    pub model: Option<&'a dyn Model>,
    pub digest: &'a dyn Provider,
    /// Set when the caller has waited long enough: go straight to the stand-ins, after these attempts.
    pub after: Option<Vec<Attempt>>,
}

#[derive(Debug, Clone)]
pub struct Outcome {
    pub draft: Result<Draft, Halt>,
    pub attempts: Vec<Attempt>,
    /// Entries that hooks pinned.
    pub pins: Vec<EntryId>,
}

/// A compaction that is ready to commit.
#[derive(Debug, Clone)]
pub struct Draft {
    /// Anchored, but with no parent yet.
    pub entry: Entry,
    /// The context that it would leave.
    pub live: Live,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error("the hook `{hook}` cancelled the compaction: {reason}")]
    Cancelled { hook: String, reason: String },
    #[error("no provider gave a usable summary, so the history was left as it is")]
    Failed,
    #[error("the summary would not make the context smaller")]
    NoGain,
}

pub async fn compact(plan: Plan, participants: &Participants<'_>) -> Outcome {
    let mut run = Run {
        brief: plan.brief(),
        plan,
        attempts: participants.after.clone().unwrap_or_default(),
        pins: Vec::new(),
        started: Instant::now(),
    };
    let draft = run.draft(participants).await;
    Outcome { draft, attempts: run.attempts, pins: run.pins }
}

struct Run {
    plan: Plan,
    brief: Brief,
    attempts: Vec<Attempt>,
    pins: Vec<EntryId>,
    started: Instant,
}

/// A provider's accepted text.
struct Account {
    summary: Summary,
    author: String,
    stand_in: bool,
}

impl Run {
    async fn draft(&mut self, participants: &Participants<'_>) -> Result<Draft, Halt> {
        let supplied = self.consult(&participants.hooks).await?;
        let (mut record, entries) = (self.plan.record.clone(), self.plan.newly_covered());
        record.note_left_out(&self.plan.carried.left_out);
        let limit = self.plan.summary_tokens;
        let record = tokio::task::spawn_blocking(move || {
            record.absorb(&entries, limit);
            record
        });
        let account = match supplied {
            Some(account) => account,
            None => self.summarize(participants).await?,
        };
        self.plan.record = record.await.map_err(|_| Halt::Failed)?;
        self.safeguard(account)
    }

    /// Asks each hook in order, until one cancels or supplies the summary.
    async fn consult(&mut self, hooks: &[&dyn Hook]) -> Result<Option<Account>, Halt> {
        for hook in hooks {
            let (id, started) = (hook.id(), Instant::now());
            match hook.before_compact(&self.brief).await {
                Err(failure) => self.note(id, started, Some(failure)),
                Ok(Decision::Proceed { instructions, pins }) => {
                    self.brief.instructions.extend(instructions);
                    let failure = self.pin(pins).err();
                    self.note(id, started, failure);
                }
                Ok(Decision::Cancel { reason }) => {
                    let failure = Failure { outcome: AttemptOutcome::Declined, ..Failure::new(&reason) };
                    self.note(id, started, Some(failure));
                    return Err(Halt::Cancelled { hook: id.into(), reason });
                }
                Ok(Decision::Supply { summary, first_kept }) => match self.adopt(summary, first_kept) {
                    Err(failure) => self.note(id, started, Some(failure)),
                    Ok(summary) => {
                        self.note(id, started, None);
                        return Ok(Some(Account { summary, author: id.into(), stand_in: false }));
                    }
                },
            }
        }
        Ok(None)
    }

    fn pin(&mut self, ids: Vec<EntryId>) -> Result<(), Failure> {
        let pinned = &mut self.plan.request.pinned;
        let mut new = Vec::new();
        for id in ids {
            if !pinned.iter().chain(&new).any(|entry| entry.id == id) {
                let entry = self.brief.entries.iter().chain(&self.plan.live.tail).find(|entry| entry.id == id);
                new.push(
                    entry
                        .map(Entry::whole)
                        .ok_or_else(|| Failure::new(format!("it pinned {id:?}, which is not in the plan")))?,
                );
            }
        }
        self.pins.extend(new.iter().map(|entry| entry.id.clone()));
        pinned.extend(new);
        Ok(())
    }

    /// Takes a hook's summary and cut, if both are sound.
    fn adopt(&mut self, summary: Summary, first_kept: Option<EntryId>) -> Result<Summary, Failure> {
        let Some(id) = first_kept.filter(|id| Some(id) != self.brief.first_kept.as_ref()) else {
            return accept(summary, self.brief.token_budget);
        };
        let unusable =
            || Failure::new(format!("keeping the entries from {id:?} leaves nothing to summarise, or too much to fit"));
        let plan = self.plan.keeping(&id).ok_or_else(unusable)?;
        let kept: u32 = plan.kept().iter().map(|entry| entry.tokens()).sum();
        if plan.carried.tokens() + plan.summary_tokens + kept > plan.request.budget.room() {
            return Err(unusable());
        }
        let summary = accept(summary, self.brief.token_budget.min(plan.summary_tokens))?;
        self.plan = plan;
        Ok(summary)
    }

    async fn summarize(&mut self, participants: &Participants<'_>) -> Result<Account, Halt> {
        let settings = self.plan.request.settings.clone();
        let stages = participants.model.map(|model| Stages::new(model, &settings, participants.provider.is_some()));
        let mut chosen: Vec<&dyn Provider> = participants.provider.into_iter().collect();
        chosen.extend(stages.iter().map(|stages| stages as &dyn Provider));
        if chosen.is_empty() {
            chosen.push(participants.digest);
        }
        for provider in chosen.into_iter().filter(|provider| participants.after.is_none() || provider.id() == DIGEST) {
            if let Some(summary) = self.ask(provider).await {
                return Ok(Account { summary, author: provider.id().into(), stand_in: false });
            }
        }

        // A model that failed now may answer later, and the history can wait for that if it fits.
        if participants.model.is_some() && self.brief.reason != Reason::Overflow {
            return Err(Halt::Failed);
        }
        if !self.attempts.iter().any(|attempt| attempt.provider == DIGEST)
            && let Some(summary) = self.ask(participants.digest).await
        {
            return Ok(Account { summary, author: DIGEST.into(), stand_in: true });
        }
        let earlier = self.plan.live.summary().map(Compaction::account).unwrap_or_default();
        let text = tokens::clip(earlier, self.brief.token_budget, "\n…\n").into_owned();
        Ok(Account { summary: Summary { text, details: None }, author: RECORD.into(), stand_in: true })
    }

    async fn ask(&mut self, provider: &dyn Provider) -> Option<Summary> {
        let started = Instant::now();
        let answer = provider.summarize(&self.brief).await.and_then(|summary| accept(summary, self.brief.token_budget));
        self.note(provider.id(), started, answer.as_ref().err().cloned());
        answer.ok()
    }

    fn note(&mut self, provider: &str, started: Instant, failure: Option<Failure>) {
        self.attempts.push(Attempt {
            provider: provider.into(),
            outcome: failure.as_ref().map_or(AttemptOutcome::Ok, |failure| failure.outcome),
            error: failure.as_ref().map(|failure| secrets::mask(&failure.message).into_owned()),
            hint: failure.and_then(|failure| failure.hint),
            duration_ms: started.elapsed().as_millis() as u64,
        });
    }

    /// Adds the record to the account, and checks that the whole shrinks the context.
    fn safeguard(&self, account: Account) -> Result<Draft, Halt> {
        let Plan { request, carried, .. } = &self.plan;
        let text = secrets::mask(account.summary.text.trim());
        let text = tokens::head(&text, self.plan.summary_tokens);
        let layout = Layout {
            tokens: self.plan.summary_tokens.saturating_sub(tokens::of_text(text) + 1),
            account: text,
            carried: &carried.entries,
            kept: self.plan.kept(),
            request,
            whole: request.settings.mode == Mode::Safeguard || request.settings.provider.is_some(),
        };
        let record = if request.settings.without_record { String::new() } else { self.plan.record.render(&layout) };
        let summary = [text, &record].join("\n\n").trim().to_owned();
        let mut compaction = Compaction {
            summary,
            first_kept_entry_id: self.plan.first_kept(),
            tokens_before: self.plan.tokens_before(),
            tokens_after: None,
            details: account.summary.details,
            provenance: Some(Provenance {
                requires: None,
                provider: account.author,
                stand_in: account.stand_in,
                reason: request.reason,
                attempts: self.attempts.clone(),
                duration_ms: self.started.elapsed().as_millis() as u64,
                account_bytes: text.trim_end().len(),
                carried: carried.entries.iter().map(|entry| entry.id.clone()).collect(),
                excerpts: carried
                    .entries
                    .iter()
                    .filter_map(|it| Some((it.id.clone(), it.excerpt()?.clone())))
                    .collect(),
                record: self.plan.record.save(carried.opening),
            }),
            extra: Default::default(),
        };

        let mut entry = Entry::new(Body::Compaction(Box::new(compaction.clone())));
        entry.anchor_id = Some(self.plan.anchor());
        let live = Live {
            compaction: Some(Arc::new(entry.clone())),
            carried: carried.entries.clone(),
            tail: self.plan.kept().to_vec(),
            leaf: self.plan.live.leaf.clone(),
            undone: false,
        };
        let after = View::of(&live).tokens();
        if after >= self.plan.before {
            return Err(Halt::NoGain);
        }
        compaction.tokens_after = Some(request.budget.count(after));
        // pi needs the field, and reads an entry's own id as "keep nothing".
        compaction.first_kept_entry_id.get_or_insert_with(|| entry.id.clone());
        entry.body = Body::Compaction(Box::new(compaction));
        Ok(Draft { entry, live })
    }
}

fn accept(summary: Summary, budget: u32) -> Result<Summary, Failure> {
    match tokens::of_text(summary.text.trim()) {
        0 => Err(Failure::new("it returned no text")),
        used if used > budget => {
            Err(Failure::new(format!("its summary takes {used} tokens, and the budget is {budget}"))
                .with_hint("keep the text within the plan's token budget"))
        }
        _ => Ok(summary),
    }
}
