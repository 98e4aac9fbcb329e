//! What a provider's counts teach: how it tokenizes, and what a session has used.

use tersely_models::Target;
use tersely_store::Row;
use tersely_transcript::{Calibration, Message, tokens};

use crate::error::Result;
use crate::request::ResolvedRequest;
use crate::session::{Branch, Change, ModelName, RowEdit};
use crate::tuning::{MAX_HIDDEN_PROMPT, MAX_USAGE_RATIO};

pub(crate) fn calibration_for(branch: &Branch, request: &ResolvedRequest, row: &Row) -> Calibration {
    branch.side().map_or_else(|| rows_calibration(request, row), |side| *side.calibration.lock())
}

/// That of the session's main conversation. Another model has another tokenizer, so what was learnt of it does not apply.
pub fn rows_calibration(request: &ResolvedRequest, row: &Row) -> Calibration {
    let is_same = |model: &Target| {
        row.usage.model.as_deref() == Some(model.id()) && row.usage.model_provider.as_deref() == Some(model.provider())
    };
    row.usage.calibration.filter(|_| request.model.as_ref().is_some_and(is_same)).unwrap_or_default()
}

/// Learns from the provider's count of a request that had this estimate. Gives the edit that the row needs, if any.
pub(crate) fn calibrate(
    branch: &Branch,
    request: &ResolvedRequest,
    row: &Row,
    estimate: u32,
    reported: u32,
) -> (Calibration, Option<RowEdit>) {
    let mut calibration = calibration_for(branch, request, row);
    calibration.observe(estimate, reported);
    if let Some(side) = branch.side() {
        *side.calibration.lock() = calibration;
        return (calibration, None);
    }
    let model = request.model.as_ref().map(ModelName::from);
    (calibration, Some(RowEdit::Calibrated { model, window: request.window.size, calibration }))
}

/// Whether there was anything to forget.
pub(crate) async fn forget_calibration(branch: &Branch) -> Result<bool> {
    if let Some(side) = branch.side() {
        return Ok(std::mem::take(&mut *side.calibration.lock()) != Calibration::default());
    }
    let mut locked = branch.lock().await?;
    Ok(locked.row().usage.calibration.is_some() && locked.commit(Change::edit(RowEdit::ForgetCalibration)).is_ok())
}

/// A model's reply to a request.
pub struct Answered<'a> {
    pub reply: &'a Message,
    /// The estimate of the whole request.
    pub estimate: u32,
    /// False for the answer to a heartbeat.
    pub is_activity: bool,
}

impl Answered<'_> {
    /// The edits that take its usage into the row. A side line has none.
    pub fn account(&self, branch: &Branch, request: &ResolvedRequest, row: &Row) -> Vec<RowEdit> {
        let (input, output) = self.reply.usage.as_ref().map_or((0, 0), |usage| (usage.prompt(), usage.output));
        let is_plausible = input <= self.estimate.saturating_mul(MAX_USAGE_RATIO).saturating_add(MAX_HIDDEN_PROMPT);
        let reported = if is_plausible { input } else { 0 };
        let (calibration, Some(calibrated)) = calibrate(branch, request, row, self.estimate, reported) else {
            return Vec::new();
        };
        let context_tokens = calibration.count(self.estimate + tokens::of_message(self.reply));
        vec![calibrated, RowEdit::Answered { input, output, context_tokens, is_activity: self.is_activity }]
    }
}
