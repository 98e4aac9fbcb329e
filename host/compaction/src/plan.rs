//! Works out a compaction without doing it: what is covered, what stays, and the budgets.
//!
//! Pure: a live context and a request in, a [`Plan`] out. Sizes are estimates, except the
//! counts that are shown to people and plugins.

use std::collections::HashMap;
use std::sync::Arc;

use tersely_transcript::{Entry, EntryId, Live, Reason, Role, View, tokens};

use crate::carry::{Carried, retold};
use crate::cut::{Cuts, is, starts_turn};
use crate::record::{Record, account_in};
use crate::tuning::{MAX_FOCUS_CHARS, MAX_SUMMARY, MAX_TAIL, MIN_SUMMARY, SUMMARY_SHARE, TAIL_SHARE, WORTHWHILE_SHARE};
use crate::{Brief, Budget, IdentifierPolicy, Request};

/// The originals that stand-ins covered, for a real provider to summarise after all.
#[derive(Debug, Clone, Default)]
pub struct Redo {
    pub entries: Vec<Arc<Entry>>,
    pub previous_summary: Option<String>,
}

/// Why there is nothing to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Skip {
    #[error("the conversation is too short for a summary to make it smaller")]
    TooShort,
    #[error("the instructions and tools, which are never summarised, take {needed} tokens, and only {limit} fit")]
    NoRoom { needed: u32, limit: u32 },
    #[error("a summary needs a budget of about {least} tokens, and only {limit} fit")]
    TooTight { least: u32, limit: u32 },
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub(crate) live: Arc<Live>,
    pub(crate) request: Request,
    /// How many entries of the tail are covered.
    pub(crate) cut: usize,
    pub(crate) carried: Carried,
    /// The record so far.
    pub(crate) record: Record,
    /// For the account and the record together.
    pub(crate) summary_tokens: u32,
    /// The size of the messages now.
    pub(crate) before: u32,
    redo: Option<Redo>,
    /// What another program's compaction covered, which the record has yet to take in.
    pub(crate) inherited: Vec<Arc<Entry>>,
}

impl Plan {
    pub fn new(live: Arc<Live>, mut request: Request) -> Result<Self, Skip> {
        let view = View::of(&live);
        if request.reason == Reason::Bytes {
            // Far below the window, the present size is what the shares must be taken of.
            request.budget.limits.threshold = request.budget.limits.threshold.min(request.budget.count(view.tokens()));
        }
        let record = Record::resume(live.summary());
        let (cuts, sizes) = (Cuts::of(&live.tail), sizes(&live, &view));
        let scale = scale(&request.budget, &Carried::of(&live, cuts.all(), record.opening(), request.budget.room()));
        let cut = match request.settings.keep_recent_tokens {
            _ if request.restart => cuts.all(),
            Some(tokens) => cuts.keeping(tokens.min(scale / 2), &sizes),
            None => cuts.keeping(share(scale, TAIL_SHARE).min(MAX_TAIL), &sizes),
        };
        Self::at(cut, live, request, record, &view)
    }

    /// The same plan with an earlier cut, that keeps this entry.
    pub(crate) fn keeping(&self, id: &EntryId) -> Option<Self> {
        self.recut(self.live.tail.iter().take(self.cut + 1).position(|entry| entry.id == *id)?)
    }

    /// The same plan with the cut just after this entry, as an earlier preview had it.
    pub fn covering(&self, anchor: &EntryId) -> Option<Self> {
        let cut = self.live.tail.iter().position(|entry| entry.id == *anchor).map_or(0, |at| at + 1);
        self.recut(cut).filter(|plan| plan.anchor() == *anchor)
    }

    fn recut(&self, first_kept: usize) -> Option<Self> {
        let cut = Cuts::of(&self.live.tail).at_or_before(first_kept);
        let plan = Self::at(cut, self.live.clone(), self.request.clone(), self.record.clone(), &View::of(&self.live));
        plan.ok().map(|plan| Self { inherited: self.inherited.clone(), ..plan })
    }

    fn at(cut: usize, live: Arc<Live>, request: Request, record: Record, view: &View) -> Result<Self, Skip> {
        let budget = &request.budget;
        let carried = Carried::of(&live, cut, record.opening(), budget.room());
        let entries = &carried.told;

        let frame = View::summary_part("").tokens;
        let scale = scale(budget, &carried);
        let Some(allowed) = share(scale, SUMMARY_SHARE).checked_sub(frame + MIN_SUMMARY).map(|n| n + MIN_SUMMARY)
        else {
            let (needed, limit) = (budget.count(carried.tokens()), budget.limits.fits);
            let least = needed + (frame + MIN_SUMMARY) * 140 / SUMMARY_SHARE;
            return Err(if needed > limit / 2 {
                Skip::NoRoom { needed, limit }
            } else {
                Skip::TooTight { least, limit }
            });
        };
        let before = view.tokens();
        let kept: u32 = sizes(&live, view)[cut..].iter().sum();
        let replaced = before.saturating_sub(kept + carried.tokens());
        let inherited = carried.inherited_summary.as_deref().map_or(0, tokens::of_text);
        let fresh = entries.iter().map(|entry| entry.tokens()).fold(inherited, u32::saturating_add);
        // A summary that the transcript opens with stands for a history of unknown length.
        let is_inherited = carried.inherited_summary.is_some();
        let history = if is_inherited { u32::MAX } else { record.tokens.saturating_add(fresh).max(replaced) };
        let summary_tokens =
            allowed.min(MAX_SUMMARY).min((history / 4).max(1000)).min(share(replaced, 85).saturating_sub(frame));

        // With nothing new to cover, a pass helps only if the summary was made for a larger window.
        let oversized = live.compaction.is_some() && replaced > allowed + allowed / 4 + frame;
        let can_wait = matches!(request.reason, Reason::Threshold | Reason::Bytes);
        let enough = if can_wait { share(scale, WORTHWHILE_SHARE) } else { 1 };
        if summary_tokens < MIN_SUMMARY || (fresh < enough && (can_wait || !oversized)) {
            return Err(Skip::TooShort);
        }
        Ok(Self { live, request, cut, carried, record, summary_tokens, before, redo: None, inherited: Vec::new() })
    }

    /// The last entry covered. The compaction serves every branch through it.
    pub fn anchor(&self) -> EntryId {
        let last = self.cut.checked_sub(1).map(|at| self.live.tail[at].id.clone());
        last.or_else(|| self.live.compaction.as_ref()?.anchor_id.clone()).unwrap_or_default()
    }

    pub fn live(&self) -> &Arc<Live> {
        &self.live
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Takes the originals of the compaction in force. After a stand-in they are for a real provider
    /// to cover; after another program's compaction, for the record.
    pub fn redo(&mut self, redo: Redo) {
        match self.live.summary().and_then(|last| last.provenance.as_ref()) {
            Some(_) => self.redo = Some(redo),
            None => self.inherited = redo.entries,
        }
    }

    pub fn tokens_before(&self) -> u32 {
        self.request.budget.count(self.before)
    }

    /// What the record has yet to take in.
    pub(crate) fn newly_covered(&self) -> Vec<Arc<Entry>> {
        [&self.inherited[..], &self.live.tail[..self.cut]].concat()
    }

    pub(crate) fn kept(&self) -> &[Arc<Entry>] {
        &self.live.tail[self.cut..]
    }

    pub(crate) fn first_kept(&self) -> Option<EntryId> {
        self.kept().iter().find(|entry| !entry.is_side() && entry.outgoing().is_some()).map(|entry| entry.id.clone())
    }

    pub(crate) fn brief(&self) -> Brief {
        let Request { settings, budget, focus, .. } = &self.request;
        let (entries, mut previous_summary) = match &self.redo {
            Some(redo) => ([retold(&redo.entries), self.carried.told.clone()].concat(), redo.previous_summary.clone()),
            None => (self.carried.told.clone(), self.live.summary().map(|last| last.account().to_owned())),
        };
        if let Some(inherited) = &self.carried.inherited_summary {
            let accounts: Vec<_> = previous_summary.as_deref().into_iter().chain([account_in(inherited)]).collect();
            previous_summary = Some(accounts.join("\n\n"));
        }
        let next = self.kept().iter().find_map(|entry| entry.outgoing());
        let is_split = next.is_some_and(|message| message.role != Role::User);
        let last_reply =
            self.live.tail.iter().rfind(|entry| starts_turn(entry) || is(entry, |m| m.role == Role::Assistant));
        let custom =
            settings.identifier_instructions.clone().filter(|_| settings.identifier_policy == IdentifierPolicy::Custom);
        let focus = focus.as_ref().map(|text| text.chars().take(MAX_FOCUS_CHARS).collect());
        Brief {
            split_turn: is_split.then(|| entries.iter().rposition(|entry| starts_turn(entry)).unwrap_or(0)),
            entries,
            first_kept: self.first_kept(),
            mid_turn: last_reply.is_some_and(|entry| starts_turn(entry) || is(entry, |m| m.calls().next().is_some())),
            previous_summary: previous_summary.filter(|text| !text.is_empty()),
            instructions: [settings.instructions.clone(), custom, focus]
                .into_iter()
                .flatten()
                .filter(|text| !text.trim().is_empty())
                .collect(),
            identifier_policy: settings.identifier_policy,
            token_budget: self.account_tokens(),
            tokens_before: self.tokens_before(),
            context_budget: budget.limits.fits,
            reason: self.request.reason,
            session: self.request.session.clone(),
        }
    }

    /// The provider's part of the summary. Prose needs some room however small the whole is, and
    /// gets more only once the record has enough.
    pub fn account_tokens(&self) -> u32 {
        let usual = share(self.summary_tokens, 47).min(1200) + share(self.summary_tokens.saturating_sub(7000), 30);
        // With no tail, the account is all that tells where the work stands.
        if self.request.restart { usual.max(share(self.summary_tokens, 38)) } else { usual }
    }
}

/// What each entry of the tail takes in the request, trims included.
fn sizes(live: &Live, view: &View) -> Vec<u32> {
    let sent: HashMap<_, _> =
        view.parts.iter().filter_map(|part| Some((&part.source.as_ref()?.id, part.tokens))).collect();
    live.tail.iter().map(|entry| entry.outgoing().and(sent.get(&entry.id)).copied().unwrap_or(0)).collect()
}

/// The room that the conversation has between compactions. Where instructions leave little
/// below the threshold, it is most of what they leave in the window.
fn scale(budget: &Budget, carried: &Carried) -> u32 {
    let (at_threshold, at_most) = (budget.threshold_room(), budget.room());
    let [at_threshold, at_most] = [at_threshold, at_most].map(|room| room.saturating_sub(carried.tokens()));
    if at_threshold >= 2000.min(at_most / 2) { at_threshold } else { share(at_most, 75) }
}

fn share(whole: u32, percent: u32) -> u32 {
    (u64::from(whole) * u64::from(percent) / 100) as u32
}
