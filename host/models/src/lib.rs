//! Calls model providers and finds a model's window.
//!
//! [`Models::complete`] makes Tersely's own calls, and [`Models::forward`] passes on a proxy client's.
//! A request goes only to its provider's `baseUrl`: redirects are not followed. No error or `Debug`
//! output holds a key.

mod address;
mod catalogue;
mod complete;
mod dialect;
mod error;
mod experience;
mod forward;
mod limits;
mod probe;
mod provider;
mod reply;
mod route;
mod settings;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use error::ModelError;
pub use limits::{Limits, OutputRoom, WindowSource};
pub use provider::KEY_HEADERS;
pub use reply::ReplyTap;
pub use route::Route;
pub use settings::{Auth, Mode, ModelSettings, ModelsSettings, ProviderSettings, Secret};
pub use target::{Purpose, Target};

use address::Address;
use experience::Experiences;
use provider::Provider;

#[derive(Debug)]
pub struct Models {
    providers: BTreeMap<String, Arc<Provider>>,
    experiences: Experiences,
}

impl Models {
    /// Checks the settings and reads keys from the environment. Nothing is contacted.
    pub fn new(settings: ModelsSettings) -> Result<Self, ModelError> {
        Self::with_env(settings, &|name| std::env::var(name).ok())
    }

    pub fn with_env(settings: ModelsSettings, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, ModelError> {
        let build = |(id, provider): (String, _)| Ok((id.clone(), Arc::new(Provider::new(id, provider, env)?)));
        let providers = settings.with_predefined().into_iter().map(build).collect::<Result<_, _>>()?;
        Ok(Self { providers, experiences: Experiences::default() })
    }

    /// The model named `provider/id`. It need not be listed in its provider's settings.
    pub fn target(&self, name: &str) -> Result<Target, ModelError> {
        let parts = name.trim().split_once('/').filter(|(_, id)| !id.is_empty());
        let (provider, id) = parts.ok_or_else(|| ModelError::BadName { name: name.to_owned() })?;
        Ok(Target::new(self.provider(provider)?.clone(), id))
    }

    pub fn providers(&self) -> impl Iterator<Item = &str> {
        self.providers.keys().map(String::as_str)
    }

    pub fn has_provider(&self, id: &str) -> bool {
        self.providers.contains_key(id)
    }

    /// The provider with this base URL: `preferred` if it is one of several.
    pub fn provider_at(&self, base_url: &str, preferred: &str) -> Option<&str> {
        let wanted = Address::parse(base_url).ok()?;
        let there = self.providers.values().filter(|provider| provider.address.is_same_as(&wanted));
        there.min_by_key(|provider| provider.id != preferred).map(|provider| provider.id.as_str())
    }

    fn provider(&self, id: &str) -> Result<&Arc<Provider>, ModelError> {
        let unknown =
            || ModelError::UnknownProvider { id: id.to_owned(), known: self.providers.keys().cloned().collect() };
        self.providers.get(id).ok_or_else(unknown)
    }
}
