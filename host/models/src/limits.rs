//! Finds a model's window: from the settings, the running server, its errors, or the catalogue.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::{Models, Target, probe};

/// A server can be restarted with another window, and Ollama tells its own only once the model is loaded.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);

/// By host, so that a local model named like a hosted one is not taken for it.
static CATALOGUE: LazyLock<HashMap<&str, HashMap<&str, Listing>>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/catalogue.json")).expect("the catalogue is valid"));

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub window: Option<u32>,
    pub source: WindowSource,
    pub max_output: Option<u32>,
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

/// What a server or the catalogue says of a model.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub window: u32,
    pub max_output: Option<u32>,
}

/// What talking to one model has shown.
#[derive(Debug, Default)]
pub struct Experience {
    first_probe: OnceCell<()>,
    pub facts: Mutex<Facts>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Facts {
    served: Option<Listing>,
    probed_at: Option<Instant>,
    learned_window: Option<u32>,
    pub output_cap: Option<u32>,
    pub max_completion_tokens: Option<bool>,
}

impl Models {
    /// Only the first call for a model can wait for its server. Later ones refresh in the background.
    pub async fn limits(&self, target: &Target) -> Limits {
        let configured = target.settings().and_then(|model| model.context_window);
        let experience = target.provider.experience(target.id());
        if configured.is_none() && !CATALOGUE.contains_key(target.provider.address.host()) {
            experience.first_probe.get_or_init(|| ask_server(target.clone(), experience.clone())).await;
            let mut facts = experience.facts.lock();
            if facts.probed_at.is_none_or(|at| at.elapsed() > ASK_AGAIN_AFTER) {
                facts.probed_at = Some(Instant::now());
                tokio::spawn(ask_server(target.clone(), experience.clone()));
            }
        }
        let facts = *experience.facts.lock();
        let sourced = |window: Option<u32>, source| window.map(|window| (window, source));
        let stated = sourced(configured, WindowSource::Config)
            .or(sourced(facts.served.map(|served| served.window), WindowSource::Server));
        let found = lower(stated, sourced(facts.learned_window, WindowSource::Learned))
            .or(sourced(catalogued(target).map(|listing| listing.window), WindowSource::Catalogue));
        let found =
            lower(found, sourced(target.settings().and_then(|model| model.context_tokens), WindowSource::Config));
        let (window, source) = found.unzip();
        Limits { window, source: source.unwrap_or_default(), max_output: max_output(target, &facts) }
    }

    /// Records the limit that an overflow error stated. It lowers even a configured window.
    pub fn learn_window(&self, target: &Target, window: u32) {
        if window > 0 {
            target.provider.experience(target.id()).facts.lock().learned_window = Some(window);
        }
    }
}

pub fn max_output(target: &Target, facts: &Facts) -> Option<u32> {
    let configured = target.settings().and_then(|model| model.max_tokens).or(target.provider.settings.max_tokens);
    let stated = configured.or_else(|| facts.served.or_else(|| catalogued(target))?.max_output);
    stated.into_iter().chain(facts.output_cap).min()
}

async fn ask_server(target: Target, experience: Arc<Experience>) {
    let served = probe::listing(&target).await;
    let mut facts = experience.facts.lock();
    if served.zip(facts.served).is_some_and(|(now, before)| now.window != before.window) {
        facts.learned_window = None;
    }
    (facts.served, facts.probed_at) = (served.or(facts.served), Some(Instant::now()));
}

/// The entry for this id, or for the id without its date.
fn catalogued(target: &Target) -> Option<Listing> {
    let (models, id) = (CATALOGUE.get(target.provider.address.host())?, target.id());
    models.get(id).or_else(|| models.get(id.rsplit_once("-20")?.0)).copied()
}

fn lower(a: Option<(u32, WindowSource)>, b: Option<(u32, WindowSource)>) -> Option<(u32, WindowSource)> {
    a.into_iter().chain(b).min_by_key(|&(window, _)| window)
}
