//! Prepare, send and recover: the loop that turns and the proxy share.
//!
//! A refused request is never sent again unchanged.

use std::sync::Arc;

use tersely_compaction::trimming::{self, Trims};
use tersely_compaction::{Limits, holds_name};
use tersely_formats::wire::{ErrorClass, Refusal};
use tersely_models::WindowSource;
use tersely_store::Row;
use tersely_transcript::{Message, Role, tokens};

use crate::branch::Branch;
use crate::context::Prepared;
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result};

const MAX_COMPACTIONS: usize = 3;
const MAX_SENDS: usize = 10;
/// A refusal of a request smaller than this says nothing about the window.
const SMALLEST_WINDOW: u32 = 2000;

pub(crate) trait Sender {
    type Answer;

    /// The provider's answer and, if it refused the request, why.
    fn send(
        &mut self,
        prepared: &Prepared,
        setting: &Setting,
        without_thinking: bool,
    ) -> impl Future<Output = (Self::Answer, Option<Refusal>)> + Send;
}

pub(crate) struct Exchanged<A> {
    /// The last answer, which is a refusal if recovery failed.
    pub answer: A,
    pub prepared: Prepared,
}

impl Gateway {
    pub(crate) async fn exchange<S: Sender>(
        self: &Arc<Self>,
        branch: &Branch,
        setting: &mut Setting,
        sender: &mut S,
    ) -> Result<Exchanged<S::Answer>> {
        let mut prepared = self.first_try(branch, setting).await?;
        let (mut compactions, mut without_thinking) = (0, false);
        for sends in 1.. {
            let (answer, refusal) = sender.send(&prepared, setting, without_thinking).await;
            let Some(refusal) = refusal.filter(|_| sends < MAX_SENDS) else {
                return Ok(Exchanged { answer, prepared });
            };
            let media = trimming::old_media(&prepared.live, &prepared.view);
            // One image that the provider cannot read would otherwise fail every later turn.
            let blames_media =
                branch.follows_leaf() && !media.is_empty() && refusal.message.to_lowercase().contains("image");
            prepared = match refusal.class {
                ErrorClass::Other if blames_media => {
                    let newest = trimming::newest_media(&prepared.live, &prepared.view);
                    prepared.rewrite(branch, setting, newest).await?
                }
                ErrorClass::Signature => {
                    let names = |id: &str| !id.is_empty() && holds_name(&refusal.message, id);
                    let is_named = !trimming::encrypted_compactions(&prepared.view, names).is_empty();
                    let unreadable = trimming::encrypted_compactions(&prepared.view, |id| !is_named || names(id));
                    // Thinking is the smaller loss, so it goes first unless the refusal names something else.
                    if !is_named && !without_thinking && (unreadable.is_empty() || prepared.has_thinking()) {
                        without_thinking = true;
                        prepared.rewrite(branch, setting, Trims::new()).await?
                    } else if unreadable.is_empty() {
                        return Ok(Exchanged { answer, prepared });
                    } else {
                        prepared.rewrite(branch, setting, unreadable).await?
                    }
                }
                ErrorClass::PayloadTooLarge if !media.is_empty() => prepared.rewrite(branch, setting, media).await?,
                ErrorClass::ContextOverflow | ErrorClass::PayloadTooLarge
                    if setting.compaction.enabled
                        && compactions < MAX_COMPACTIONS
                        && !is_doomed(branch, setting, &refusal) =>
                {
                    compactions += 1;
                    tighten(branch, setting, &prepared, &refusal).await?;
                    self.prepare(branch, setting).await?
                }
                _ => return Ok(Exchanged { answer, prepared }),
            };
        }
        Err(GatewayError::Aborted)
    }

    /// With the mid-turn precheck off, a tool loop goes on until the provider refuses it.
    async fn first_try(self: &Arc<Self>, branch: &Branch, setting: &Setting) -> Result<Prepared> {
        if !setting.compaction.mid_turn_precheck.enabled {
            let unchecked = Prepared::as_it_is(branch, setting).await?;
            if unchecked.view.parts.last().is_some_and(|part| part.message.role == Role::ToolResult) {
                return Ok(unchecked);
            }
        }
        self.prepare(branch, setting).await
    }
}

/// Whether a proxy's client asks for so much output that no summary would be small enough.
/// Trying would only leave a crushed context for its later requests.
fn is_doomed(branch: &Branch, setting: &Setting, refusal: &Refusal) -> bool {
    let (window, output) =
        (refusal.limit.or(setting.window), setting.reserved_output().filter(|_| !branch.follows_leaf()));
    window.zip(output).is_some_and(|(window, output)| output.saturating_add(setting.fixed) > window - window / 8)
}

/// Learns what the refusal tells, and lowers the limits below the size of the refused request.
async fn tighten(branch: &Branch, setting: &mut Setting, refused: &Prepared, refusal: &Refusal) -> Result<()> {
    let (estimate, counted, asked) = (refused.view.tokens(), refused.tokens(), setting.reply_room());
    let is_a_guess = matches!(setting.window_source, WindowSource::Unknown | WindowSource::Learned);
    let learnt = refusal.limit.or((is_a_guess && counted >= SMALLEST_WINDOW).then_some(counted));
    if let (Some(model), Some(window), ErrorClass::ContextOverflow) = (&setting.model, learnt, refusal.class) {
        setting.models.learn_window(model, window);
        setting.find_window().await;
    }
    let mut locked = branch.lock().await?;
    // The provider's total may include the output that was asked for.
    let reported = refusal.tokens.map(|total| total.saturating_sub(setting.reserved_output().unwrap_or(0)));
    if let Some(reported) = reported.filter(|&reported| reported > counted && reported / 3 < counted) {
        setting.observe(&mut locked.row, refused.estimate(), reported);
    }
    let budget = setting.budget(&locked.row, refused.live.compaction.is_some());
    // A turn chooses its own output limit, which may have been all that was too large.
    let asks_less = branch.follows_leaf() && setting.reply_room() < asked;
    if !asks_less && (setting.limits.is_none() || budget.count(estimate) <= budget.limits.fits) {
        let fits = budget.count(estimate - estimate / 4);
        setting.limits = Some(Limits { fits, threshold: fits - fits / 6 });
    }
    Ok(())
}

/// Takes a reply's usage into the row. `sent` is the request's [`Prepared::estimate`].
pub(crate) fn account_for(row: &mut Row, setting: &Setting, sent: u32, reply: &Message) {
    let usage = reply.usage.clone().unwrap_or_default();
    // A provider's own tools can add to the usage without adding to the context.
    let is_plausible = usage.prompt() <= sent.saturating_mul(3).saturating_add(2000);
    setting.observe(row, sent, if is_plausible { usage.prompt() } else { 0 });
    row.context_tokens = Some(setting.calibration(row).count(sent + tokens::of_message(reply)));
    let add = |sum: &mut Option<u64>, more: u32| *sum = Some(sum.unwrap_or(0) + u64::from(more));
    add(&mut row.input_tokens, usage.prompt());
    add(&mut row.output_tokens, usage.output);
    add(&mut row.total_tokens, usage.prompt().saturating_add(usage.output));
}
