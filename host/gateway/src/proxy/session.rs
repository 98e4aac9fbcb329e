//! Takes a request into its session.
//!
//! An agent's subagents and side requests are branches of its one session. Only the main
//! conversation moves the session's leaf, its model, its calibration and its figures.

use std::sync::Arc;

use tersely_formats::harness;
use tersely_formats::harness::request::{Client, RequestPurpose};
use tersely_formats::wire::Inbound;
use tersely_store::{EarlierBranch, Row};
use tersely_transcript::{Entry, EntryId};

use super::caller::Caller;
use super::matching::{self, Matched};
use super::threads::Unanswered;
use crate::branch::Branch;
use crate::session::Locked;
use crate::setting::Setting;
use crate::{Gateway, Result};

/// How many of an agent's own compactions recall reaches back through, in one session.
const MAX_EARLIER_BRANCHES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Main,
    Subagent,
    /// A one-off question, such as for a title. No conversation goes on from it.
    Aside,
}

impl Standing {
    fn of(client: Option<&Client>, request: &Inbound, row: &Row) -> Self {
        match client {
            Some(client) if client.purpose != RequestPurpose::Turn => Self::Aside,
            Some(client) if client.subagent.is_some() => Self::Subagent,
            None if row.has_setup.is_some() && !request.has_tools() && request.groups() == 1 => Self::Aside,
            _ => Self::Main,
        }
    }
}

pub(super) struct Entered {
    pub branch: Branch,
    pub matched: Matched,
    pub standing: Standing,
    /// Set for a known agent's turn, whose reply may call recall.
    pub unanswered: Option<Unanswered>,
}

impl Gateway {
    /// Stores the request's history, and gives `setting` a calibration of its own unless it is the main conversation's.
    pub(super) async fn enter(
        &self,
        caller: &Caller<'_>,
        request: &Inbound<'_>,
        setting: &mut Setting,
    ) -> Result<Entered> {
        let (session, client) = (self.session_slot(&caller.key)?, caller.client.as_ref());
        let mut locked = session.lock_or_create().await?;
        let standing = Standing::of(client, request, &locked.row);
        let matched = matching::match_history(&session, &mut locked, request, standing == Standing::Main).await?;
        let tip = matched.tip();

        let with_purpose = |purpose| client.filter(|client| client.purpose == purpose);
        let unanswered = with_purpose(RequestPurpose::Turn).map(|client| self.threads.begin(client, &caller.key, &tip));
        if let Some(client) = with_purpose(RequestPurpose::Compaction) {
            // A request of one message only quotes the history. A named session's leaf may be another agent's.
            let leaf = locked.leaf.clone().filter(|_| !caller.names_session);
            let last_turn = self.threads.place(client.thread()).map(|place| place.tip).or(leaf);
            let history = last_turn.filter(|_| request.groups() == 1).unwrap_or(tip.clone());
            self.keep_reachable(&mut locked, client.thread(), history);
        }
        if standing == Standing::Main {
            locked.row.client_threshold = caller.compacts_at;
            if locked.row.label.is_none() {
                locked.row.label = client.and_then(|client| label(client, request, &matched.added));
            }
        } else {
            let main = setting.calibration(&locked.row);
            let kept = unanswered.as_ref().and_then(|request| self.threads.calibration(request, main));
            setting.own_calibration = kept.or_else(|| Some(Arc::new(main.into())));
        }
        drop(locked);

        let is_subagents = client.is_some_and(|client| client.subagent.is_some());
        let branch = if is_subagents { Branch::of_subagent(session, tip) } else { Branch::at(session, tip) };
        Ok(Entered { branch, matched, standing, unanswered })
    }

    /// Keeps the history that an agent is about to replace with its own summary within reach of recall.
    fn keep_reachable(&self, locked: &mut Locked, thread: &str, tip: EntryId) {
        let branches = &mut locked.row.earlier_branches;
        branches.push(EarlierBranch { thread: self.tag(thread), tip });
        branches.dedup();
        branches.drain(..branches.len().saturating_sub(MAX_EARLIER_BRANCHES));
        drop(locked.save(Vec::new()));
    }
}

/// None until the person has said something.
fn label(client: &Client, request: &Inbound, added: &[Arc<Entry>]) -> Option<String> {
    let messages = || added.iter().filter_map(|entry| entry.message().map(Arc::as_ref));
    let first_words = messages().map(|message| harness::meaning(message).typed()).find(|words| !words.is_empty())?;
    Some(client.label(request.instructions().iter().chain(messages()), &tersely_compaction::mask(&first_words)))
}
