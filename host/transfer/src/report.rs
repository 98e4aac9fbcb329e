//! What a transfer could not do.

use serde::{Deserialize, Serialize};
use tersely_engine::EngineError;

/// Something that was passed over, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Omission {
    pub name: String,
    pub reason: String,
}

impl Omission {
    pub(crate) fn new(name: impl ToString, reason: impl ToString) -> Self {
        Self { name: name.to_string(), reason: reason.to_string() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Failure {
    pub name: String,
    pub problem: String,
    pub hint: String,
}

impl Failure {
    pub(crate) fn new(name: impl ToString, error: &EngineError) -> Self {
        Self { name: name.to_string(), problem: error.to_string(), hint: error.hint() }
    }
}
