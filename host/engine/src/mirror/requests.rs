//! Takes a client's request into its session, and later the reply to it.

use std::sync::Arc;

use tersely_formats::harness;
use tersely_formats::wire::{Inbound, Piece};
use tersely_transcript::{Entry, EntryId, Message, Origin, Role, View};

use super::matching::{Walk, reply_from};
use super::splice::pieces;
use crate::error::Result;
use crate::plugins::{Extensions, News, PluginRequest};
use crate::request::ResolvedRequest;
use crate::runtime::Tasks;
use crate::session::{Branch, Change, Locked, RowEdit, SideLine};
use crate::usage::Answered;

/// What a request is to its session.
#[derive(Clone)]
pub enum RequestRole {
    /// Only the main conversation moves the session's leaf, its model, its calibration and its figures.
    Main,
    Subagent(SideLine),
    /// A one-off question, such as for a title. No conversation goes on from it, and no extension hears of it.
    Aside(SideLine),
}

#[derive(Clone)]
pub struct Mirror {
    extensions: Extensions,
    tasks: Tasks,
}

/// A request whose history is stored, and which has no reply yet.
pub struct MirroredRequest {
    branch: Branch,
    tip: EntryId,
    /// The entries of each of the request's groups.
    groups: Vec<Arc<[EntryId]>>,
    role: RequestRole,
    /// Until it is answered, where extensions would otherwise take its retry for a second conversation.
    may_be_retried: bool,
}

/// What a caller can see of a history before it is committed.
pub struct Matched<'a> {
    pub tip: &'a EntryId,
    /// The entries that were new to the store.
    pub added: &'a [Arc<Entry>],
}

impl Mirror {
    pub(crate) fn new(extensions: Extensions, tasks: Tasks) -> Self {
        Self { extensions, tasks }
    }

    /// Stores what is new in the request's history, with the edits that `describe` gives, and tells the extensions.
    pub async fn enter(
        &self,
        mut locked: Locked,
        inbound: &Inbound<'_>,
        request: &Arc<ResolvedRequest>,
        role: RequestRole,
        describe: impl FnOnce(Matched) -> Vec<RowEdit>,
    ) -> Result<MirroredRequest> {
        let is_heard = !matches!(role, RequestRole::Aside(_)) && self.extensions.are_installed();
        let mut walk = Walk::new(&mut locked, None, matches!(role, RequestRole::Main));
        let groups = walk.follow(inbound).await?;
        // Another conversation has said the same so far. What extensions did there must not reach this one.
        let repeated = (is_heard && walk.added().is_empty()).then(|| end_of_prompt(inbound)).flatten();
        let is_repeat = repeated.is_some();
        if let Some(last) = repeated {
            walk.repeat(last, groups.iter().flat_map(|ids| ids.iter()).nth_back(1).cloned()).await?;
        }
        let tip = walk.tip();
        let edits = describe(Matched { tip: &tip, added: walk.added() });
        let entries = walk.finish(edits)?;

        let branch = match &role {
            RequestRole::Main => Branch::current(&locked).at(tip.clone()),
            RequestRole::Subagent(side) | RequestRole::Aside(side) => {
                Branch::current(&locked).at(tip.clone()).on_side(side.clone())
            }
        };
        let mirrored = MirroredRequest { branch, tip, groups, role, may_be_retried: is_heard };
        if is_heard && let Some(first) = entries.first() {
            let is_start = first.parent_id.is_none() || reply_from(inbound, 0).is_none();
            let news = if is_repeat { News::Repeated { is_start } } else { News::Added { entries, is_start } };
            let delivery = self.extensions.announce(
                &locked,
                &mirrored.branch,
                PluginRequest::Request(request.clone()),
                news,
                None,
            );
            drop(locked);
            delivery.wait().await?;
        }
        Ok(mirrored)
    }

    /// Stores the model's reply where the client's next request will find it, and ahead of that request.
    /// If this fails, that request brings the reply again.
    pub fn record_reply(
        &self,
        mut asked: MirroredRequest,
        request: Arc<ResolvedRequest>,
        estimate: u32,
        mut reply: Message,
    ) {
        asked.may_be_retried = false;
        let (locked, extensions) = (asked.branch.lock_in_order(), self.extensions.clone());
        self.tasks.spawn(async move {
            let mut locked = locked.await?;
            let edits =
                Answered { reply: &reply, estimate, is_activity: true }.account(&asked.branch, &request, locked.row());
            (reply.provider, reply.model) =
                request.model.as_ref().map(|model| (model.provider().into(), model.id().into())).unzip();
            let moves_leaf = matches!(asked.role, RequestRole::Main);
            let mut walk = Walk::new(&mut locked, Some(asked.tip.clone()), moves_leaf);
            walk.step(reply, || None).await?;
            if walk.added().is_empty() {
                // It is there already, so the leaf may have gone on from it.
                return if edits.is_empty() { Ok(()) } else { locked.commit(Change::edits(edits)).map(drop) };
            }
            let branch = asked.branch.clone().at(walk.tip());
            let news = News::Added { entries: walk.finish(edits)?, is_start: false };
            if !matches!(asked.role, RequestRole::Aside(_)) {
                extensions.announce(&locked, &branch, PluginRequest::Request(request), news, None);
            }
            Result::Ok(())
        });
    }
}

impl MirroredRequest {
    pub fn branch(&self) -> &Branch {
        &self.branch
    }

    /// A prepared context in terms of the client's own request.
    pub fn pieces(&self, view: &View) -> Vec<Piece> {
        pieces(view, &self.groups)
    }
}

impl Drop for MirroredRequest {
    fn drop(&mut self) {
        if self.may_be_retried {
            self.branch.session().retry().expect(std::mem::take(&mut self.tip));
        }
    }
}

/// The last message, if a person wrote it or another that has no reply yet.
fn end_of_prompt(inbound: &Inbound) -> Option<Message> {
    let newest_first =
        (0..inbound.groups()).rev().flat_map(|at| inbound.decode(at).unwrap_or_default().into_iter().rev());
    let unanswered: Vec<_> = newest_first.take_while(|message| message.role != Role::Assistant).collect();
    let has_prompt = unanswered.iter().any(|message| harness::origin(message) == Origin::Person);
    unanswered.into_iter().next().filter(|_| has_prompt)
}
