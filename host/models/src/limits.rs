//! Finds a model's window: from the settings, the running server, its errors, or the catalogue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tersely_formats::wire::{Api, claude_version};

use crate::experience::{Experience, Subject};
use crate::{Models, Target, catalogue, probe};

/// A server can be restarted with another window, and Ollama tells its own only once the model is loaded.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// Within the model's `contextTokens`.
    pub window: Option<u32>,
    pub source: WindowSource,
    /// What the provider allows, whatever `contextTokens` says.
    pub whole_window: Option<u32>,
    pub output_room: OutputRoom,
    pub max_output: Option<u32>,
}

/// How a request's output limit counts against the window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OutputRoom {
    /// The request is refused unless its input and its output limit fit together.
    #[default]
    Reserved,
    /// Only the input must fit, and the reply ends where the window does: Claude, from 4.5 on.
    Remaining,
    /// The window is a limit on the input, and the output has room of its own.
    Separate,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WindowSource {
    Config,
    Server,
    Learned,
    Catalogue,
    #[default]
    Unknown,
}

impl Models {
    /// Only the first call for a model can wait for its server. Later ones refresh in the background.
    pub async fn limits(&self, target: &Target) -> Limits {
        let configured = target.settings().and_then(|model| model.context_window);
        let experience = self.experiences.of(target);
        if configured.is_none() && probe::can_tell(target) {
            experience.first_probe.get_or_init(|| ask_server(target.clone(), experience.clone())).await;
            let mut facts = experience.facts.lock();
            if facts.probed_at.is_none_or(|at| at.elapsed() > ASK_AGAIN_AFTER) {
                facts.probed_at = Some(Instant::now());
                tokio::spawn(ask_server(target.clone(), experience.clone()));
            }
        }
        let facts = *experience.facts.lock();
        let learned = experience.lessons.lock().limit(target.credential(), Subject::Window, Instant::now());
        let sourced = |window: Option<u32>, source| window.map(|window| (window, source));
        let stated = sourced(configured, WindowSource::Config)
            .or(sourced(facts.served.map(|served| served.window), WindowSource::Server));
        let listing = catalogue::listing(target);
        let whole = lower(stated, sourced(learned, WindowSource::Learned))
            .or(sourced(listing.map(|listing| listing.window), WindowSource::Catalogue));
        let cap = sourced(target.settings().and_then(|model| model.context_tokens), WindowSource::Config);
        let (window, source) = lower(whole, cap).unzip();
        let whole_window = whole.map(|(window, _)| window);
        // A larger figure than the catalogue's limit on the input counts the output too.
        let output_room = if listing.is_some_and(|listing| listing.input_only && whole_window <= Some(listing.window)) {
            OutputRoom::Separate
        } else if target.api() == Api::AnthropicMessages && claude_version(target.id()) >= Some((4, 5)) {
            OutputRoom::Remaining
        } else {
            OutputRoom::Reserved
        };
        let max_output = max_output(target, &experience);
        Limits { window, source: source.unwrap_or_default(), whole_window, output_room, max_output }
    }

    /// Records the limit that an overflow error stated. It lowers even a configured window, for a while, and only
    /// for the target's credential.
    pub fn learn_window(&self, target: &Target, window: u32) {
        if window > 0 {
            self.experiences.of(target).lessons.lock().learn(
                target.credential(),
                Subject::Window,
                window,
                Instant::now(),
            );
        }
    }
}

pub fn max_output(target: &Target, experience: &Experience) -> Option<u32> {
    let configured = target.settings().and_then(|model| model.max_tokens).or(target.provider.settings.max_tokens);
    let stated = configured.or_else(|| experience.facts.lock().served?.max_output);
    let stated = stated.or_else(|| Some(catalogue::listing(target)?.max_output));
    let learned = experience.lessons.lock().limit(target.credential(), Subject::Output, Instant::now());
    stated.into_iter().chain(learned).min()
}

async fn ask_server(target: Target, experience: Arc<Experience>) {
    let served = probe::ask(&target).await;
    let mut facts = experience.facts.lock();
    if served.zip(facts.served).is_some_and(|(now, before)| now.window != before.window) {
        experience.lessons.lock().forget(Subject::Window);
    }
    (facts.served, facts.probed_at) = (served.or(facts.served), Some(Instant::now()));
}

fn lower(a: Option<(u32, WindowSource)>, b: Option<(u32, WindowSource)>) -> Option<(u32, WindowSource)> {
    a.into_iter().chain(b).min_by_key(|&(window, _)| window)
}
