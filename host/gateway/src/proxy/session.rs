//! Takes a request into its session.
//!
//! An agent's subagents and side requests are branches of its one session.

use std::sync::Arc;

use tersely_engine::Result;
use tersely_engine::mirror::{Matched, Mirror, MirroredRequest, RequestRole};
use tersely_engine::request::ResolvedRequest;
use tersely_engine::session::{RowEdit, Sessions, SideLine};
use tersely_engine::usage::rows_calibration;
use tersely_formats::harness;
use tersely_formats::harness::request::{Client, RequestPurpose};
use tersely_formats::wire::Inbound;
use tersely_store::{EarlierBranch, Labels, Row};
use tersely_transcript::Entry;

use super::caller::Caller;
use super::threads::{ThreadId, Threads, Unanswered};
use crate::token::Token;

pub(super) struct Admission {
    pub sessions: Sessions,
    pub mirror: Mirror,
    pub token: Token,
    pub threads: Arc<Threads>,
}

impl Admission {
    /// Stores the request's history. A known agent's turn is also noted as unanswered, since its reply may call recall.
    pub async fn enter(
        &self,
        caller: &Caller<'_>,
        inbound: &Inbound<'_>,
        request: &Arc<ResolvedRequest>,
    ) -> Result<(MirroredRequest, Option<Unanswered>)> {
        let locked = self.sessions.slot(&caller.key).await?.lock_or_new().await?;
        let (client, row) = (caller.client.as_ref(), locked.row());
        let with_purpose = |purpose| client.filter(|client| client.purpose == purpose);
        let role = self.role_of(client, inbound, request, row);
        let is_main = matches!(role, RequestRole::Main);
        let subagent = if let RequestRole::Subagent(side) = &role { Some(side.clone()) } else { None };

        let mut edits = Vec::new();
        edits.extend((row.inbox.has_setup.is_none() && inbound.has_tools()).then_some(RowEdit::HasSetup(true)));
        edits.extend(
            (is_main && row.client.client_threshold != caller.compacts_at)
                .then_some(RowEdit::ClientThreshold(caller.compacts_at)),
        );
        let unlabelled =
            client.filter(|_| is_main && row.labels.label.is_none()).map(|client| (client, row.labels.clone()));
        // A request of one message only quotes the history. A named session's leaf may be another agent's.
        let replaced = with_purpose(RequestPurpose::Compaction).map(|client| {
            let leaf = locked.leaf().filter(|_| !caller.names_session).cloned();
            let last_turn = self.threads.place(&ThreadId::of(client)).map(|place| place.tip).or(leaf);
            (self.token.tag(client.thread()), last_turn.filter(|_| inbound.groups() == 1))
        });

        let mut unanswered = None;
        let describe = |Matched { tip, added }: Matched| {
            unanswered =
                with_purpose(RequestPurpose::Turn).map(|client| self.threads.begin(client, &caller.key, tip, subagent));
            // The history that an agent is about to replace with its own summary stays within reach of recall.
            if let Some((thread, history)) = replaced {
                edits.push(RowEdit::KeepReachable(EarlierBranch {
                    thread,
                    tip: history.unwrap_or_else(|| tip.clone()),
                }));
            }
            if let Some((client, labels)) = unlabelled
                && let label @ Some(_) = label(client, inbound, added)
            {
                edits.push(RowEdit::Labels(Labels { label, ..labels }.into()));
            }
            edits
        };
        let mirrored = self.mirror.enter(locked, inbound, request, role, describe).await?;
        Ok((mirrored, unanswered))
    }

    fn role_of(&self, client: Option<&Client>, inbound: &Inbound, request: &ResolvedRequest, row: &Row) -> RequestRole {
        let calibration = || rows_calibration(request, row);
        match client {
            Some(client) if client.subagent.is_some() && client.purpose == RequestPurpose::Turn => {
                let earlier = self.threads.subagent(&ThreadId::of(client));
                RequestRole::Subagent(earlier.unwrap_or_else(|| SideLine::subagent(calibration())))
            }
            Some(client) if client.subagent.is_some() => RequestRole::Aside(SideLine::subagent(calibration())),
            Some(client) if client.purpose != RequestPurpose::Turn => {
                RequestRole::Aside(SideLine::question(calibration()))
            }
            None if row.inbox.has_setup.is_some() && !inbound.has_tools() && inbound.groups() == 1 => {
                RequestRole::Aside(SideLine::question(calibration()))
            }
            _ => RequestRole::Main,
        }
    }
}

/// None until the person has said something.
fn label(client: &Client, request: &Inbound, added: &[Arc<Entry>]) -> Option<String> {
    let messages = || added.iter().filter_map(|entry| entry.message().map(Arc::as_ref));
    let first_words = messages().map(|message| harness::meaning(message).typed()).find(|words| !words.is_empty())?;
    Some(client.label(request.instructions().iter().chain(messages()), &tersely_compaction::mask(&first_words)))
}
