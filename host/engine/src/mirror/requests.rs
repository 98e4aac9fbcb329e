//! Takes a client's request into its session, and later the reply to it.

use std::sync::Arc;

use tersely_formats::harness;
use tersely_formats::wire::{Inbound, Piece};
use tersely_transcript::{Entry, EntryId, Message, Origin, View};

use super::matching::{Walk, reply_from};
use super::splice::pieces;
use crate::error::Result;
use crate::plugins::{Extensions, News, Occasion};
use crate::request::ResolvedRequest;
use crate::runtime::Tasks;
use crate::session::{Branch, Change, Locked, RowEdit, SideLine};
use crate::usage::Answered;

/// What a request is to its session.
#[derive(Clone)]
pub enum Line {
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
    line: Line,
    is_answered: bool,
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
        line: Line,
        describe: impl FnOnce(Matched) -> Vec<RowEdit>,
    ) -> Result<MirroredRequest> {
        let is_heard = !matches!(line, Line::Aside(_)) && self.extensions.are_installed();
        let mut walk = Walk::new(&mut locked, None, matches!(line, Line::Main));
        let groups = walk.follow(inbound).await?;
        let mut is_start = walk.added().first().is_some_and(|first| first.parent_id.is_none());
        // Another conversation has said the same so far. What extensions did there must not reach this one.
        if is_heard
            && walk.added().is_empty()
            && let Some(prompt) = final_prompt(inbound)
        {
            walk.repeat(prompt, groups.iter().flat_map(|ids| ids.iter()).nth_back(1).cloned()).await?;
            is_start = !walk.added().is_empty() && reply_from(inbound, 0).is_none();
        }
        let tip = walk.tip();
        let edits = describe(Matched { tip: &tip, added: walk.added() });
        let entries = walk.finish(edits)?;

        let branch = match &line {
            Line::Main => Branch::current(&locked).at(tip.clone()),
            Line::Subagent(side) | Line::Aside(side) => Branch::current(&locked).at(tip.clone()).on_side(side.clone()),
        };
        let mirrored = MirroredRequest { branch, tip, groups, line, is_answered: false };
        if is_heard {
            let (occasion, news) = (Occasion::Request(request.clone()), News::Added { entries, is_start });
            let delivery = self.extensions.announce(&locked, &mirrored.branch, occasion, news, None);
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
        asked.is_answered = true;
        let (locked, extensions) = (asked.branch.lock_in_order(), self.extensions.clone());
        self.tasks.spawn(async move {
            let mut locked = locked.await?;
            let edits =
                Answered { reply: &reply, estimate, is_activity: true }.account(&asked.branch, &request, locked.row());
            (reply.provider, reply.model) =
                request.model.as_ref().map(|model| (model.provider().into(), model.id().into())).unzip();
            let moves_leaf = matches!(asked.line, Line::Main);
            let mut walk = Walk::new(&mut locked, Some(asked.tip.clone()), moves_leaf);
            walk.step(reply, || None).await?;
            if walk.added().is_empty() {
                // It is there already, so the leaf may have gone on from it.
                return if edits.is_empty() { Ok(()) } else { locked.commit(Change::edits(edits)).map(drop) };
            }
            let branch = asked.branch.clone().at(walk.tip());
            let news = News::Added { entries: walk.finish(edits)?, is_start: false };
            if !matches!(asked.line, Line::Aside(_)) {
                extensions.announce(&locked, &branch, Occasion::Request(request), news, None);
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
        if !self.is_answered {
            self.branch.session().retry().expect(std::mem::take(&mut self.tip));
        }
    }
}

fn final_prompt(inbound: &Inbound) -> Option<Message> {
    let last = inbound.decode(inbound.groups().checked_sub(1)?).ok()?.pop();
    last.filter(|message| harness::origin(message) == Origin::Person)
}
