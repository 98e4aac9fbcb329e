//! What talking to each model has shown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::Target;
use crate::dialect::Dialect;
use crate::probe::Served;
use crate::target::Credential;

/// Proxy clients choose the model ids, so there is no end to them.
const MAX_REMEMBERED_MODELS: usize = 1024;
/// Nor is there to their keys.
const MAX_LESSONS: usize = 1024;
/// A plan can be raised, and a guess can be wrong. Learning a limit again costs one refused request.
const LESSON_LIFETIME: Duration = Duration::from_secs(3600);

/// What talking to one model has shown.
#[derive(Debug, Default)]
pub struct Experience {
    pub first_probe: OnceCell<()>,
    pub facts: Mutex<Facts>,
    pub dialect: Mutex<Dialect>,
    pub lessons: Mutex<Lessons>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Facts {
    pub served: Option<Served>,
    pub probed_at: Option<Instant>,
}

/// What refusals have shown of a model's limits. Plans differ, so each serves only the credential that met it.
#[derive(Debug, Default)]
pub struct Lessons(HashMap<(Credential, Subject), (u32, Instant)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Window,
    Output,
}

impl Lessons {
    pub fn limit(&self, credential: Credential, subject: Subject, now: Instant) -> Option<u32> {
        self.0.get(&(credential, subject)).filter(|(_, expires)| now < *expires).map(|&(limit, _)| limit)
    }

    pub fn learn(&mut self, credential: Credential, subject: Subject, limit: u32, now: Instant) {
        self.0.retain(|_, (_, expires)| now < *expires);
        if self.0.len() >= MAX_LESSONS {
            self.0.clear();
        }
        self.0.insert((credential, subject), (limit, now + LESSON_LIFETIME));
    }

    pub fn forget(&mut self, subject: Subject) {
        self.0.retain(|(_, about), _| *about != subject);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lesson_serves_one_credential_until_it_expires() {
        let (mut lessons, learnt_at, caller) = (Lessons::default(), Instant::now(), Credential::Caller(1));
        lessons.learn(caller, Subject::Window, 4000, learnt_at);
        for (case, credential, subject, age, limit) in [
            ("its own", caller, Subject::Window, LESSON_LIFETIME / 2, Some(4000)),
            ("expired", caller, Subject::Window, LESSON_LIFETIME, None),
            ("another limit", caller, Subject::Output, Duration::ZERO, None),
            ("another key", Credential::Caller(2), Subject::Window, Duration::ZERO, None),
            ("the configured key", Credential::Configured, Subject::Window, Duration::ZERO, None),
        ] {
            assert_eq!(lessons.limit(credential, subject, learnt_at + age), limit, "{case}");
        }
    }
}
