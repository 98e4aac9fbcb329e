//! Prepare, send and recover: the loop that turns and the proxy share.
//!
//! A refused request is never sent again unchanged.

use std::sync::Arc;

use tersely_compaction::trimming::{self, Trims};
use tersely_compaction::{Limits, holds_name};
use tersely_formats::wire::{ErrorClass, Refusal};
use tersely_models::WindowSource;
use tersely_transcript::Role;

use crate::context::{Pipeline, Prepared};
use crate::error::Result;
use crate::owner::HistoryOwner;
use crate::request::ResolvedRequest;
use crate::session::{Branch, Change};
use crate::tuning::{
    LEAST_CONTEXT_FRACTION, MAX_COMPACTIONS_PER_REQUEST, MAX_SENDS, MAX_USAGE_RATIO, RETRY_CUT_FRACTION,
    RETRY_HEADROOM_FRACTION, SMALLEST_GUESSED_WINDOW,
};
use crate::usage::{calibrate, calibration_for};

pub trait Sender {
    type Answer;

    /// The provider's answer and, if it refused the request, why.
    fn send(
        &mut self,
        prepared: &Prepared,
        request: &ResolvedRequest,
        without_thinking: bool,
    ) -> impl Future<Output = (Self::Answer, Option<Refusal>)> + Send;
}

pub struct Exchanged<A> {
    /// The last answer, which is a refusal if recovery failed.
    pub answer: A,
    /// What the last try was made with.
    pub request: Arc<ResolvedRequest>,
    /// Its [`Prepared::estimate`].
    pub estimate: u32,
}

/// What may get a refused request through.
enum Remedy {
    /// Only for the model that refused them: another may read them.
    DropImages(Trims),
    DropThinking,
    DropUnreadable(Trims),
    Compact,
}

pub async fn exchange<S: Sender>(
    pipeline: &Pipeline,
    branch: &Branch,
    mut request: Arc<ResolvedRequest>,
    sender: &mut S,
) -> Result<Exchanged<S::Answer>> {
    let mut prepared = first_try(pipeline, branch, &request).await?;
    let (mut sends, mut compactions, mut without_thinking) = (0, 0, false);
    loop {
        sends += 1;
        let (answer, refusal) = sender.send(&prepared, &request, without_thinking).await;
        let last = |request| Ok(Exchanged { answer, request, estimate: prepared.estimate() });
        let Some(refusal) = refusal.filter(|_| sends < MAX_SENDS) else { return last(request) };
        prepared = match remedy(&refusal, &prepared, branch.owner(), without_thinking) {
            Some(Remedy::DropImages(trims)) => prepared.rewrite_for(branch, request.model_name(), trims).await?,
            Some(Remedy::DropUnreadable(trims)) => prepared.rewrite(branch, trims).await?,
            Some(Remedy::DropThinking) => {
                without_thinking = true;
                prepared.rewrite(branch, Trims::new()).await?
            }
            Some(Remedy::Compact)
                if compactions < MAX_COMPACTIONS_PER_REQUEST && is_worth_compacting(branch, &request, &refusal) =>
            {
                compactions += 1;
                request = tightened(branch, request, &prepared, &refusal).await?;
                pipeline.prepare(branch, &request).await?
            }
            Some(Remedy::Compact) | None => return last(request),
        };
    }
}

/// With the mid-turn precheck off, a tool loop goes on until the provider refuses it.
async fn first_try(pipeline: &Pipeline, branch: &Branch, request: &Arc<ResolvedRequest>) -> Result<Prepared> {
    if !request.compaction.mid_turn_precheck.enabled {
        let unchecked = Prepared::as_it_is(branch, request).await?;
        if unchecked.view.parts.last().is_some_and(|part| part.message.role == Role::ToolResult) {
            return Ok(unchecked);
        }
    }
    pipeline.prepare(branch, request).await
}

fn remedy(refusal: &Refusal, refused: &Prepared, owner: HistoryOwner, without_thinking: bool) -> Option<Remedy> {
    let Prepared { live, view, .. } = refused;
    let some = |trims: Trims| Some(trims).filter(|trims| !trims.is_empty());
    match refusal.class {
        // One image that the provider cannot read would otherwise fail every later turn.
        ErrorClass::Other if owner.lets_images_go() && refusal.message.to_lowercase().contains("image") => {
            some(trimming::newest_media(live, view)).map(Remedy::DropImages)
        }
        ErrorClass::Signature => {
            let names = |id: &str| !id.is_empty() && holds_name(&refusal.message, id);
            let is_named = !trimming::encrypted_compactions(view, names).is_empty();
            let unreadable = some(trimming::encrypted_compactions(view, |id| !is_named || names(id)));
            // Thinking is the smaller loss, so it goes first unless the refusal names something else.
            if !is_named && !without_thinking && (unreadable.is_none() || refused.has_thinking()) {
                return Some(Remedy::DropThinking);
            }
            unreadable.map(Remedy::DropUnreadable)
        }
        ErrorClass::PayloadTooLarge => {
            Some(some(trimming::old_media(live, view)).map_or(Remedy::Compact, Remedy::DropImages))
        }
        ErrorClass::ContextOverflow => Some(Remedy::Compact),
        _ => None,
    }
}

/// A client can ask for so much output that no summary would be small enough. Trying would only leave a
/// crushed context for its later requests.
fn is_worth_compacting(branch: &Branch, request: &ResolvedRequest, refusal: &Refusal) -> bool {
    let window = refusal.limit.or(request.window.size);
    let output = request.window.reserved_output().filter(|_| branch.owner().dictates_requests());
    let leaves_room =
        |(window, output): (u32, u32)| output.saturating_add(request.fixed) <= window - window / LEAST_CONTEXT_FRACTION;
    request.compaction.enabled && window.zip(output).is_none_or(leaves_room)
}

/// Learns what the refusal tells, and gives a request whose limits are below the size of the refused one.
async fn tightened(
    branch: &Branch,
    mut request: Arc<ResolvedRequest>,
    refused: &Prepared,
    refusal: &Refusal,
) -> Result<Arc<ResolvedRequest>> {
    let (estimate, counted, asked) = (refused.view.tokens(), refused.tokens(), request.window.reply_room());
    // With no figure, all that is known is that the input and the output asked for were too much together.
    let is_a_guess = matches!(request.window.source, WindowSource::Unknown | WindowSource::Learned);
    let at_most = counted.saturating_add(request.window.demand.max_output.unwrap_or(0));
    let learnt = refusal.limit.or((is_a_guess && counted >= SMALLEST_GUESSED_WINDOW).then_some(at_most));
    if let (Some(model), Some(window), ErrorClass::ContextOverflow) = (&request.model, learnt, refusal.class) {
        request.settings.models.learn_window(model, window);
        request = request.with_learnt_window().await;
    }

    let mut locked = branch.lock().await?;
    // The provider's total may include the output that was asked for.
    let reported = refusal.tokens.map(|total| total.saturating_sub(request.window.reserved_output().unwrap_or(0)));
    if let Some(reported) = reported.filter(|&reported| reported > counted && reported / MAX_USAGE_RATIO < counted)
        && let (_, Some(edit)) = calibrate(branch, &request, locked.row(), refused.estimate(), reported)
    {
        locked.commit(Change::edit(edit))?;
    }
    let budget = request.budget(calibration_for(branch, &request, locked.row()), refused.live.compaction.is_some());
    // A turn chooses its own output limit, which may have been all that was too large.
    let asks_less = !branch.owner().dictates_requests() && request.window.reply_room() < asked;
    if asks_less || (request.limits.is_some() && budget.count(estimate) > budget.limits.fits) {
        return Ok(request);
    }
    let fits = budget.count(estimate - estimate / RETRY_CUT_FRACTION);
    Ok(request.with_limits(Limits { fits, threshold: fits - fits / RETRY_HEADROOM_FRACTION }))
}
