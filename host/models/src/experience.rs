//! What talking to each model has shown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::Target;
use crate::dialect::Dialect;
use crate::probe::Served;

/// Proxy clients choose the model ids, so there is no end to them.
const MAX_REMEMBERED_MODELS: usize = 1024;

/// What talking to one model has shown.
#[derive(Debug, Default)]
pub struct Experience {
    pub first_probe: OnceCell<()>,
    pub facts: Mutex<Facts>,
    pub dialect: Mutex<Dialect>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Facts {
    pub served: Option<Served>,
    pub probed_at: Option<Instant>,
    pub learned_window: Option<u32>,
    pub output_cap: Option<u32>,
}

/// By the model's name.
#[derive(Debug, Default)]
pub struct Experiences(Mutex<HashMap<String, Arc<Experience>>>);

impl Experiences {
    pub fn of(&self, target: &Target) -> Arc<Experience> {
        let mut all = self.0.lock();
        if let Some(known) = all.get(target.name()) {
            return known.clone();
        }
        if all.len() >= MAX_REMEMBERED_MODELS {
            all.clear();
        }
        all.entry(target.name().to_owned()).or_default().clone()
    }
}
