//! Shrinks a context that does not fit, in the least lossy way that is enough.

use std::sync::Arc;

use tersely_compaction::{Halt, Skip, trimming};
use tokio::time::Instant;

use crate::branch::Branch;
use crate::compact::{Ending, MAX_WAIT};
use crate::context::Prepared;
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result};

#[derive(Clone, Copy, PartialEq)]
enum Step {
    TrimOversizedResults,
    Compact,
    TrimToFit,
    /// Summarises the newest messages too.
    Restart,
}

/// The first compaction may be one that began earlier, or for a larger window, so there is a second.
const STEPS: [Step; 8] = [
    Step::TrimOversizedResults,
    Step::Compact,
    Step::TrimOversizedResults,
    Step::Compact,
    Step::TrimOversizedResults,
    Step::TrimToFit,
    Step::Restart,
    Step::TrimToFit,
];

impl Gateway {
    pub(crate) async fn make_room(
        self: &Arc<Self>,
        branch: &Branch,
        setting: &Setting,
        now: Prepared,
    ) -> Result<Prepared> {
        let shrunk = self.shrink(branch, setting, now).await;
        // One wild usage report could make every request look too large, with no call to correct it.
        if matches!(shrunk, Err(GatewayError::Overflow { by_hook: false, .. }))
            && setting.forget_calibration(&mut branch.lock().await?.row)
        {
            return self.shrink(branch, setting, Prepared::as_it_is(branch, setting).await?).await;
        }
        shrunk
    }

    async fn shrink(self: &Arc<Self>, branch: &Branch, setting: &Setting, mut now: Prepared) -> Result<Prepared> {
        let deadline = Instant::now() + MAX_WAIT;
        for step in STEPS {
            let (live, view, room) = (&now.live, &now.view, now.budget.room());
            let trims = match step {
                _ if now.fits() => break,
                Step::TrimOversizedResults => trimming::oversized_results(live, view, room),
                Step::TrimToFit => trimming::to_fit(live, view, room),
                Step::Compact | Step::Restart => {
                    let result = self.wait_for_room(branch, setting, step == Step::Restart, deadline).await?;
                    obstacle(&result.ending).map_or(Ok(()), Err)?;
                    let waited_for = Some(result).filter(|result| result.compacted).or(now.waited_for);
                    now = Prepared { waited_for, ..Prepared::as_it_is(branch, setting).await? };
                    None
                }
            };
            if let Some(trims) = trims {
                now = now.rewrite(branch, setting, trims).await?;
            }
        }
        if now.fits() {
            return Ok(now);
        }
        let cause =
            format!("at its smallest it takes {} tokens, and only {} fit", now.tokens(), now.budget.limits.fits);
        Err(GatewayError::Overflow { cause, hint: LARGER.into(), by_hook: false })
    }
}

const LARGER: &str = "raise the budget, or use a model with a larger window";

/// What no further step could get past.
fn obstacle(ending: &Ending) -> Option<GatewayError> {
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
    Some(GatewayError::Overflow { cause, hint, by_hook: matches!(ending, Ending::Halted(_)) })
}
