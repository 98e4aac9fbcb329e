//! What is published about hosted models. `data/update_catalogue.py` writes the data.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;
use tersely_formats::wire::ThinkingLevel;

use crate::Target;

type Models = HashMap<&'static str, Listing>;

static BY_HOST: LazyLock<HashMap<&str, Models>> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/catalogue.json")).expect("the catalogue is valid"));

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub window: u32,
    /// Whether `window` limits the input alone, and the output has room of its own.
    pub input_only: bool,
    pub max_output: u32,
    thinking: Vec<ThinkingLevel>,
}

pub fn covers(host: &str) -> bool {
    BY_HOST.contains_key(host)
}

/// Only at the model's own host: another server may give the same name a smaller window.
pub fn listing(target: &Target) -> Option<&'static Listing> {
    find(BY_HOST.get(target.provider.address.host())?, target.id())
}

/// At any host, since a gateway passes the level on as it is.
pub fn thinking_levels(id: &str) -> Option<&'static [ThinkingLevel]> {
    BY_HOST.values().find_map(|models| find(models, id)).map(|listing| listing.thinking.as_slice())
}

/// The entry for this id, or for the id without its date.
fn find(models: &'static Models, id: &str) -> Option<&'static Listing> {
    models.get(id).or_else(|| models.get(id.rsplit_once("-20")?.0))
}
