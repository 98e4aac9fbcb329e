//! Climbs the [`Ladder`] for a context that does not fit, and says so only if nothing could make it fit.

use std::sync::Arc;

use tersely_compaction::ladder::{Ladder, Step};
use tersely_compaction::{Halt, Skip};
use tokio::time::Instant;

use super::prepared::Prepared;
use crate::compact::{AutoCompactor, Ending};
use crate::error::{EngineError, Result};
use crate::request::ResolvedRequest;
use crate::session::Branch;
use crate::tuning::{MAX_RETRIES_AFTER_CHANGE, MAX_SUMMARY_WAIT};
use crate::usage::forget_calibration;

const LARGER: &str = "raise the budget, or use a model with a larger window";

pub(super) async fn make_room(
    compactor: &AutoCompactor,
    branch: &Branch,
    request: &Arc<ResolvedRequest>,
    now: Prepared,
) -> Result<Prepared> {
    let shrunk = shrink(compactor, branch, request, now).await;
    // One wild usage report could make every request look too large, with no call to correct it.
    if matches!(shrunk, Err(EngineError::Overflow { by_hook: false, .. })) && forget_calibration(branch).await? {
        return shrink(compactor, branch, request, Prepared::as_it_is(branch, request).await?).await;
    }
    shrunk
}

async fn shrink(
    compactor: &AutoCompactor,
    branch: &Branch,
    request: &Arc<ResolvedRequest>,
    mut now: Prepared,
) -> Result<Prepared> {
    let deadline = Instant::now() + MAX_SUMMARY_WAIT;
    for _ in 0..=MAX_RETRIES_AFTER_CHANGE {
        let (mut ladder, mut was_overtaken) = (Ladder::default(), false);
        while !now.fits()
            && let Some(step) = ladder.next(&now.live, &now.view, now.budget.room())
        {
            match step {
                Step::Trim(trims) => now = now.rewrite(branch, trims).await?,
                Step::Compact { restart } => {
                    let result = compactor.compact_now(branch, request, restart, deadline).await?;
                    obstacle(&result.ending).map_or(Ok(()), Err)?;
                    let after = Prepared::as_it_is(branch, request).await?;
                    // A restart leaves no message, unless others have appended, undone or compacted meanwhile.
                    was_overtaken = result.ending == Ending::Superseded
                        || (result.compacted && after.live.tail.iter().any(|entry| entry.message().is_some()));
                    now = Prepared {
                        waited_for: Some(result).filter(|result| result.compacted).or(now.waited_for),
                        ..after
                    };
                }
            }
        }
        if now.fits() {
            return Ok(now);
        }
        if !was_overtaken {
            let cause =
                format!("at its smallest it takes {} tokens, and only {} fit", now.tokens(), now.budget.limits.fits);
            return Err(EngineError::Overflow { cause, hint: LARGER.into(), by_hook: false });
        }
    }
    Err(EngineError::conflict("the session grew faster than it could be compacted", "try again"))
}

/// What no further step could get past.
fn obstacle(ending: &Ending) -> Option<EngineError> {
    let (cause, hint) = match ending {
        Ending::Halted(halt @ Halt::Cancelled { hook, .. }) => (
            halt.to_string(),
            format!("let `{hook}` proceed on an overflow, or set `plugins.entries.{hook}.enabled` to false"),
        ),
        Ending::Skipped(skip @ Skip::NoRoom { .. }) => {
            (skip.to_string(), format!("shorten the instructions and tools, {LARGER}"))
        }
        Ending::Skipped(skip @ Skip::TooTight { .. }) => (skip.to_string(), LARGER.into()),
        _ => return None,
    };
    Some(EngineError::Overflow { cause, hint, by_hook: matches!(ending, Ending::Halted(_)) })
}
